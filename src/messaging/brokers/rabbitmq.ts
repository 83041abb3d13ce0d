/** RabbitMQ, through amqplib. */

import { TIMED_OUT, within } from '../../base/clock.js';
import { anyText, readOptions, required, text, wholeNumber } from '../../base/options.js';
import { systemClock } from '../../base/system-clock.js';
import { expectClient } from '../../sql/drivers.js';
import { CONTENT_ENCODING, CONTENT_TYPE, headersOf } from '../headers.js';
import type { Delivery } from '../inbox/message.js';
import { deliveryCount, type Source } from '../inbox/source.js';
import type { OutgoingEvent, Publisher } from '../outbox/publisher.js';

/** A connection that is recovering has its callers wait, and through a long outage they would pile up. */
const CHANNEL_WAIT_MS = 5000;

interface AmqpMessage {
  content: Buffer;
  fields: { routingKey: string; redelivered?: boolean };
  properties: {
    messageId?: string;
    type?: string;
    contentType?: string;
    contentEncoding?: string;
    headers?: Record<string, unknown>;
  };
}

interface AmqpChannel {
  on(event: 'close', listener: () => void): unknown;
  on(event: 'error', listener: (error: Error) => void): unknown;
  on(event: 'return', listener: (message: AmqpMessage) => void): unknown;
  close(): Promise<void>;
  prefetch(count: number): Promise<unknown>;
  consume(queue: string, onMessage: (message: AmqpMessage | null) => void): Promise<unknown>;
  ack(message: never): void;
}

interface ConfirmChannel extends AmqpChannel {
  publish(
    exchange: string,
    key: string,
    body: Buffer,
    options: object,
    confirm: (error: unknown) => void,
  ): unknown;
}

/** What amqplib's `connect` gives. Connect with `{ recovery: true }`, to outlive a restart of the broker. */
export interface AmqpConnection {
  createChannel(): Promise<AmqpChannel>;
  createConfirmChannel(): Promise<ConfirmChannel>;
}

export interface RabbitSourceOptions {
  queue: string;
  /** The most unacknowledged messages. Default 500. */
  prefetch?: number;
  /** A quorum queue's `delivery-limit`, which AMQP cannot ask for. Default 20, as in RabbitMQ 4. */
  deliveryLimit?: number;
}

export interface RabbitPublisherOptions {
  /** By default the nameless one, where an event's topic is the name of a queue. */
  exchange?: string;
}

/** Consumes a queue, on a channel of its own. Order needs one consumer at a time: `x-single-active-consumer`. */
export function rabbitSource(connection: AmqpConnection, options: RabbitSourceOptions): Source {
  expectClient('rabbitSource', 'a connection of amqplib, not a channel', connection, 'createChannel');
  const {
    queue,
    prefetch = 500,
    deliveryLimit = 20,
  } = readOptions('rabbitSource', options, {
    queue: required(text),
    prefetch: wholeNumber(1, 65_535),
    deliveryLimit: wholeNumber(1),
  });
  return {
    async open(sink) {
      const channel = await connection.createChannel();
      let isOpen = true;
      channel.on('error', (error) => sink.broke(error));
      channel.on('close', () => {
        isOpen = false;
        sink.broke(new Error('the channel to RabbitMQ has closed.'));
      });
      const receive = async (message: AmqpMessage | null): Promise<void> => {
        if (!message) return sink.broke(new Error(`RabbitMQ has cancelled the consumer of ${queue}.`));
        if ((await sink.deliver(deliveryOf(message, deliveryLimit))) && isOpen) channel.ack(message as never);
      };
      await channel.prefetch(prefetch);
      await channel.consume(queue, (message) => void receive(message).catch((error) => sink.broke(error)));
      // Closing puts what is unacknowledged back in its place.
      return { close: async () => isOpen && channel.close() };
    },
  };
}

function deliveryOf({ content, fields, properties }: AmqpMessage, deliveryLimit: number): Delivery {
  const headers = headersOf([
    ...Object.entries(properties.headers ?? {}),
    [CONTENT_TYPE, properties.contentType],
    [CONTENT_ENCODING, properties.contentEncoding],
  ]);
  // Only a quorum queue counts. On a first delivery the header may be left over from another queue.
  const returns = fields.redelivered ? Number(headers['x-delivery-count'] ?? 0) : 0;
  return {
    id: properties.messageId,
    topic: fields.routingKey,
    type: properties.type,
    headers,
    body: content,
    ...deliveryCount(returns + 1, deliveryLimit + 1),
    redelivered: fields.redelivered,
  };
}

/** Publishes persistent messages, on a channel of its own. An event that no queue takes has failed. */
export function rabbitPublisher(connection: AmqpConnection, options: RabbitPublisherOptions = {}): Publisher {
  expectClient(
    'rabbitPublisher',
    'a connection of amqplib, not a channel',
    connection,
    'createConfirmChannel',
  );
  const { exchange = '' } = readOptions('rabbitPublisher', options, { exchange: anyText });
  let opening: Promise<{ channel: ConfirmChannel; send: Publisher['publish'] }> | undefined;

  async function open(): NonNullable<typeof opening> {
    const channel = await connection.createConfirmChannel();
    const unconfirmed = new Set<{ event: OutgoingEvent; isReturned?: true }>();
    let cause: unknown;
    channel.on('error', (error) => (cause = error));
    channel.on('close', () => (opening = undefined));
    // RabbitMQ confirms a message that it could not route, but returns it first.
    channel.on('return', ({ fields, properties }) => {
      for (const each of unconfirmed)
        if (each.event.id === properties.messageId && each.event.topic === fields.routingKey)
          each.isReturned = true;
    });
    const send: Publisher['publish'] = (event) =>
      new Promise<void>((resolve, reject) => {
        const { id: messageId, topic, type, headers, body } = event;
        const properties = {
          messageId,
          type,
          headers,
          contentType: headers[CONTENT_TYPE],
          contentEncoding: headers[CONTENT_ENCODING],
          persistent: true,
          mandatory: true,
        };
        const sending: { event: OutgoingEvent; isReturned?: true } = { event };
        channel.publish(exchange, topic, body, properties, (error) => {
          unconfirmed.delete(sending);
          if (error) reject(cause ?? error);
          else if (sending.isReturned)
            reject(new Error(`no queue is bound for "${topic}" on the exchange "${exchange}"`));
          else resolve();
        });
        unconfirmed.add(sending);
      });
    return { channel, send };
  }

  return {
    async publish(event) {
      opening ??= open().catch((error: unknown) => {
        opening = undefined;
        throw error;
      });
      const opened = await within(systemClock, CHANNEL_WAIT_MS, opening);
      if (opened === TIMED_OUT) throw new Error('there is no connection to RabbitMQ');
      return opened.send(event);
    },
    // A channel that will not close is gone already.
    close: async () => opening?.then(({ channel }) => channel.close()).catch(() => {}),
  };
}
