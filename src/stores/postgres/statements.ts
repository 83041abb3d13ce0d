import { bufferOf } from '../../base/bytes.js';
import type {
  Insert,
  StoredRecord,
  StorePage,
  StoreQuery,
  Update,
  Write,
  WriteResult,
} from '../../ledger/store.js';
import type { SqlSession } from '../../ledger/store-transactions.js';
import { POSTGRES_NOW as NOW } from '../../sql/literals.js';
import type { Tables } from '../../sql/tables.js';
import { type PackedRecords, unpack } from '../relational/packed-records.js';
import { filtersOf, type PackedPage, pageOf, whereOf } from '../relational/pages.js';
import type { Watched } from '../relational/pooled-connection.js';
import { packing } from './migrations.js';
import { PreparedWrites } from './prepared.js';

export interface Written extends PackedRecords {
  /** A JSON array of the positions of the writes that applied. Of a lone write, whether it did. */
  applied: string | boolean;
}

type Arguments = [updates: string | null, removes: string | null, inserts: string | null, blobs: Buffer];

/** The SQL of one store, for any session. */
export class Statements {
  readonly prepared: PreparedWrites;
  readonly #tables: Tables;
  readonly #function: string;
  readonly #lone: Record<'insert' | 'update', string>;

  constructor(tables: Tables) {
    this.prepared = new PreparedWrites(tables);
    this.#tables = tables;
    this.#function = tables.object('write');
    this.#lone = { insert: tables.object('insert'), update: tables.object('update') };
  }

  /** On a connection of the store's that is in no transaction. */
  async write(connection: Watched, writes: readonly Write[]): Promise<WriteResult[]> {
    // An insert is better off in the function, which gives the record in its way in the same trip.
    if (isLone(writes) && writes[0].type === 'update') {
      await this.prepared.consider(connection.session);
      const applied = await this.prepared.execute(connection, writes[0]);
      if (applied !== undefined) return [applied];
    }
    return this.#writeMany(connection.session, writes);
  }

  async #writeMany(session: SqlSession, writes: readonly Write[]): Promise<WriteResult[]> {
    const sql = `SELECT * FROM ${this.#function}(?::text::json, ?::text::json, ?::text::json, ?, NULL)`;
    const [written] = await session.rows<Written>(sql, argumentsOf(writes));
    return resultsOf(writes, written as Written);
  }

  /** In a transaction. */
  async writeWithin(session: SqlSession, writes: readonly Write[]): Promise<WriteResult[]> {
    if (!isLone(writes)) return this.#writeMany(session, writes);
    return resultsOf(writes, (await session.rows<Written>(this.inlineWrite(writes)))[0] as Written);
  }

  /** As text alone, which can share a round trip with BEGIN or COMMIT. As plain words, base64 or hexadecimal, data cannot become SQL. */
  inlineWrite(writes: readonly Write[]): string {
    if (isLone(writes)) return `CALL ${this.#lone[writes[0].type]}(${literalsOf(writes[0])},NULL)`;
    const literals = argumentsOf(writes).map((value) => {
      if (value === null) return 'NULL';
      if (typeof value !== 'string') return `decode('${value.toString('base64')}', 'base64')`;
      return `convert_from(decode('${Buffer.from(value).toString('base64')}', 'base64'), 'UTF8')::json`;
    });
    return `SELECT * FROM ${this.#function}(${literals.join(', ')}, NULL)`;
  }

  async read(session: SqlSession, ids: readonly string[]): Promise<StoredRecord[]> {
    const sql = `SELECT heads, bytes FROM ${this.#function}(NULL, NULL, NULL, NULL, ?::text::uuid[])`;
    const [found] = await session.rows<PackedRecords>(sql, [`{${ids.join(',')}}`]);
    return unpack(found as PackedRecords);
  }

  async list(session: SqlSession, query: StoreQuery): Promise<StorePage> {
    const { archived, cursor, limit } = query;
    const [table, order] = archived
      ? [this.#tables.object('archive'), 'position']
      : [this.#tables.main, 'id'];
    const filters = filtersOf(query, (column, value) => [`${column} = ?`, value]);
    if (cursor !== undefined) filters.push([`${order} > ?`, cursor]);
    const where = whereOf(filters);
    const matching = `SELECT * FROM ${table} WHERE ${where.sql}`;
    // Without the fence, the planner may walk the whole primary key to get the few unsettled records in order.
    const fence = query.done === false ? 'OFFSET 0' : '';
    const [page] = await session.rows<PackedPage>(
      `SELECT ${packing(query.id ? 'r.result' : 'NULL::bytea')}, (array_agg(${order} ORDER BY ${order}))[${limit}]::text AS last
      FROM (SELECT * FROM (${matching} ${fence}) m ORDER BY ${order} LIMIT ${limit}) r`,
      where.values,
    );
    return pageOf(page as PackedPage);
  }

  async expired(session: SqlSession, limit: number): Promise<StoredRecord[]> {
    const [found] = await session.rows<PackedRecords>(
      `SELECT ${packing('NULL::bytea')} FROM (SELECT * FROM ${this.#tables.main}
      WHERE state = 'done' AND due_at <= ${NOW} ORDER BY due_at LIMIT ${limit}) r`,
    );
    return unpack(found as PackedRecords);
  }
}

export function resultsOf(writes: readonly Write[], written: Written): WriteResult[] {
  if (typeof written.applied === 'boolean') return [written.applied];
  const found = new Map(unpack(written).map((record) => [record.id, record]));
  const results: WriteResult[] = writes.map(({ id }) => found.get(id) ?? false);
  for (const position of JSON.parse(written.applied) as number[]) results[position] = true;
  return results;
}

export function isLone(writes: readonly Write[]): writes is [Insert | Update] {
  return writes.length === 1 && writes[0]?.type !== 'remove';
}

function literalsOf(write: Insert | Update): string {
  const { id, token, revision, state, dueInMs, notes, result } = write;
  const content = `'${id}','${token}',${revision},'${state}',${dueInMs},${bytea(notes)},${bytea(result)}`;
  if (write.type === 'update') return `${content},'${write.ifToken}'`;
  return `${content},${bytea(write.kind)},${bytea(write.scope)},${bytea(write.key)},${bytea(write.fingerprint)}`;
}

function bytea(value: string | Uint8Array | null): string {
  if (value === null) return 'NULL';
  if (typeof value === 'string') return /^[\w.-]*$/.test(value) ? `'${value}'` : bytea(Buffer.from(value));
  return `E'\\\\x${bufferOf(value).toString('hex')}'`;
}

function argumentsOf(writes: readonly Write[]): Arguments {
  const rows: Record<Write['type'], { id: string; [column: string]: unknown }[]> = {
    update: [],
    remove: [],
    insert: [],
  };
  const blobs: Uint8Array[] = [];
  let end = 1;
  for (const [n, write] of writes.entries()) {
    const { id, revision } = write;
    if (write.type === 'remove') {
      rows.remove.push({ n, id, if_token: write.ifToken, revision, archive: write.archive });
      continue;
    }
    const { token, state, dueInMs: due } = write;
    const at = end;
    const notes = write.notes.length;
    const result = write.result?.length;
    blobs.push(write.notes);
    if (write.result) blobs.push(write.result);
    end += notes + (result ?? 0);
    if (write.type === 'update') {
      rows.update.push({ n, id, if_token: write.ifToken, token, revision, state, due, at, notes, result });
    } else {
      const { kind, scope, key, fingerprint } = write;
      rows.insert.push({
        n,
        id,
        kind,
        scope,
        key,
        fingerprint,
        token,
        revision,
        state,
        due,
        at,
        notes,
        result,
      });
    }
  }
  rows.update.sort((a, b) => (a.id < b.id ? -1 : 1));
  const json = (list: unknown[]): string | null => (list.length > 0 ? JSON.stringify(list) : null);
  return [json(rows.update), json(rows.remove), json(rows.insert), Buffer.concat(blobs)];
}
