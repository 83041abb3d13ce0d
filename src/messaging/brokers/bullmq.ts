/** BullMQ. */
import { sleep } from '../../base/clock.js';
import type { Duration } from '../../base/duration.js';
import { systemClock } from '../../base/system-clock.js';
import { expectClient } from '../../sql/drivers.js';
import { headersOf, ID_HEADER, type MessageHeaders } from '../headers.js';
import type { Handler } from '../inbox/handler.js';
import type { ConsumeOptions, Inbox } from '../inbox/inbox.js';
import type { Delivery } from '../inbox/message.js';
import type { Sink } from '../inbox/source.js';
import type { Publisher } from '../outbox/publisher.js';
import { asText, digestOf } from './wire.js';

/** A worker that is still open takes a job again as soon as it is given back. */
const GIVE_BACK_PAUSE_MS = 250;

interface BullJob {
  id?: string;
  name: string;
  queueName: string;
  data: unknown;
  timestamp: number;
  stalledCounter: number;
  opts: { jobId?: string };
  moveToWait(token: never): Promise<unknown>;
}

/** The data of a job that an outbox has added. */
interface EventData {
  headers: MessageHeaders;
  body: string;
}

export interface BullQueue {
  name: string;
  add(name: never, data: never, options: { jobId: string }): Promise<unknown>;
}

/** For `new Worker(name, processor)`. */
export interface BullProcessor {
  (job: BullJob, token?: string): Promise<void>;
  /** As a consumer's `stop`. Call it together with `worker.close()`, which waits for the jobs that this gives back. */
  stop(options?: { timeout?: Duration }): Promise<void>;
}

/**
 * Makes a processor of a handler. A job stays active until it is handled or parked, so its own `attempts` play no part.
 * The jobs that a worker has at once share a transaction.
 */
export async function bullmqProcessor<Client, Payload>(
  inbox: Inbox<Client, unknown>,
  handler: Handler<Client, Payload>,
  options: ConsumeOptions = {},
): Promise<BullProcessor> {
  expectClient('bullmqProcessor', 'what createInbox gives', inbox, 'consume');
  let sink: Sink;
  const open = async (opened: Sink): Promise<{ close(): Promise<void> }> => {
    sink = opened;
    return { close: async () => {} };
  };
  const consumer = await inbox.consume({ open }, handler, options);

  async function processor(job: BullJob, token?: string): Promise<void> {
    if (await sink.deliver(deliveryOf(job))) return;
    await sleep(systemClock, GIVE_BACK_PAUSE_MS);
    // If this fails, the job's lock runs out and it stalls. Any other error from here would fail it for good.
    await job.moveToWait(token as never).catch((error) => sink.warn(error));
    // BullMQ recognises an error of this name, and then leaves the job waiting instead of failing it.
    throw Object.assign(new Error('The job was given back.'), { name: 'WaitingError' });
  }
  return Object.assign(processor, { stop: consumer.stop.bind(consumer) });
}

function deliveryOf(job: BullJob): Delivery {
  const { queueName: topic, stalledCounter: stalls } = job;
  // BullMQ fails a job that has stalled too often, without calling its processor. Every crash stalls all active jobs.
  const counts = { redelivered: stalls > 0, nearLimit: stalls >= Math.max(1, stallLimitOf(job)) };
  const { headers, body } = Object(job.data) as Partial<EventData>;
  if (headers?.[ID_HEADER] && typeof body === 'string')
    return { topic, headers: headersOf(Object.entries(headers)), body: Buffer.from(body), ...counts };
  // An id is unique only in its queue, and BullMQ's own start again at 1 when a queue is made anew.
  const { jobId } = job.opts;
  const name = jobId ? { id: jobId, scope: topic } : { id: `${topic}/${job.id}/${job.timestamp}` };
  return { ...name, topic, type: job.name, payload: job.data, ...counts };
}

/** BullMQ has no public way from a job to its worker's options. If this private one is removed, we assume its default. */
function stallLimitOf(job: BullJob): number {
  return (job as { queue?: { opts?: { maxStalledCount?: number } } }).queue?.opts?.maxStalledCount ?? 1;
}

/** Adds a job to the queue that the event's topic names. The job's name is the event's type, or else its topic. */
export function bullmqPublisher(queues: BullQueue | BullQueue[] | ((topic: string) => BullQueue)): Publisher {
  const given = typeof queues === 'function' ? [] : [queues].flat();
  for (const queue of given)
    expectClient('bullmqPublisher', 'a Queue of BullMQ, a list of them or a function', queue, 'add');
  return {
    async publish(event) {
      const { topic, type = topic } = event;
      const queue = typeof queues === 'function' ? queues(topic) : given.find(({ name }) => name === topic);
      if (!queue) throw new Error(`bullmqPublisher was given no queue named "${topic}"`);
      const data: EventData = asText(event);
      await queue.add(type as never, data as never, { jobId: digestOf(event) });
    },
  };
}
