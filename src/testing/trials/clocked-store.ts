/**
 * Any store, on a clock that a test can move. A store keeps its own time, so the times of each write are noted here,
 * and replace the store's in every record that is read.
 */

import { Activity } from '../../base/activity.js';
import { chunksOf } from '../../base/chunks.js';
import { invalid } from '../../base/errors.js';
import type { Store, StoredRecord, StorePage, StoreQuery, Write, WriteResult } from '../../ledger/front.js';
import type { MovableClock } from './movable-clock.js';

const PAGE_SIZE = 1000;

/** The records as the store, or one of its transactions, has them. */
type RecordSource = Pick<Store, 'read' | 'write'>;

export class ClockedStore<Client> {
  readonly inner: Store<Client>;
  /** The calls that the store has yet to answer. */
  readonly calls = new Activity();
  readonly #clock: MovableClock;
  /** By id. `createdAt` is absent until an insert has applied. */
  readonly #inserted = new Map<string, { kind: string; createdAt?: number }>();
  /** By `versionOf`. */
  readonly #written = new Map<string, Pick<StoredRecord, 'updatedAt' | 'dueAt'>>();
  /** When the unfinished records are due. Outdated times are left in, since each only makes the clock stop once more. */
  #dueTimes: number[] = [];

  constructor(inner: Store<Client>, clock: MovableClock) {
    this.inner = inner;
    this.#clock = clock;
  }

  async open(): Promise<void> {
    await this.inner.open();
    if ((await this.inner.sample(1)).records.length === 0) return;
    await this.inner.close();
    throw invalid(
      'The store has records, which moving the clock could expire or resume. Give this test an empty store, such as one with a "table" of its own.',
    );
  }

  /** Removes what was written, so that the next test finds the store empty. */
  async close(): Promise<void> {
    try {
      await this.calls.idle();
      for (const ids of chunksOf([...this.#inserted.keys()], PAGE_SIZE)) {
        const records = await this.inner.read(ids, 0);
        const removals = records.map(
          ({ id, token, revision }): Write => ({
            type: 'remove',
            id,
            ifToken: token,
            revision: revision + 1,
          }),
        );
        if (removals.length > 0) await this.inner.write(removals);
      }
    } finally {
      await this.inner.close();
    }
  }

  /** Counts `call` as under way until it ends. */
  track<T>(call: Promise<T>): Promise<T> {
    return this.calls.during(() => call);
  }

  kindOf(write: Write): string | undefined {
    return write.type === 'insert' ? write.kind : this.#inserted.get(write.id)?.kind;
  }

  /** Forgets the due times that have come, once something has looked for their records. */
  forgetDueTimes(): void {
    const now = this.#clock.now();
    this.#dueTimes = this.#dueTimes.filter((dueAt) => dueAt > now);
  }

  /** The first time at which an unfinished record may be due. `Infinity` if there is none. */
  get nextDueAt(): number {
    return this.#dueTimes.reduce((a, b) => Math.min(a, b), Number.POSITIVE_INFINITY);
  }

  async read(source: RecordSource, ids: readonly string[], maxResultBytes?: number): Promise<StoredRecord[]> {
    return (await this.track(source.read(ids, maxResultBytes))).map(this.#withOurTimes);
  }

  async write(
    source: RecordSource,
    writes: readonly Write[],
    maxResultBytes?: number,
  ): Promise<WriteResult[]> {
    const createdAt = this.note(writes);
    const results = await this.track(source.write(writes, maxResultBytes));
    for (const [at, write] of writes.entries()) {
      if (write.type === 'insert' && results[at] === true)
        this.#inserted.set(write.id, { kind: write.kind, createdAt });
    }
    return results.map((result) => (typeof result === 'object' ? this.#withOurTimes(result) : result));
  }

  /** Notes the times of writes that are about to be sent, and returns the time now. */
  note(writes: readonly Write[]): number {
    const now = this.#clock.now();
    for (const write of writes) {
      if (write.type === 'remove') continue;
      if (write.type === 'insert' && !this.#inserted.has(write.id))
        this.#inserted.set(write.id, { kind: write.kind });
      const dueAt = write.dueInMs === null ? null : now + write.dueInMs;
      this.#written.set(versionOf(write), { updatedAt: now, dueAt });
      if (write.state !== 'done' && dueAt !== null) this.#dueTimes.push(dueAt);
    }
    return now;
  }

  /** The store would judge `due` by its own time. Without it, the ledger filters the records itself. */
  async list({ due: _due, dueWithinMs: _within, kinds: _kinds, ...query }: StoreQuery): Promise<StorePage> {
    const page = await this.track(this.inner.list(query));
    return { ...page, records: page.records.map(this.#withOurTimes) };
  }

  async sample(limit: number): ReturnType<Store['sample']> {
    const sample = await this.track(this.inner.sample(limit));
    return { ...sample, records: sample.records.map(this.#withOurTimes) };
  }

  async expired(limit: number): Promise<StoredRecord[]> {
    const expired: StoredRecord[] = [];
    let cursor: string | undefined;
    do {
      const page = await this.list({ done: true, limit: PAGE_SIZE, cursor });
      expired.push(...page.records.filter(({ dueAt, readAt }) => dueAt !== null && dueAt <= readAt));
      cursor = page.cursor;
    } while (cursor !== undefined && expired.length < limit);
    return expired.slice(0, limit);
  }

  readonly #withOurTimes = (record: StoredRecord): StoredRecord => {
    const { updatedAt, dueAt } = this.#written.get(versionOf(record)) ?? record;
    const createdAt = this.#inserted.get(record.id)?.createdAt ?? updatedAt;
    return { ...record, createdAt, updatedAt, dueAt, readAt: this.#clock.now() };
  };
}

function versionOf({ id, token, revision }: Pick<StoredRecord, 'id' | 'token' | 'revision'>): string {
  return `${id} ${token} ${revision}`;
}
