/** Sleeps, and waits for events. Each has a done record from its start, and is open until that has an `endedAt`. */
import { decodeValue } from '../base/value-codec.js';
import { readMessage, type StoredRecord } from '../ledger/front.js';
import { type Call, type CallContext, type CallProgress, READ_AGAIN } from './call.js';
import { stepNotesOf } from './notes.js';

export class WaitCall implements Call {
  readonly name: string;
  readonly type: 'sleep' | 'wait';
  readonly #forMs: number | undefined;
  readonly #events: string[];

  /** `events` are the names of the events that end it. A wait that was renamed has several. */
  constructor(name: string, forMs: number | undefined, events: string[]) {
    this.name = name;
    this.type = events.length > 0 ? 'wait' : 'sleep';
    this.#forMs = forMs;
    this.#events = events;
  }

  async advance(context: CallContext, record: StoredRecord | undefined): Promise<CallProgress> {
    if (!context.mayStart()) return { type: 'dropped' };
    const { journal } = context;
    if (!record) {
      const [now] = await Promise.all([journal.storeNow(), journal.commit(this.name)]);
      const until = this.#forMs === undefined ? undefined : now + this.#forMs;
      await journal.insert(journal.nameOf(this.name), { type: this.type, until });
      return READ_AGAIN;
    }

    const { until = Number.POSITIVE_INFINITY, skipped, endedAt } = stepNotesOf(record);
    if (endedAt !== undefined) return ended(record.result, endedAt);

    // The record was read before the events are, so no event that came in time is missed.
    const { engine, attempt } = journal;
    const events = await Promise.all(
      this.#events.map((event) => readMessage(engine, attempt.name.id, event)),
    );
    const event = events.find((each) => each && each.createdAt <= Math.max(until, record.createdAt));
    if (!event && !skipped && record.readAt < until) {
      const isLate = events.some(Boolean);
      return { type: 'blocked', forMs: until - record.readAt, events: isLate ? [] : this.#events };
    }

    const result = event?.result ?? null;
    const timedOut = this.type === 'wait' && !event ? true : undefined;
    const at = event?.createdAt ?? Math.min(until, record.readAt);
    return (await journal.endWait(record, { endedAt: at, timedOut }, result))
      ? ended(result, at)
      : READ_AGAIN;
  }
}

function ended(result: Uint8Array | null, endedAt: number): CallProgress {
  return { type: 'settled', outcome: { value: result ? decodeValue(result) : undefined, endedAt } };
}
