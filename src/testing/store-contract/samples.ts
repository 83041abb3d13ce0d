import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import type { Insert, Remove, Store, StoredRecord, Update, Write } from '../../ledger/front.js';

export type Cases = Record<string, (store: Store, other: Store) => Promise<void>>;

export function insert(changes: Partial<Insert> = {}): Insert {
  return {
    type: 'insert',
    id: randomUUID(),
    kind: 'charge',
    scope: '',
    key: 'order-1',
    fingerprint: 'fingerprint',
    token: randomUUID(),
    revision: 1,
    state: 'running',
    notes: Buffer.from('{}'),
    result: null,
    dueInMs: 60_000,
    ...changes,
  };
}

/** The write that would come next after `previous`. */
export function update(previous: Insert | Update, changes: Partial<Update> = {}): Update {
  const { id, token, revision, state, notes, result, dueInMs } = previous;
  const same = { id, token, state, notes, result, dueInMs };
  return { type: 'update', ...same, ifToken: token, revision: revision + 1, ...changes };
}

export function remove({ id, token, revision }: Insert | Update, changes: Partial<Remove> = {}): Remove {
  return { type: 'remove', id, ifToken: token, revision: revision + 1, ...changes };
}

/** Which of the writes applied. */
export async function apply(store: Store, ...writes: Write[]): Promise<boolean[]> {
  return (await store.write(writes)).map((result) => result === true);
}

export async function readOne(store: Store, id: string): Promise<StoredRecord> {
  const [record, ...others] = await store.read([id]);
  assert.ok(record, 'the record is missing');
  assert.equal(others.length, 0);
  return record;
}

export function idsOf(records: { id: string }[]): string[] {
  return records.map((record) => record.id).sort();
}
