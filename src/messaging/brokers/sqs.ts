/** Amazon SQS, through the class `SQS` of `@aws-sdk/client-sqs`. */

import type { Duration } from '../../base/duration.js';
import { invalid } from '../../base/errors.js';
import { delay, readOptions, required, text } from '../../base/options.js';
import { systemClock } from '../../base/system-clock.js';
import { expectClient } from '../../sql/drivers.js';
import { headersOf, ID_HEADER } from '../headers.js';
import type { Delivery } from '../inbox/message.js';
import { deliveryCount, type Source } from '../inbox/source.js';
import type { OutgoingEvent, Publisher } from '../outbox/publisher.js';
import { poll } from './polling.js';
import { roomFor, sharedRequests } from './shared-requests.js';
import { asText, digestOf, groupOf, packed } from './wire.js';

const CLIENT = 'new SQS(…) of @aws-sdk/client-sqs, not an SQSClient';
/** SQS takes up to 1 MiB in a batch. The rest is for what it counts beside the bodies. */
const BATCH = { items: 10, bytes: 1_000_000 };
const MAX_ATTRIBUTES = 10;
const REFUSED_ATTRIBUTE = /^(?:aws|amazon)?\.|\.\.|\.$/;
const LONG_POLL_SECONDS = 20;
const CALL_TIMEOUT_MS = 30_000;
const MAX_VISIBILITY_MS = 12 * 3_600_000;
const BACKLOG_CALLS = 8;

export interface SqsMessage {
  MessageId?: string;
  ReceiptHandle?: string;
  Body?: string;
  Attributes?: Partial<Record<string, string>>;
  MessageAttributes?: Record<string, { StringValue?: string }>;
}

interface BatchReply {
  Failed?: { Id?: string; Code?: string; Message?: string }[];
}

/** The SDK's `SQS`. It has a method for each command, so that we need not import any. */
export interface SqsClient {
  getQueueUrl(input: never, options: object): Promise<{ QueueUrl?: string }>;
  getQueueAttributes(input: never, options: object): Promise<{ Attributes?: { RedrivePolicy?: string } }>;
  receiveMessage(input: never, options: object): Promise<{ Messages?: SqsMessage[] }>;
  sendMessageBatch(input: never, options: object): Promise<BatchReply>;
  deleteMessageBatch(input: never, options: object): Promise<BatchReply>;
  changeMessageVisibilityBatch(input: never, options: object): Promise<BatchReply>;
}

export interface SqsSourceOptions {
  queueUrl: string;
  /** How long the messages of a consumer that died stay hidden from the others. Default 30 s. */
  visibility?: Duration;
}

/** Consumes a queue, and keeps its messages hidden for as long as they are in hand. Order needs a FIFO queue. */
export function sqsSource(sqs: SqsClient, options: SqsSourceOptions): Source {
  expectClient('sqsSource', CLIENT, sqs, 'receiveMessage');
  const { queueUrl: QueueUrl, visibility: hiddenMs = 30_000 } = readOptions('sqsSource', options, {
    queueUrl: required(text),
    visibility: delay,
  });
  if (hiddenMs < 1000 || hiddenMs > MAX_VISIBILITY_MS)
    throw invalid('sqsSource: visibility must be from 1 s to 12 h.');
  const topic = QueueUrl.slice(QueueUrl.lastIndexOf('/') + 1);
  const remove = batched(sqs, 'deleteMessageBatch');
  const hide = batched(sqs, 'changeMessageVisibilityBatch');

  async function receive(WaitTimeSeconds: number, signal?: AbortSignal): Promise<SqsMessage[]> {
    const input = {
      QueueUrl,
      WaitTimeSeconds,
      MaxNumberOfMessages: BATCH.items,
      VisibilityTimeout: secondsOf(hiddenMs),
      MessageAttributeNames: ['All'],
      MessageSystemAttributeNames: ['ApproximateReceiveCount', 'MessageGroupId'],
    };
    return (await bounded((options) => sqs.receiveMessage(input as never, options), signal)).Messages ?? [];
  }

  return {
    async open(sink) {
      const input = { QueueUrl, AttributeNames: ['RedrivePolicy'] };
      const { Attributes } = await bounded((options) => sqs.getQueueAttributes(input as never, options));
      const limit = Number(
        JSON.parse(Attributes?.RedrivePolicy ?? '{}').maxReceiveCount ?? Number.POSITIVE_INFINITY,
      );
      return poll(sink, {
        hiddenMs,
        receive: (signal) => receive(LONG_POLL_SECONDS, signal),
        backlog: { calls: BACKLOG_CALLS, size: BATCH.items, receive: () => receive(0) },
        deliveryOf: (message) => sqsDeliveryOf(message, topic, limit),
        hide: ({ ReceiptHandle }, ms) => hide(QueueUrl, { ReceiptHandle, VisibilityTimeout: secondsOf(ms) }),
        acknowledge: ({ ReceiptHandle }) => remove(QueueUrl, { ReceiptHandle }),
      });
    },
  };
}

export function sqsDeliveryOf(message: SqsMessage, topic: string, deliveryLimit: number): Delivery {
  const { MessageId: id, Body = '', Attributes = {}, MessageAttributes = {} } = message;
  const headers = headersOf(
    Object.entries(MessageAttributes).map(([name, value]) => [name, value.StringValue]),
  );
  return {
    id,
    topic,
    // The group is the key only on a FIFO queue. An outbox's event always has a group, so its key is read from a header.
    key: topic.endsWith('.fifo') && !(ID_HEADER in headers) ? Attributes.MessageGroupId : undefined,
    headers,
    body: Buffer.from(Body),
    ...deliveryCount(Number(Attributes.ApproximateReceiveCount ?? 1), deliveryLimit),
  };
}

/** An event's topic is the name of a queue, or its URL. On a FIFO queue its key is its group. */
export function sqsPublisher(sqs: SqsClient): Publisher {
  expectClient('sqsPublisher', CLIENT, sqs, 'sendMessageBatch');
  const send = batched(sqs, 'sendMessageBatch');
  const urls = new Map<string, Promise<string>>();

  function urlOf(QueueName: string): Promise<string> {
    let url = urls.get(QueueName);
    if (!url) {
      const reply = bounded((options) => sqs.getQueueUrl({ QueueName } as never, options));
      url = reply.then(({ QueueUrl }) => String(QueueUrl));
      urls.set(QueueName, url);
      url.catch(() => urls.delete(QueueName));
    }
    return url;
  }

  return {
    async publish(event) {
      const entry = entryOf(event);
      const url = event.topic.includes('/') ? event.topic : await urlOf(event.topic);
      await send(url, entry, roomFor(event, entry.MessageBody));
    },
  };
}

function entryOf(event: OutgoingEvent): { MessageBody: string } {
  const { body, headers } = asText(event);
  const names = Object.keys(headers);
  const fits = names.length <= MAX_ATTRIBUTES && !names.some((name) => REFUSED_ATTRIBUTE.test(name));
  const attributes = Object.entries(fits ? headers : packed(headers)).map(([name, StringValue]) => [
    name,
    { DataType: 'String', StringValue },
  ]);
  const entry = { MessageBody: body, MessageAttributes: Object.fromEntries(attributes) };
  if (!event.topic.endsWith('.fifo')) return entry;
  return Object.assign(entry, { MessageGroupId: groupOf(event), MessageDeduplicationId: digestOf(event) });
}

/** A call for one entry of a batch command. SQS answers 200 even if entries have failed, and lists those. */
function batched(
  sqs: SqsClient,
  command: `${'sendMessage' | 'deleteMessage' | 'changeMessageVisibility'}Batch`,
): (queueUrl: string, entry: object, bytes?: number) => Promise<void> {
  const add = sharedRequests(BATCH, (QueueUrl, entries: object[]) => {
    const Entries = entries.map((entry, at) => ({ ...entry, Id: String(at) }));
    return bounded((options) => sqs[command]({ QueueUrl, Entries } as never, options));
  });
  return async (queueUrl, entry, bytes) => {
    const [{ Failed = [] }, at] = await add(queueUrl, entry, bytes);
    const failure = Failed.find(({ Id }) => Id === String(at));
    if (failure) throw new Error(`SQS answered ${failure.Code}: ${failure.Message}`);
  };
}

/** By default the SDK waits for ever on a connection that has died in silence. */
async function bounded<Reply>(
  call: (options: object) => Promise<Reply>,
  signal?: AbortSignal,
): Promise<Reply> {
  const own = new AbortController();
  const abort = (): void => own.abort();
  const timer = systemClock.after(CALL_TIMEOUT_MS, abort, 'background');
  signal?.addEventListener('abort', abort);
  try {
    return await call({ abortSignal: own.signal });
  } finally {
    timer.cancel();
    signal?.removeEventListener('abort', abort);
  }
}

function secondsOf(ms: number): number {
  return Math.ceil(ms / 1000);
}
