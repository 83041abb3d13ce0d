/** NATS JetStream, through `@nats-io/jetstream`. */
import { invalid } from '../../base/errors.js';
import { callback, flag, readOptions } from '../../base/options.js';
import { expectClient } from '../../sql/drivers.js';
import { headersOf } from '../headers.js';
import type { Delivery } from '../inbox/message.js';
import { type Source, withHeartbeat } from '../inbox/source.js';
import type { Publisher } from '../outbox/publisher.js';
import { digestOf } from './wire.js';

const DEFAULT_ACK_WAIT_NS = 30e9;

interface NatsMessage {
  subject: string;
  data: Uint8Array;
  redelivered: boolean;
  headers?: Iterable<[string, string[]]>;
  ack(): void;
  nak(): void;
  working(): void;
}

interface NatsConfig {
  ack_policy: string;
  ack_wait?: number;
  max_ack_pending?: number;
  max_deliver?: number;
}

/** A pull consumer: what `js.consumers.get(stream, name)` gives. */
export interface NatsConsumer {
  info(): Promise<{ config: NatsConfig }>;
  consume(options: {
    callback: (message: NatsMessage) => void;
    abort_on_missing_resource: boolean;
  }): Promise<{ close(): Promise<unknown>; closed(): Promise<unknown> }>;
}

export interface JetStream<Headers> {
  publish(subject: string, body: Uint8Array, options: { msgID: string; headers: Headers }): Promise<unknown>;
}

export interface NatsSourceOptions {
  /** With `false`, the consumer may have many messages in hand. That is far faster, but after a crash some come late. */
  ordered?: boolean;
}

export function natsSource(consumer: NatsConsumer, options: NatsSourceOptions = {}): Source {
  expectClient('natsSource', 'what js.consumers.get resolves to', consumer, 'consume');
  readOptions('natsSource', options, { ordered: flag });
  return {
    async open(sink) {
      const { config } = await consumer.info();
      assertSafe(config, options);
      const heartbeatMs = (config.ack_wait ?? DEFAULT_ACK_WAIT_NS) / 3e6;
      const givenBack: NatsMessage[] = [];
      const receive = async (message: NatsMessage): Promise<void> => {
        const answer = sink.deliver(deliveryOf(message));
        if (await withHeartbeat(answer, heartbeatMs, () => message.working())) message.ack();
        else givenBack.push(message);
      };
      const messages = await consumer.consume({
        callback: (message) => void receive(message).catch((error) => sink.broke(error)),
        // By default the client waits in silence for a consumer or a stream that was deleted.
        abort_on_missing_resource: true,
      });
      void messages
        .closed()
        .then((error) => sink.broke(error ?? new Error('the subscription to NATS has closed.')));
      return {
        async close() {
          await messages.close();
          for (const message of givenBack) message.nak();
          // An acknowledgement is only written to a buffer. An answer to a later request shows that it has arrived.
          await consumer.info();
        },
      };
    },
  };
}

/** The id is not the sequence number, which starts again with a new stream and misses a producer's resend. */
function deliveryOf({ subject, data, redelivered, headers: own = [] }: NatsMessage): Delivery {
  const headers = headersOf(own);
  return { id: headers['nats-msg-id'], topic: subject, headers, body: data, redelivered };
}

function assertSafe(config: NatsConfig, { ordered }: NatsSourceOptions): void {
  if (config.ack_policy !== 'explicit')
    throw invalid(`With ack_policy "${config.ack_policy}", NATS would lose messages. Set it to "explicit".`);
  if ((config.max_deliver ?? 0) > 0)
    throw invalid(
      'With max_deliver, NATS would give up on a message in an outage. Unset it: the inbox parks what keeps failing.',
    );
  if (ordered !== false && config.max_ack_pending !== 1) {
    throw invalid(
      "After a crash, NATS delivers new messages ahead of unacknowledged ones. Set the consumer's max_ack_pending to 1, or pass { ordered: false }.",
    );
  }
}

/** `headers` is the function that `@nats-io/transport-node` exports. */
export function natsPublisher<Headers extends { set(name: string, value: string): void }>(
  js: JetStream<NoInfer<Headers>>,
  headers: () => Headers,
): Publisher {
  expectClient(
    'natsPublisher',
    'what jetstream(connection) gives',
    'consumers' in Object(js) && js,
    'publish',
  );
  callback()(headers, "natsPublisher's second argument, the `headers` of @nats-io/transport-node,");
  return {
    async publish(event) {
      // In the protocol, a space ends the subject.
      if (event.topic.includes(' ')) throw invalid('A subject of NATS cannot hold a space.');
      const own = headers();
      for (const [name, value] of Object.entries(event.headers)) own.set(name, value);
      return js
        .publish(event.topic, event.body, { msgID: digestOf(event), headers: own })
        .catch((cause: unknown) => {
          // The client gives this error whenever nothing answers, even if JetStream is enabled.
          if ((cause as Error).name !== 'JetStreamNotEnabled') throw cause;
          throw new Error(`no stream takes the subject "${event.topic}"`, { cause });
        });
    },
  };
}
