import { type Clock, TIMED_OUT, within } from '../base/clock.js';
import { Batcher, StoreUnavailableError } from './batcher.js';
import type {
  ExpiredRecord,
  Insert,
  Remove,
  Store,
  StoredRecord,
  StoreQuery,
  StoreSample,
  Update,
  Write,
  WriteResult,
} from './store.js';

const PAGE_SIZE = 200;
/** A search may have to read every record before it can answer. */
const SEARCH_TIMEOUT_MS = 300_000;

/** Reading and writing one record at a time. */
export type RecordAccess = Pick<Records, 'read' | 'put' | 'remove'>;

/** The engine's way to the store: one record at a time, batched underneath, and never a driver's error. */
export class Records {
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #timeoutMs: number;
  readonly #writes: Batcher<Write, WriteResult>;
  readonly #reads: Batcher<string, StoredRecord | undefined>;

  constructor(store: Store, clock: Clock, timeoutMs: number) {
    this.#store = store;
    this.#clock = clock;
    this.#timeoutMs = timeoutMs;
    this.#writes = new Batcher({
      clock,
      timeoutMs,
      overlap: store.overlaps,
      send: (writes) => (writes.length === 1 ? store.write(writes) : writeInRounds(store, writes)),
      // Renewals and results go first: new claims can wait, a lease cannot.
      isUrgent: (write) => write.type !== 'insert',
      bytesOf: (write) => (write.type === 'remove' ? 0 : write.notes.length + (write.result?.length ?? 0)),
    });
    this.#reads = new Batcher({
      clock,
      timeoutMs,
      send: async (ids) => {
        const records = await store.read([...new Set(ids)]);
        const found = new Map(records.map((record) => [record.id, record]));
        return ids.map((id) => found.get(id));
      },
    });
  }

  read(id: string): Promise<StoredRecord | undefined> {
    return this.#reads.add(id);
  }

  /** Resolves to true once `write` is durable, or else to the record as it now stands, if there is one. */
  put(write: Insert | Update): Promise<true | StoredRecord | undefined> {
    // A write that is sent again after a lost reply is refused by its own first copy.
    const judge = (current: StoredRecord | undefined): true | StoredRecord | undefined =>
      current?.token === write.token && current.revision >= write.revision ? true : current;
    return this.#writes
      .add(write)
      .then((result) => result === true || (result ? judge(result) : this.read(write.id).then(judge)));
  }

  /** Removes a record, unless it has changed since `revision`. */
  async remove(record: Omit<ExpiredRecord, 'notes'>, archive?: boolean): Promise<boolean> {
    return (await this.#writes.add(removalOf(record, archive))) === true;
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

  expired(limit: number): Promise<ExpiredRecord[]> {
    return this.#ask(this.#timeoutMs, () => this.#store.expired(limit));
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

/** The same within a transaction, whose errors are the driver's. */
export function recordsWithin(transaction: Pick<Store, 'read' | 'write'>): RecordAccess {
  const applies = async (write: Write): Promise<boolean> => (await transaction.write([write]))[0] === true;
  const read: Records['read'] = async (id) => (await transaction.read([id]))[0];
  return {
    read,
    put: async (write) => (await applies(write)) || read(write.id),
    remove: (record, archive) => applies(removalOf(record, archive)),
  };
}

function removalOf({ id, token, revision }: Omit<ExpiredRecord, 'notes'>, archive?: boolean): Remove {
  return { type: 'remove', id, ifToken: token, revision: revision + 1, archive };
}

/**
 * A store takes each id once a call. A second insert of an id loses to the first without being sent; any other
 * repeat follows in another round.
 */
async function writeInRounds(store: Store, writes: Write[]): Promise<WriteResult[]> {
  const firsts = new Map<string, Write>();
  const repeats: Write[] = [];
  for (const write of writes) {
    const first = firsts.get(write.id);
    if (!first) firsts.set(write.id, write);
    else if (first.type !== 'insert' || write.type !== 'insert') repeats.push(write);
  }
  if (firsts.size === writes.length) return store.write(writes);

  const sent = [...firsts.values()];
  const results = [
    ...(await store.write(sent)),
    ...(repeats.length ? await writeInRounds(store, repeats) : []),
  ];
  const resultOf = new Map([...sent, ...repeats].map((write, index) => [write, results[index]]));
  return writes.map((write) => resultOf.get(write) ?? false);
}
