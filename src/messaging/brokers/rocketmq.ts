/** RocketMQ 5, through `rocketmq-client-nodejs`. */
import type { Duration } from '../../base/duration.js';
import { invalid } from '../../base/errors.js';
import { delay, readOptions, wholeNumber } from '../../base/options.js';
import { expectClient } from '../../sql/drivers.js';
import { headersOf, ID_HEADER } from '../headers.js';
import type { Delivery } from '../inbox/message.js';
import { deliveryCount, type Source } from '../inbox/source.js';
import type { OutgoingEvent, Publisher } from '../outbox/publisher.js';
import { poll } from './polling.js';
import { asText, groupOf, packed } from './wire.js';

/** These are a proxy's default limits. */
const MAX_RECEIVED = 32;
const MIN_INVISIBLE_MS = 10_000;
const MAX_PROPERTIES = 128;
const MESSAGE_PROPERTY_CONFLICT_WITH_TYPE = 40_014;

interface RocketMessage {
  messageId: string;
  topic: string;
  body: Buffer;
  corrupted?: boolean;
  tag?: string;
  messageGroup?: string;
  deliveryAttempt?: number;
  properties: Map<string, string>;
}

/** A `SimpleConsumer`. */
export interface RocketConsumer {
  receive(count: number, invisibleMs: number): Promise<RocketMessage[]>;
  ack(message: never): Promise<void>;
  changeInvisibleDuration(message: never, invisibleMs: number): Promise<void>;
}

export interface RocketProducer {
  send(message: {
    topic: string;
    body: Buffer;
    tag?: string;
    keys: string[];
    messageGroup?: string;
    properties: Map<string, string>;
  }): Promise<unknown>;
}

export interface RocketSourceOptions {
  /** How long the messages of a consumer that died stay hidden from the others. Default 30 s, and at least 10 s. */
  invisible?: Duration;
  /** The deliveries after which the group dead-letters a message: its `retryMaxTimes` plus one. Default 17. */
  deliveryLimit?: number;
}

/** For a consumer that has started. Order needs a FIFO topic and consumer group. */
export function rocketSource(consumer: RocketConsumer, options: RocketSourceOptions = {}): Source {
  expectClient('rocketSource', 'a SimpleConsumer of rocketmq-client-nodejs', consumer, 'receive');
  const { invisible: hiddenMs = 30_000, deliveryLimit = 17 } = readOptions('rocketSource', options, {
    invisible: delay,
    deliveryLimit: wholeNumber(1),
  });
  if (hiddenMs < MIN_INVISIBLE_MS)
    throw invalid('rocketSource: RocketMQ refuses an invisible time under 10 s.');

  async function receive(): Promise<RocketMessage[]> {
    const messages = await consumer.receive(MAX_RECEIVED, hiddenMs);
    // Later messages may belong to the corrupted one's group and must not overtake it, so the whole batch is redelivered.
    if (messages.some(({ corrupted }) => corrupted))
      throw new Error('RocketMQ sent a message that fails its checksum.');
    return messages;
  }

  return {
    open: async (sink) =>
      poll(sink, {
        hiddenMs,
        receive,
        deliveryOf: (message) => deliveryOf(message, deliveryLimit),
        hide: (message, ms) => consumer.changeInvisibleDuration(message as never, ms),
        acknowledge: (message) => consumer.ack(message as never),
      }),
  };
}

function deliveryOf(message: RocketMessage, deliveryLimit: number): Delivery {
  const { messageId, topic, body, tag, messageGroup, deliveryAttempt = 1, properties } = message;
  const headers = headersOf(properties);
  return {
    id: messageId,
    topic,
    // An outbox's event has a group even if it has no key.
    key: ID_HEADER in headers ? undefined : messageGroup || undefined,
    type: tag || undefined,
    headers,
    body,
    ...deliveryCount(deliveryAttempt, deliveryLimit),
  };
}

/**
 * For a producer that has started. A FIFO topic takes only messages with a group, and a normal topic only those with
 * none. The client does not say which a topic is, so a message that is refused for its kind is sent as the other.
 */
export function rocketPublisher(producer: RocketProducer): Publisher {
  expectClient('rocketPublisher', 'a Producer of rocketmq-client-nodejs', producer, 'send');
  const isFifoByTopic = new Map<string, boolean>();

  function send(event: OutgoingEvent, isFifo: boolean): Promise<unknown> {
    const { id, topic, type } = event;
    const { body, headers } = event.body.length === 0 ? asText(event) : event;
    const properties = Object.keys(headers).length > MAX_PROPERTIES ? packed(headers) : headers;
    return producer.send({
      topic,
      body: typeof body === 'string' ? Buffer.from(body) : body,
      // A bar separates the tags of a filter. The type also travels in a header.
      tag: type?.includes('|') ? undefined : type,
      keys: [id],
      messageGroup: isFifo ? groupOf(event) : undefined,
      properties: new Map(Object.entries(properties)),
    });
  }

  return {
    async publish(event) {
      const isFifo = isFifoByTopic.get(event.topic) ?? event.key !== undefined;
      try {
        await send(event, isFifo);
      } catch (error) {
        // The wrong kind of message is a TypeError if the client notices it, and has this code if the proxy does.
        if (Object(error).name !== 'TypeError' && Object(error).code !== MESSAGE_PROPERTY_CONFLICT_WITH_TYPE)
          throw error;
        await send(event, !isFifo);
        isFifoByTopic.set(event.topic, !isFifo);
      }
    },
  };
}
