import type { Clock } from '../base/clock.js';
import { hasCode, messageOf, RetrysafeError } from '../base/errors.js';

const MAX_BATCH_ITEMS = 256;
/** One item may be larger, and then goes alone. */
const MAX_BATCH_BYTES = 1024 * 1024;
/** A smaller batch is not worth a trip beside another. */
const MIN_OVERLAPPING_ITEMS = 16;
const MAX_GATHERING_TURNS = 16;
const LOOK_FOR_COMPANY_EVERY = 10;

export class StoreUnavailableError extends RetrysafeError {
  /** Ends when the store's call does, after which the item is unlikely to land. Absent if it was never sent. */
  readonly sent: Promise<void> | undefined;

  constructor(cause: unknown, sent?: Promise<void>) {
    super('STORE_UNAVAILABLE', `The store is unavailable: ${messageOf(cause)}`, { cause });
    this.sent = sent;
  }
}

export interface BatcherOptions<Item, Result> {
  clock: Clock;
  timeoutMs: number;
  /** Lets two batches be out at once, so that this process works on one while the store works on the other. */
  overlap?: boolean;
  /** One result for each item, in order. */
  send(items: Item[]): Promise<Result[]>;
  /** Items that should not wait behind a flood of others. */
  isUrgent?(item: Item): boolean;
  bytesOf?(item: Item): number;
}

interface Call<Item, Result> {
  item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/**
 * Group commit. Calls that arrive together, and all that arrive while a batch is out, share one trip to the store.
 * Nothing waits on a timer, so a lone call leaves at once.
 */
export class Batcher<Item, Result> {
  readonly #options: BatcherOptions<Item, Result>;
  readonly #urgent: Call<Item, Result>[] = [];
  readonly #ordinary: Call<Item, Result>[] = [];
  #gathering = false;
  #trips = 0;
  /** How many batches in a row have had one item. */
  #loneBatches = 0;

  constructor(options: BatcherOptions<Item, Result>) {
    this.#options = options;
  }

  add(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      (this.#options.isUrgent?.(item) ? this.#urgent : this.#ordinary).push({ item, resolve, reject });
      this.#schedule();
    });
  }

  /** Not a getter, since V8 is slow to call a private one. */
  #queued(): number {
    return this.#urgent.length + this.#ordinary.length;
  }

  #canOverlap(batches: number): boolean {
    return this.#options.overlap === true && this.#queued() >= batches * MIN_OVERLAPPING_ITEMS;
  }

  #schedule(): void {
    if (this.#gathering || this.#queued() === 0) return;
    if (this.#trips > 1 || (this.#trips === 1 && !this.#canOverlap(1))) return;
    this.#gathering = true;
    // Letting the event loop turn gathers company, and costs a caller who has none a fifth of a quick call.
    if (this.#loneBatches % LOOK_FOR_COMPANY_EVERY < 2) this.#gather(1);
    else void Promise.resolve().then(() => this.#flush());
  }

  /** Lets the event loop turn for as long as each turn brings more. */
  #gather(turn: number): void {
    const before = this.#queued();
    this.#options.clock.soon(() => {
      const growing = this.#trips === 0 && this.#queued() > before && this.#queued() < MAX_BATCH_ITEMS;
      if (growing && turn < MAX_GATHERING_TURNS) this.#gather(turn + 1);
      else this.#flush();
    });
  }

  #flush(): void {
    const { clock, timeoutMs } = this.#options;
    this.#gathering = false;
    const share = this.#trips === 0 && this.#canOverlap(2) ? this.#queued() >> 1 : this.#queued();
    const batch = this.#take(Math.min(share, MAX_BATCH_ITEMS));
    if (batch.length === 0) return;
    this.#trips++;
    this.#loneBatches = batch.length === 1 ? this.#loneBatches + 1 : 0;
    const trip = { abandoned: false };
    const timer = clock.after(timeoutMs, () => {
      trip.abandoned = true;
      const cause = new Error(`it did not answer within ${timeoutMs} ms.`);
      rejectAll(batch, new StoreUnavailableError(cause, sent));
      // Those who queued behind a silent store have waited long enough too.
      rejectAll([...this.#urgent.splice(0), ...this.#ordinary.splice(0)], new StoreUnavailableError(cause));
      this.#trips--;
    });
    const sent = this.#send(batch, trip).then(() => {
      if (trip.abandoned) return;
      timer.cancel();
      this.#trips--;
      this.#schedule();
    });
    this.#schedule();
  }

  #take(limit: number): Call<Item, Result>[] {
    if (this.#queued() === 1) return [(this.#urgent.pop() ?? this.#ordinary.pop()) as Call<Item, Result>];
    const batch: Call<Item, Result>[] = [];
    let bytes = 0;
    for (const queue of [this.#urgent, this.#ordinary]) {
      const before = batch.length;
      for (const call of queue) {
        bytes += this.#options.bytesOf?.(call.item) ?? 0;
        if (batch.length === limit || (batch.length > 0 && bytes > MAX_BATCH_BYTES)) break;
        batch.push(call);
      }
      queue.splice(0, batch.length - before);
    }
    return batch;
  }

  /** A batch that fails is halved until the item at fault stands alone. */
  async #send(batch: Call<Item, Result>[], trip: { abandoned: boolean }): Promise<void> {
    if (trip.abandoned) return;
    try {
      const results = await this.#options.send(batch.map((call) => call.item));
      batch.forEach((call, index) => call.resolve(results[index] as Result));
    } catch (error) {
      if (batch.length === 1 || hasCode(error, 'STORE_UNAVAILABLE')) {
        return rejectAll(batch, new StoreUnavailableError(error, Promise.resolve()));
      }
      await this.#send(batch.slice(0, batch.length >> 1), trip);
      await this.#send(batch.slice(batch.length >> 1), trip);
    }
  }
}

function rejectAll(calls: { reject(error: unknown): void }[], error: Error): void {
  for (const call of calls) call.reject(error);
}
