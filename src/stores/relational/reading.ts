/** What the SQL stores share of reading records. */
import { uuidFromHex } from '../../base/bytes.js';
import type { State, Store, StoredRecord, StoreQuery, Write, WriteResult } from '../../ledger/front.js';
import type { Fragment } from '../../sql/dialects/rules.js';

/**
 * Records as SQL hands them over: the short columns as JSON, and the bytes apart. Drivers spend more on each value
 * than a database spends on finding its row, and each ORM and pool has its own idea of a 64-bit integer.
 */
export interface PackedRecords {
  /** A JSON array of `Head`. */
  heads: string | null;
  /** The notes and the result of each, end to end. As hexadecimal text where a client might convert bytes. */
  bytes: Uint8Array | string | null;
}

type Head = [
  hexId: string,
  kind: string,
  scope: string,
  key: string,
  fingerprint: string,
  token: string,
  revision: number,
  state: State,
  createdAt: number,
  updatedAt: number,
  dueAt: number | null,
  readAt: number,
  notesLength: number,
  resultLength: number | null,
];

/** The column of a result as it goes into `bytes`: null if it is over `maxResultBytes`. Its length is known without reading it. */
export function resultWithin(column: string, maxResultBytes: number | undefined): string {
  return maxResultBytes === undefined
    ? column
    : `CASE WHEN length(${column}) <= ${maxResultBytes} THEN ${column} END`;
}

/** `maxResultBytes` is the limit with which they were packed. */
export function unpack(
  { heads, bytes: given }: PackedRecords,
  maxResultBytes = Number.POSITIVE_INFINITY,
): StoredRecord[] {
  if (heads === null || heads === '[]') return [];
  const bytes = typeof given === 'string' ? Buffer.from(given, 'hex') : given;
  let at = bytes?.byteOffset ?? 0;
  const take = (length: number): Buffer => {
    at += length;
    return bytes ? Buffer.from(bytes.buffer, at - length, length) : Buffer.alloc(0);
  };
  return (JSON.parse(heads) as Head[]).map((head) => {
    const isOmitted = head[13] !== null && head[13] > maxResultBytes;
    const record: StoredRecord = {
      id: uuidFromHex(head[0]),
      kind: head[1],
      scope: head[2],
      key: head[3],
      fingerprint: head[4],
      token: head[5],
      revision: head[6],
      state: head[7],
      createdAt: head[8],
      updatedAt: head[9],
      dueAt: head[10],
      readAt: head[11],
      notes: take(head[12]),
      result: head[13] === null || isOmitted ? null : take(head[13]),
    };
    if (isOmitted) record.omittedResultBytes = head[13] as number;
    return record;
  });
}

/** A condition, and the values of its placeholders. */
export type Filter = [sql: string, ...values: unknown[]];

export type Equals = (column: 'id' | 'kind' | 'scope' | 'key', value: string) => Filter;

export function filtersOf(query: StoreQuery, equals: Equals): Filter[] {
  const filters: Filter[] = [];
  for (const column of ['id', 'kind', 'scope', 'key'] as const) {
    const value = query[column];
    if (value !== undefined) filters.push(equals(column, value));
  }
  if (query.kinds) {
    const kinds = query.kinds.map((kind) => equals('kind', kind));
    const { sql, values } = whereOf(kinds, 'OR');
    filters.push([`(${sql})`, ...values]);
  }
  if (query.done !== undefined) filters.push([query.done ? `state = 'done'` : `state <> 'done'`]);
  return filters;
}

export function whereOf(filters: Filter[], operator: 'AND' | 'OR' = 'AND'): Fragment {
  return {
    sql: filters.map(([sql]) => sql).join(` ${operator} `) || 'true',
    values: filters.flatMap(([, ...values]) => values),
  };
}

/**
 * Answers each insert whose id is taken with a read, which takes no lock. The insert still decides for the rest.
 */
export async function readingFirst(
  writes: readonly Write[],
  read: Store['read'],
  write: Store['write'],
): Promise<WriteResult[]> {
  const ids = writes.filter(({ type }) => type === 'insert').map(({ id }) => id);
  const found = ids.length > 0 ? await read(ids) : [];
  if (found.length === 0) return write(writes);

  const taken = new Map(found.map((record) => [record.id, record]));
  const rest = writes.filter(({ id }) => !taken.has(id));
  const results = rest.length > 0 ? await write(rest) : [];
  let next = 0;
  return writes.map(({ id }) => taken.get(id) ?? (results[next++] as WriteResult));
}
