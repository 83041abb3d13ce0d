/** Logic that several stores need. */
import { uuidFromHex } from '../../base/bytes.js';
import { RetrysafeError } from '../../base/errors.js';
import { isUnattended, unknownSince } from '../record/states.js';
import type {
  Postponement,
  Store,
  StoredRecord,
  StorePage,
  StoreQuery,
  StoreSample,
  Write,
  WriteResult,
} from './store.js';

/** For stores with no query language. */
export function matchesQuery(
  record: StoredRecord,
  { done, due, dueWithinMs, kinds, kind = record.kind, scope = record.scope, key = record.key }: StoreQuery,
): boolean {
  if (done !== undefined && done !== (record.state === 'done')) return false;
  if ((due && !isUnattended(record, dueWithinMs)) || kinds?.includes(record.kind) === false) return false;
  return kind === record.kind && scope === record.scope && key === record.key;
}

/**
 * A page of a listing that searches only once. `findIds` gives the ids of all matches end to end, in hexadecimal, and
 * the cursor carries those that are still to be read.
 */
export async function listByIds(
  query: StoreQuery,
  read: Store['read'],
  findIds: () => Promise<string>,
): Promise<StorePage> {
  const pending = query.cursor ?? (await findIds());
  const end = 32 * query.limit;
  const ids = (pending.slice(0, end).toLowerCase().match(/.{32}/g) ?? []).map((hex) => uuidFromHex(hex));
  const found = new Map((ids.length > 0 ? await read(ids, 0) : []).map((record) => [record.id, record]));
  const records = ids
    .flatMap((id) => found.get(id) ?? [])
    // A record may have changed since its id was found.
    .filter((record) => matchesQuery(record, query))
    .map(({ omittedResultBytes: _omitted, ...record }) => ({ ...record, result: null }));
  return { records, cursor: pending.slice(end) || undefined };
}

/** The record as `postponement` leaves it, if that applies. */
export function postponed(
  record: StoredRecord | undefined,
  { token, revision, dueInMs }: Postponement,
): StoredRecord | undefined {
  if (record?.token !== token || record.revision !== revision || !isUnattended(record)) return undefined;
  return { ...record, state: 'unknown', updatedAt: unknownSince(record), dueAt: record.readAt + dueInMs };
}

/** Ids are hashes, so the lowest are a fair sample, and how far they reach tells how many there are. */
export function sampleOfLowestIds(records: StoredRecord[], limit: number): StoreSample {
  if (records.length < limit) return { records, total: records.length };
  const highest = records.reduce((id, record) => (record.id > id ? record.id : id), '');
  const share = (Number.parseInt(highest.replace('-', '').slice(0, 12), 16) + 1) / 16 ** 12;
  return { records, total: Math.round(records.length / share) };
}

/** Refuses a store that a later release has migrated: this one could misread its records, and run them again. */
export function assertKnownVersion(name: string, version: number, newest: number): void {
  if (version <= newest) return;
  throw new RetrysafeError(
    'STORE_INCOMPATIBLE',
    `${name} was written by a newer retrysafe: its format is version ${version}, and this release knows up to ${newest}. Upgrade retrysafe.`,
  );
}

/** A call was meant for another server than the one that it reached, which did not act on it. */
export class ServerChangedError extends RetrysafeError {
  constructor() {
    super('STORE_UNAVAILABLE', 'its server has changed.');
  }
}

/**
 * The one rule on durability. A server is refused if a crash of its process can lose an acknowledged write, or a power
 * cut more than about a second of them. `fault` says how, and what to set.
 */
export function dataLossError(server: string, fault: string): RetrysafeError {
  return new RetrysafeError(
    'STORE_INCOMPATIBLE',
    `This ${server} ${fault}. To accept that operations may run twice, set allowDataLoss (--allow-data-loss).`,
  );
}

/** For a store that applies the writes of a call one by one. It refuses those whose `follows` has not applied. */
export function applyInOrder<Result extends WriteResult>(
  writes: readonly Write[],
  apply: (write: Write) => Result,
): (Result | false)[] {
  const results: (Result | false)[] = [];
  for (const write of writes) {
    const isAllowed = !write.follows || results[writes.indexOf(write.follows)] === true;
    results.push(isAllowed && apply(write));
  }
  return results;
}
