import { Activity } from '../../base/activity.js';
import { messageOf } from '../../base/errors.js';
import {
  type Engine,
  type Insert,
  isDue,
  type RecordName,
  Resumer,
  type StoredRecord,
  updateAfter,
} from '../../ledger/front.js';
import {
  type DeliveryProgress,
  type EntryNotes,
  entryContent,
  entryNotesOf,
  type StoredWebhook,
  webhookOf,
} from './entry.js';
import { publishWebhook } from './events.js';
import { WebhookHold } from './hold.js';
import { Slots } from './slots.js';

/** The pause after a delivery that threw, which only a bug or a damaged entry makes it do. */
const PAUSE_AFTER_FAULT_MS = 60_000;

export interface QueueEntry {
  name: RecordName;
  webhook: StoredWebhook;
  notes: EntryNotes;
  /** A process has started to deliver it before, and may have crashed because of it. */
  wasTaken?: boolean;
}

export type DeliveryEnd =
  | { type: 'delivered' }
  /** It is tried again in `inMs`, unless `progress` parks it. */
  | { type: 'failed'; progress: DeliveryProgress; inMs: number }
  /** The receiver is down, which is no fault of this webhook's. The whole queue pauses. */
  | { type: 'outage' };

export interface DispatcherOptions {
  deliver: (entry: QueueEntry) => Promise<DeliveryEnd>;
  /** The most deliveries under way at once. */
  concurrency: number;
  /** How often to look for the entries that other processes have left. */
  pollEveryMs: number;
  /** Hears of the store's failures. The entry is then delivered again when its lease runs out. */
  onError: (error: unknown) => void;
}

/** Takes the due entries of one queue, has them delivered, and writes down how that went. */
export class WebhookDispatcher {
  readonly #engine: Engine;
  readonly #options: DispatcherOptions;
  readonly #slots: Slots;
  readonly #resumer: Resumer;
  readonly #activity = new Activity();

  constructor(engine: Engine, kind: string, options: DispatcherOptions) {
    const { concurrency, pollEveryMs, onError } = options;
    this.#engine = engine;
    this.#options = options;
    this.#slots = new Slots(engine.clock, concurrency);
    this.#resumer = new Resumer(engine, {
      kinds: [kind],
      everyMs: pollEveryMs,
      concurrency,
      resume: (record) => this.#resume(record),
      onError,
    });
  }

  /**
   * Stores a new entry, and resolves as `Records.put` does. If there is room to deliver it now, the insert takes its lease
   * too, which saves a search, a read and a write.
   */
  async insert(entry: QueueEntry, write: Insert): Promise<true | StoredRecord | undefined> {
    const { records, leases, clock } = this.#engine;
    if (!this.#slots.takeIfFree(entry.notes.bytes)) {
      const found = await records.put(write);
      if (found === true) this.wake();
      return found;
    }
    const sentAt = clock.now();
    const inserted = records.put({ ...write, dueInMs: leases.durationMs });
    void this.#inSlot(entry.notes.bytes, async () => {
      // The caller hears of a failure.
      if ((await inserted.catch(() => undefined)) !== true) return;
      const hold = new WebhookHold(this.#engine, write, write.result as Uint8Array, entry.notes, sentAt);
      // The sender gets its answer first.
      await new Promise<void>((next) => clock.soon(next));
      await this.#deliver(hold, entry.name, () => entry);
    });
    return inserted;
  }

  /** Brings the next search forward, for an entry that is due in `inMs`. */
  wake(inMs = 0): void {
    if (inMs < this.#options.pollEveryMs) this.#resumer.wake(inMs);
  }

  /** Starts no more deliveries, and waits for those that are under way. */
  async stop(): Promise<void> {
    this.#slots.close();
    await this.#resumer.stop();
    await this.#activity.idle();
  }

  async #resume(listed: StoredRecord): Promise<void> {
    const { records, leases, clock } = this.#engine;
    const bytes = entryNotesOf(listed)?.bytes;
    if (bytes === undefined || !(await this.#slots.take(bytes))) return;
    await this.#inSlot(bytes, async () => {
      // A listing has no results, and may be old by now.
      const record = await records.read(listed.id);
      if (!record?.result || !isDue(record)) return;
      const notes = entryNotesOf(record) as EntryNotes;
      const write = updateAfter(record, entryContent(record.result, notes, leases.durationMs));
      const sentAt = clock.now();
      if ((await records.put(write)) !== true) return;
      const hold = new WebhookHold(this.#engine, write, record.result, notes, sentAt);
      // At revision 1, a due time after the insert shows that the inserting process held a lease to deliver it.
      const wasTaken = record.revision > 1 || (record.dueAt as number) > record.createdAt;
      await this.#deliver(hold, record, () => ({
        name: record,
        webhook: webhookOf(record),
        notes,
        wasTaken,
      }));
    });
  }

  /** Runs `work`, and frees the slot that was taken for it. Never rejects. */
  #inSlot(bytes: number, work: () => Promise<void>): Promise<void> {
    return this.#track(work).finally(() => this.#slots.free(bytes));
  }

  /** Has a shutdown wait for `work`. Never rejects. */
  #track(work: () => Promise<void>): Promise<void> {
    return this.#activity.during(() => this.#engine.activity.during(work)).catch(this.#options.onError);
  }

  async #deliver(hold: WebhookHold, name: RecordName, read: () => QueueEntry): Promise<void> {
    let end: DeliveryEnd;
    try {
      end = await this.#options.deliver(read());
    } catch (error) {
      this.#options.onError(error);
      end = { type: 'failed', progress: { error: messageOf(error) }, inMs: PAUSE_AFTER_FAULT_MS };
    }
    this.#slots.report(end.type === 'outage');
    if (end.type !== 'delivered') return this.#giveBack(hold, name, end);
    // The slot is freed at once, so that this removal shares a commit with the next delivery's first write.
    void this.#track(async () => {
      if (await hold.remove()) publishWebhook(name, 'delivered');
    });
  }

  async #giveBack(
    hold: WebhookHold,
    name: RecordName,
    end: Exclude<DeliveryEnd, { type: 'delivered' }>,
  ): Promise<void> {
    const { progress, inMs } = end.type === 'failed' ? end : { progress: undefined, inMs: 0 };
    if (!(await hold.giveBack(progress, inMs))) return;
    publishWebhook(name, progress?.parked ? 'parked' : 'failed');
    if (!progress?.parked) return this.wake(inMs + 1);
    const message = `A webhook is parked, and waits to be replayed. ${progress.error}`;
    this.#engine.alarm({ code: 'WEBHOOK_PARKED', message, operationId: name.id });
  }
}
