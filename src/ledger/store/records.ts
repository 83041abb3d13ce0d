import { backoffMs, type Clock, sleep, TIMED_OUT, within } from '../../base/clock.js';
import { isDue } from '../record/states.js';
import { Batcher, StoreUnavailableError } from './batcher.js';
import type { Expiry } from './expiry.js';
import type { Gate } from './gate.js';
import type {
  ExpiredRecord,
  Insert,
  Postponement,
  Store,
  StoredRecord,
  StoreQuery,
  StoreSample,
  Update,
  Write,
  WriteResult,
} from './store.js';
import { type RecordVersion, removalOf } from './writes.js';

const LOCK_POLLING = { firstMs: 5, maxMs: 500 };
const PAGE_SIZE = 200;
/** A larger result is loaded by itself, so that the answers to a full batch take 16 MiB at most. */
const MAX_BATCHED_RESULT_BYTES = 64 * 1024;
/** A search may have to read every record before it can answer. */
const SEARCH_TIMEOUT_MS = 300_000;

/** Called with the number of bytes that are about to be loaded. It throws if there is no room for them. */
export type ReserveMemory = (bytes: number) => void;

/** Reading and writing one record at a time. */
export type RecordAccess = Pick<Records, 'read' | 'put' | 'remove'>;

/** A write that is on its way to the store. */
export interface PendingWrite {
  write: Update;
  /** Resolves to true once it is durable, or to false if it was refused or failed. */
  applied: Promise<boolean>;
}

/** What stands between the ledger and a store that misbehaves. */
export interface Safeguards {
  gate: Pick<Gate, 'pass'> & Partial<Pick<Gate, 'refusal'>>;
  expiry?: Expiry | undefined;
  /** Keeps each confirmed write, and may add to one before it is sent. */
  healer?: { keep(write: Write, sentAt: number): void; amend(writes: Write[]): Write[] } | undefined;
}

const UNGUARDED: Safeguards = { gate: { pass: (call) => call(undefined) } };

/** The engine's way to the store: one record at a time, batched underneath, and never a driver's error. */
export class Records {
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #timeoutMs: number;
  readonly #safeguards: Safeguards;
  readonly #writes: Batcher<Write, WriteResult>;
  readonly #reads: Batcher<string, StoredRecord | undefined>;
  readonly #largeReads: Batcher<{ id: string; bytes: number }, StoredRecord | undefined>;
  readonly #postponements: Batcher<Postponement, boolean> | undefined;

  /** Of several archived records with one id, it reads the last. */
  readonly archive: Pick<RecordAccess, 'read'> = {
    read: async (id) => {
      let last: StoredRecord | undefined;
      for await (last of this.list({ archived: true, id }));
      return last;
    },
  };

  constructor(store: Store, clock: Clock, timeoutMs: number, safeguards = UNGUARDED) {
    const { gate, healer } = safeguards;
    const read = (ids: string[], maxResultBytes?: number): Promise<(StoredRecord | undefined)[]> =>
      gate.pass((instance) => readEach(store, ids, maxResultBytes, instance));
    this.#safeguards = safeguards;
    this.#store = store;
    this.#clock = clock;
    this.#timeoutMs = timeoutMs;
    this.#writes = new Batcher({
      clock,
      timeoutMs,
      overlap: store.overlaps,
      keyOf: (write) => write.id,
      send: (writes) =>
        gate.pass((instance) => writeInRounds(store, healer?.amend(writes) ?? writes, instance)),
      // Renewals and results go ahead of new claims, so that a flood of claims cannot make leases run out.
      isUrgent: (write) => write.type !== 'insert',
      bytesOf: (write) => (write.type === 'remove' ? 0 : write.notes.length + (write.result?.length ?? 0)),
    });
    this.#reads = new Batcher({
      clock,
      timeoutMs,
      send: (ids) => read(ids, MAX_BATCHED_RESULT_BYTES),
    });
    this.#largeReads = new Batcher({
      clock,
      timeoutMs,
      send: (wanted) => read(wanted.map(({ id }) => id)),
      bytesOf: ({ bytes }) => bytes,
    });
    const postpone = store.postpone?.bind(store);
    this.#postponements =
      postpone &&
      new Batcher({ clock, timeoutMs, send: (all) => gate.pass((instance) => postpone(all, instance)) });
  }

  read(id: string): Promise<StoredRecord | undefined> {
    return this.peek(id).then((record) => this.#withResult(record));
  }

  /** As `read`, but a large result may be left out. */
  peek(id: string): Promise<StoredRecord | undefined> {
    return this.#reads.add(id).then((record) => record && this.vet(record));
  }

  /** Resolves to true once `write` is durable, or else to the record as it now stands, if there is one. */
  put(write: Insert | Update, reserveMemory?: ReserveMemory): Promise<true | StoredRecord | undefined> {
    return this.#write(write).then<true | StoredRecord | undefined>(
      (found) => found === true || this.#withResult(found, reserveMemory),
    );
  }

  /**
   * As `put`, but `write` applies only if `earlier` does, and otherwise resolves to undefined. The two share a commit if
   * the store can chain them and `earlier` has yet to leave. Else `write` waits for it.
   */
  async putAfter(earlier: PendingWrite, write: Insert | Update): Promise<true | StoredRecord | undefined> {
    const sentAt = this.#clock.now();
    const chained =
      this.#store.chainsWrites && this.#writes.addBehind(earlier.write, { ...write, follows: earlier.write });
    if ((await chained) !== true) return (await earlier.applied) ? this.put(write) : undefined;
    this.#safeguards.healer?.keep(write, sentAt);
    return true;
  }

  /** Removes a record, unless it has changed since `revision`. */
  async remove(record: RecordVersion, archive?: boolean): Promise<boolean> {
    return (await this.#write(removalOf(record, archive))) === true;
  }

  /** As `remove`, for a record of work that was done in a transaction. A failover may lose that, so the record then comes back. */
  async removeRevocably(record: RecordVersion): Promise<boolean> {
    return (await this.#write({ ...removalOf(record), isRevocable: true })) === true;
  }

  get canPostpone(): boolean {
    return this.#postponements !== undefined;
  }

  /** Puts off the next check of a due record. Of all who try, one gets true, or all do if the store cannot postpone. */
  async postpone({ id, token, revision }: StoredRecord, dueInMs: number): Promise<boolean> {
    return this.#postponements?.add({ id, token, revision, dueInMs }) ?? true;
  }

  async *list(query: Omit<StoreQuery, 'cursor' | 'limit'>): AsyncGenerator<StoredRecord> {
    let cursor: string | undefined;
    do {
      const request = { ...query, cursor, limit: PAGE_SIZE };
      const page = await this.#ask(SEARCH_TIMEOUT_MS, () => this.#store.list(request));
      yield* page.records;
      cursor = page.cursor;
      // An embedded store answers without yielding, and a long search must not stop the calls beside it.
      if (cursor !== undefined) await new Promise<void>((next) => this.#clock.soon(next));
    } while (cursor !== undefined);
  }

  sample(limit: number): Promise<StoreSample> {
    return this.#ask(SEARCH_TIMEOUT_MS, () => this.#store.sample(limit));
  }

  async expired(limit: number): Promise<ExpiredRecord[]> {
    const expired = await this.#ask(this.#timeoutMs, () => this.#store.expired(limit));
    // A store that gives no times is taken at its word.
    return expired.filter((record) => !('readAt' in record) || isDue(this.vet(record as StoredRecord)));
  }

  /** For a record that was read some other way: keeps it from expiring by a clock that has jumped. */
  vet(record: StoredRecord): StoredRecord {
    return this.#safeguards.expiry?.vet(record) ?? record;
  }

  #write(write: Write): Promise<true | StoredRecord | undefined> {
    const { gate, healer } = this.#safeguards;
    // It was never sent, so there is nothing to withdraw.
    if (gate.refusal) return Promise.reject(new StoreUnavailableError(gate.refusal));
    const sentAt = healer ? this.#clock.now() : 0;
    const keep = (): true => {
      healer?.keep(write, sentAt);
      return true;
    };
    return this.#writes
      .add(write)
      .then<true | StoredRecord | undefined>((result) =>
        result === true
          ? keep()
          : this.#afterRefusal(write, result).then((found) => (found === true ? keep() : found)),
      );
  }

  /** Resolves to true if the write has applied after all, or else to the record in its way, if there is one. */
  async #afterRefusal(write: Write, refusal: StoredRecord | false): Promise<true | StoredRecord | undefined> {
    const giveUpAt = this.#clock.now() + this.#timeoutMs;
    for (let result: WriteResult = refusal, tries = 1; result !== true; tries++) {
      const current: StoredRecord | undefined = result ? this.vet(result) : await this.peek(write.id);
      if (!current || !wasLocked(write, current)) return isOwnCopy(write, current) || current;
      if (this.#clock.now() >= giveUpAt) {
        const cause = new Error(
          `someone has held a lock on the record ${write.id} for over ${this.#timeoutMs} ms.`,
        );
        throw new StoreUnavailableError(cause);
      }
      await sleep(this.#clock, backoffMs(LOCK_POLLING, tries, this.#clock.random()));
      result = await this.#writes.add(write);
    }
    return true;
  }

  async #withResult(
    record: StoredRecord | undefined,
    reserveMemory?: ReserveMemory,
  ): Promise<StoredRecord | undefined> {
    if (!record?.omittedResultBytes) return record;
    reserveMemory?.(record.omittedResultBytes);
    const whole = await this.#largeReads.add({ id: record.id, bytes: record.omittedResultBytes });
    return whole && this.vet(whole);
  }

  async #ask<T>(timeoutMs: number, question: () => Promise<T>): Promise<T> {
    try {
      const answer = await within(this.#clock, timeoutMs, question());
      if (answer === TIMED_OUT) throw new Error(`it did not answer within ${timeoutMs} ms.`);
      return answer;
    } catch (cause) {
      throw new StoreUnavailableError(cause);
    }
  }
}

/** Record access inside a transaction. It is not batched, and throws the driver's errors. */
export function recordsWithin(transaction: Pick<Store, 'read' | 'write'>): RecordAccess {
  const applies = async (write: Write): Promise<boolean> => (await transaction.write([write]))[0] === true;
  const read: Records['read'] = async (id) => (await transaction.read([id]))[0];
  return {
    read,
    put: async (write) => (await applies(write)) || read(write.id),
    remove: (record, archive) => applies(removalOf(record, archive)),
  };
}

/** A write that is sent again after a lost reply is refused by its own first copy. */
function isOwnCopy(write: Write, current: StoredRecord | undefined): boolean {
  return write.type !== 'remove' && current?.token === write.token && current.revision >= write.revision;
}

/** Whether only a lock can have refused this write. The removal of a done record is left to the next sweep. */
function wasLocked(write: Write, current: StoredRecord): boolean {
  if (write.type === 'insert' || (write.type === 'remove' && current.state === 'done')) return false;
  return current.token === write.ifToken && current.revision < write.revision;
}

async function readEach(
  store: Store,
  ids: string[],
  maxResultBytes: number | undefined,
  instance: string | undefined,
): Promise<(StoredRecord | undefined)[]> {
  const records = await store.read([...new Set(ids)], maxResultBytes, instance);
  const found = new Map(records.map((record) => [record.id, record]));
  return ids.map((id) => found.get(id));
}

/**
 * A store takes each id once a call. A second insert of an id loses to the first without being sent; any other
 * repeat follows in another round.
 */
function writeInRounds(store: Store, writes: Write[], instance: string | undefined): Promise<WriteResult[]> {
  const send = (some: Write[]): Promise<WriteResult[]> =>
    store.write(some, MAX_BATCHED_RESULT_BYTES, instance);
  return writes.length === 1 ? send(writes) : sendDistinct(send, writes);
}

async function sendDistinct(
  send: (writes: Write[]) => Promise<WriteResult[]>,
  writes: Write[],
): Promise<WriteResult[]> {
  const firsts = new Map<string, Write>();
  const repeats: Write[] = [];
  for (const write of writes) {
    const first = firsts.get(write.id);
    if (!first) firsts.set(write.id, write);
    else if (first.type !== 'insert' || write.type !== 'insert') repeats.push(write);
  }
  if (firsts.size === writes.length) return send(writes);

  const sent = [...firsts.values()];
  const results = [...(await send(sent)), ...(repeats.length ? await sendDistinct(send, repeats) : [])];
  const resultOf = new Map([...sent, ...repeats].map((write, index) => [write, results[index]]));
  return writes.map((write) => resultOf.get(write) ?? false);
}
