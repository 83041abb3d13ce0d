import type { Clock } from '../../base/clock.js';
import { hasCode, messageOf, RetrysafeError } from '../../base/errors.js';

const MAX_BATCH_ITEMS = 256;
/** One item may be larger, and then goes alone. */
const MAX_BATCH_BYTES = 1024 * 1024;
/** While one batch is out, a second is sent only if it has this many items. */
const MIN_OVERLAPPING_ITEMS = 16;
const MAX_GATHERING_TURNS = 16;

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
  /** Absent if `send` has a limit of its own. */
  timeoutMs?: number;
  /** In one batch. Default 256. */
  maxItems?: number;
  /** Lets two batches be out at once, so that this process works on one while the store works on the other. */
  overlap?: boolean;
  /** Items with the same key reach the store in order, also when batches overlap. */
  keyOf?: (item: Item) => string;
  /** One result for each item, in order. */
  send(items: Item[]): Promise<Result[]>;
  /** Items that should not wait behind a flood of others. */
  isUrgent?(item: Item): boolean;
  bytesOf?(item: Item): number;
}

interface QueuedItem<Item, Result> {
  item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** A batch that is out. */
interface Trip<Item, Result> {
  batch: QueuedItem<Item, Result>[];
  /** Resolves when the store has answered. */
  sent?: Promise<void>;
}

/**
 * Group commit. Calls that arrive together, and all that arrive while a batch is out, share one trip to the store.
 * Nothing waits on a timer, so a lone call leaves at the end of the event loop's turn.
 */
export class Batcher<Item, Result> {
  readonly #options: BatcherOptions<Item, Result>;
  readonly #maxItems: number;
  readonly #urgent: QueuedItem<Item, Result>[] = [];
  readonly #ordinary: QueuedItem<Item, Result>[] = [];
  /** A trip that has timed out is no longer among these. A `Set` would keep old batches alive: see `ChurningSet`. */
  #trips: Trip<Item, Result>[] = [];
  #gathering = false;

  constructor(options: BatcherOptions<Item, Result>) {
    this.#options = options;
    this.#maxItems = options.maxItems ?? MAX_BATCH_ITEMS;
  }

  add(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      (this.#options.isUrgent?.(item) ? this.#urgent : this.#ordinary).push({ item, resolve, reject });
      this.#schedule();
      if (this.#queued() === 2 * MIN_OVERLAPPING_ITEMS && this.#options.overlap) this.#flushEarly();
    });
  }

  /** Puts `item` just behind the urgent item `earlier`, so that they most likely share a batch. Undefined if that has left. */
  addBehind(earlier: Item, item: Item): Promise<Result> | undefined {
    const at = this.#urgent.findLastIndex((queued) => queued.item === earlier);
    if (at < 0) return undefined;
    return new Promise((resolve, reject) => this.#urgent.splice(at + 1, 0, { item, resolve, reject }));
  }

  /** Not a getter, since V8 is slow to call a private one. */
  #queued(): number {
    return this.#urgent.length + this.#ordinary.length;
  }

  #canOverlap(batches: number): boolean {
    return this.#options.overlap === true && this.#queued() >= batches * MIN_OVERLAPPING_ITEMS;
  }

  #maySend(): boolean {
    return this.#trips.length === 0 || (this.#trips.length === 1 && this.#canOverlap(1));
  }

  #schedule(): void {
    if (this.#gathering || this.#queued() === 0 || !this.#maySend()) return;
    this.#gathering = true;
    this.#gather(1);
  }

  /** Waits one event-loop turn, so that concurrent calls join the batch, and further ones for as long as each adds to it. */
  #gather(turn: number): void {
    const before = this.#queued();
    this.#options.clock.soon(() => {
      const growing = this.#trips.length === 0 && this.#queued() > before && this.#queued() < this.#maxItems;
      if (growing && turn < MAX_GATHERING_TURNS) return this.#gather(turn + 1);
      this.#gathering = false;
      if (this.#maySend()) this.#flush();
    });
  }

  /**
   * In a busy server one turn handles many requests, and an idle store should not wait for the last of them. The tick
   * comes after the current callback's promises, so calls that are made together still share a batch. A large burst of
   * those waits for the turn's end: a Redis client would otherwise write both its halves at once, with no overlap.
   */
  #flushEarly(): void {
    process.nextTick(() => this.#trips.length === 0 && !this.#canOverlap(3) && this.#flush());
  }

  #flush(): void {
    const { clock, timeoutMs } = this.#options;
    const share = this.#trips.length === 0 && this.#canOverlap(2) ? this.#queued() >> 1 : this.#queued();
    const batch = this.#take(Math.min(share, this.#maxItems));
    if (batch.length === 0) return;
    const [other] = this.#trips;
    const trip: Trip<Item, Result> = { batch };
    this.#trips.push(trip);
    const timer = timeoutMs === undefined ? undefined : clock.after(timeoutMs, () => this.#giveUp(trip));
    const send = (): Promise<void> => this.#send(batch, trip);
    const sending = other?.sent && this.#shareKey(trip, other) ? other.sent.then(send) : send();
    trip.sent = sending.then(() => {
      this.#forget(trip);
      timer?.cancel();
      this.#schedule();
    });
    this.#schedule();
  }

  #giveUp(trip: Trip<Item, Result>): void {
    this.#forget(trip);
    const cause = new Error(`it did not answer within ${this.#options.timeoutMs} ms.`);
    rejectAll(trip.batch, new StoreUnavailableError(cause, trip.sent));
    // The queued items would wait on the same silent store, so they are refused too.
    rejectAll([...this.#urgent.splice(0), ...this.#ordinary.splice(0)], new StoreUnavailableError(cause));
  }

  #forget(trip: Trip<Item, Result>): void {
    this.#trips = this.#trips.filter((each) => each !== trip);
  }

  #shareKey(one: Trip<Item, Result>, other: Trip<Item, Result>): boolean {
    const { keyOf } = this.#options;
    if (!keyOf) return false;
    const keys = new Set(one.batch.map(({ item }) => keyOf(item)));
    return other.batch.some(({ item }) => keys.has(keyOf(item)));
  }

  #take(limit: number): QueuedItem<Item, Result>[] {
    if (this.#queued() === 1)
      return [(this.#urgent.pop() ?? this.#ordinary.pop()) as QueuedItem<Item, Result>];
    const batch: QueuedItem<Item, Result>[] = [];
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

  /** A batch that fails is halved and sent again, until the item at fault is alone in its batch. */
  async #send(batch: QueuedItem<Item, Result>[], trip: Trip<Item, Result>): Promise<void> {
    if (!this.#trips.includes(trip)) return;
    try {
      const results = await this.#options.send(batch.map((call) => call.item));
      batch.forEach((call, index) => call.resolve(results[index] as Result));
    } catch (error) {
      if (batch.length === 1 || hasCode(error, 'STORE_UNAVAILABLE') || hasCode(error, 'STORE_INCOMPATIBLE')) {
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
