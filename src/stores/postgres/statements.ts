import { bufferOf } from '../../base/bytes.js';
import { quote } from '../../base/value-codec.js';
import {
  type Insert,
  listByIds,
  type Postponement,
  ServerChangedError,
  type SqlSession,
  type StoredRecord,
  type StorePage,
  type StoreQuery,
  type Update,
  type Write,
  type WriteResult,
} from '../../ledger/front.js';
import { POSTGRES_NOW as NOW } from '../../sql/dialects/postgres.js';
import type { Tables } from '../../sql/tables.js';
import {
  type Equals,
  filtersOf,
  readingFirst,
  resultWithin,
  unpack,
  whereOf,
} from '../relational/reading.js';
import { isUnsettledQuery, selectUnsettled, UNKNOWN_SINCE } from '../relational/unsettled.js';
import { INSTANCE } from './server.js';
import { literal, type PostgresDefaults } from './session.js';

/** For a batch that commits by itself. It is long enough for another batch's commit, and all its other keys wait as long. */
const SHORT_WAIT = `set_config('lock_timeout', '20ms', true)`;

/** `PackedRecords` as hexadecimal text, which no type parser, `bytea_output` or `client_encoding` changes. */
interface HexRecords {
  heads: string | null;
  bytes: string | null;
}

export interface WriteReply extends HexRecords {
  /** A JSON array of the positions of the writes that applied. From a procedure, whether its one write did. */
  applied: string | boolean;
}

/** Takes a query as text alone, with its data in it. */
export interface TextSession {
  rows<Row>(sql: string): Promise<Row[]>;
}

type Arguments = [updates: Buffer | null, removes: Buffer | null, inserts: Buffer | null, blobs: Buffer];

/** The SQL of one store, for any session. */
export class PostgresStatements {
  readonly #tables: Tables;
  readonly #settingPath: string;
  readonly #routines: Record<'write' | 'insert' | 'update', string>;

  constructor(tables: Tables, { settingPath }: PostgresDefaults) {
    this.#tables = tables;
    this.#settingPath = settingPath;
    this.#routines = {
      write: tables.object('write'),
      insert: tables.object('insert'),
      update: tables.object('update'),
    };
  }

  /**
   * The function gives the records in the way of inserts whole. So it is not called if several of them might have large
   * results, which the server would have to hold all at once. A single large one is dropped on the server.
   */
  async write(
    session: SqlSession | TextSession,
    writes: readonly Write[],
    maxResultBytes?: number,
    instance?: string,
  ): Promise<WriteResult[]> {
    const inserts = writes.filter(({ type }) => type === 'insert');
    // An insert that follows a result claims a step that is not yet named, so a result is hardly ever in its way.
    const ids = inserts.filter(({ follows }) => !follows).map(({ id }) => id);
    const values = argumentsOf(writes);
    const isAlone = 'client' in session;
    const given = isAlone ? values.map(() => '?') : values.map(base64);
    const wanted =
      isAlone && inserts.length < writes.length ? `CASE WHEN ${SHORT_WAIT} IS NULL THEN '{}' END` : 'NULL';
    const mayBeLarge = ids.length > 1 && maxResultBytes !== undefined;
    let sql = `${this.#calling(given, wanted, ids.length === 1 ? maxResultBytes : undefined)} WHERE ${isOn(instance)}${chainsHold(writes)}`;
    if (mayBeLarge)
      sql += ` AND NOT EXISTS (SELECT FROM ${this.#tables.main} WHERE ${idIn(ids)} AND length(result) > ${maxResultBytes})`;
    const [written] = await session.rows<WriteReply>(sql, values);
    if (written) return resultsOf(writes, written);
    if (!mayBeLarge) throw new ServerChangedError();
    return readingFirst(
      writes,
      (some) => this.read(session, some, maxResultBytes, instance),
      (rest) => this.write(session, rest, maxResultBytes, instance),
    );
  }

  /** Those of `ids` whose records nobody has locked. It waits only for a lock on the whole table. */
  async unlocked(session: SqlSession, ids: readonly string[]): Promise<Set<string>> {
    const rows = await session.rows<{ id: string }>(
      `SELECT id::text FROM ${this.#tables.main} WHERE ${idIn(ids)} FOR NO KEY UPDATE SKIP LOCKED`,
    );
    return new Set(rows.map(({ id }) => id));
  }

  /**
   * Writes as text alone, which can share a round trip with BEGIN or COMMIT. In base64 or hexadecimal, data cannot become SQL.
   * With `setsPath`, it sets our search path for the rest of the transaction.
   */
  inlineWrite(writes: readonly Write[], setsPath: boolean): string {
    const [first] = writes;
    if (writes.length === 1 && first && first.type !== 'remove')
      return `CALL ${this.#routines[first.type]}(${literalsOf(first)},${setsPath ? `${this.#settingPath} IS NULL` : 'NULL'})`;
    return this.#calling(argumentsOf(writes).map(base64));
  }

  async read(
    session: TextSession,
    ids: readonly string[],
    maxResultBytes?: number,
    instance?: string,
  ): Promise<StoredRecord[]> {
    // The function keeps its plan, which makes a lone read quicker. It cannot leave a result out and give the rest.
    if (ids.length === 1) {
      const [lone] = await session.rows<HexRecords>(
        `${this.#calling(['NULL', 'NULL', 'NULL', 'NULL'], arrayOf(ids), maxResultBytes)} WHERE ${isOn(instance)}`,
      );
      if (lone && (lone.bytes !== null || lone.heads === null)) return recordsOf(lone);
    }
    const [found] = await session.rows<HexRecords>(
      `SELECT ${packing('r.result', maxResultBytes)} FROM ${this.#tables.main} r WHERE ${idIn(ids)} HAVING ${isOn(instance)}`,
    );
    if (!found) throw new ServerChangedError();
    return recordsOf(found, maxResultBytes);
  }

  async list(session: SqlSession, query: StoreQuery): Promise<StorePage> {
    if (isUnsettledQuery(query)) return this.#listUnsettled(session, query);
    const { archived, cursor, limit } = query;
    const [table, order] = archived
      ? [this.#tables.object('archive'), 'position']
      : [this.#tables.main, 'id'];
    const filters = filtersOf(query, equals);
    if (cursor !== undefined) filters.push([`${order} > ?`, cursor]);
    const where = whereOf(filters);
    const [page] = await session.rows<HexRecords & { last: string | null }>(
      `SELECT ${packing(query.id ? 'r.result' : 'NULL::bytea')}, (array_agg(${order} ORDER BY ${order}))[${limit}]::text AS last
      FROM (SELECT * FROM ${table} WHERE ${where.sql} ORDER BY ${order} LIMIT ${limit}) r`,
      where.values,
    );
    return { records: recordsOf(page as HexRecords), cursor: page?.last ?? undefined };
  }

  #listUnsettled(session: SqlSession, query: StoreQuery): Promise<StorePage> {
    const findIds = async (): Promise<string> => {
      const { sql } = selectUnsettled(this.#tables.main, query, [NOW], equals);
      const [found] = await session.rows<{ ids: string | null }>(
        `SELECT encode(string_agg(uuid_send(id), ''), 'hex') AS ids FROM (${sql}) m`,
      );
      return found?.ids ?? '';
    };
    return listByIds(query, (ids, maxResultBytes) => this.read(session, ids, maxResultBytes), findIds);
  }

  /** It skips a locked record, so it neither deadlocks with a batch of writes nor waits for a user's transaction. */
  async postpone(
    session: SqlSession,
    postponements: readonly Postponement[],
    instance?: string,
  ): Promise<boolean[]> {
    const { main } = this.#tables;
    const among = idIn(postponements.map(({ id }) => id));
    const wanted = postponements.map(
      ({ id, token, revision, dueInMs }) =>
        `(${literal(id)}::uuid, ${literal(token)}::uuid, ${revision}, ${dueInMs})`,
    );
    const changed = await session.rows<{ id: string }>(
      `WITH chosen AS (
        SELECT id AS chosen_id, due FROM ${main} r JOIN (VALUES ${wanted.join()}) w(id, token, revision, due) USING (id, token, revision)
        WHERE ${isOn(instance)} AND ${among} AND state <> 'done' AND coalesce(due_at, 0) <= ${NOW} FOR UPDATE OF r SKIP LOCKED)
      UPDATE ${main} SET updated_at = ${UNKNOWN_SINCE}, state = 'unknown', due_at = ${NOW} + due
      FROM chosen WHERE id = chosen_id AND ${among} RETURNING id::text`,
    );
    const ids = new Set(changed.map(({ id }) => id));
    return postponements.map(({ id }) => ids.has(id));
  }

  async expired(session: SqlSession, limit: number): Promise<StoredRecord[]> {
    const [found] = await session.rows<HexRecords>(
      `SELECT ${packing('NULL::bytea')} FROM (SELECT * FROM ${this.#tables.main}
      WHERE state = 'done' AND due_at <= ${NOW} ORDER BY due_at LIMIT ${limit}) r`,
    );
    return recordsOf(found as HexRecords);
  }

  /** A call of the function, which sets the search path on the way. `bytes` is null if it would be over `maxBytes`. */
  #calling([updates, removes, inserts, blobs]: string[], wanted = 'NULL', maxBytes?: number): string {
    const lists = [updates, removes, inserts].map((json) =>
      json === 'NULL' ? json : `convert_from(${json}, 'UTF8')::json`,
    );
    return `SELECT applied, ${asHex('heads', resultWithin('bytes', maxBytes))}
      FROM ${this.#routines.write}(${lists.join()}, ${blobs}, CASE WHEN ${this.#settingPath} IS NOT NULL THEN ${wanted}::uuid[] END)`;
  }
}

const equals: Equals = (column, value) => [`${column} = ${literal(value)}`];

/** Each statement asks, since PgBouncer keeps our connection open while the server behind it changes. */
function isOn(instance: string | undefined): string {
  return instance === undefined ? 'true' : `${INSTANCE} = ${Number(instance)}`;
}

/** If a write that others follow has not applied, this divides by zero, which rolls the whole statement back. */
function chainsHold(writes: readonly Write[]): string {
  const followed = new Set<number>();
  for (const { follows } of writes) if (follows) followed.add(writes.indexOf(follows));
  if (followed.size === 0) return '';
  return ` AND 1 / (translate(applied, '[]', '{}')::int[] @> '{${[...followed].join()}}')::int = 1`;
}

export function resultsOf(writes: readonly Write[], written: WriteReply): WriteResult[] {
  if (typeof written.applied === 'boolean') return [written.applied];
  const found = new Map(
    (written.bytes === null ? [] : recordsOf(written)).map((record) => [record.id, record]),
  );
  const results: WriteResult[] = writes.map(({ id }) => found.get(id) ?? false);
  for (const position of JSON.parse(written.applied) as number[]) results[position] = true;
  return results;
}

/** The columns of `HexRecords`, from rows named `r`. `result` is the column, or a null to leave it out. */
function packing(result: 'r.result' | 'NULL::bytea', maxResultBytes?: number): string {
  return asHex(
    `json_agg(json_build_array(encode(uuid_send(r.id), 'hex'), r.kind, r.scope, r.key, r.fingerprint, r.token,
      r.revision, r.state, r.created_at, r.updated_at, r.due_at, ${NOW}, length(r.notes), length(${result})))::text`,
    `string_agg(r.notes || coalesce(${resultWithin(result, maxResultBytes)}, ''), '')`,
  );
}

function asHex(heads: string, bytes: string): string {
  return `encode(convert_to(${heads}, 'UTF8'), 'hex') AS heads, encode(${bytes}, 'hex') AS bytes`;
}

function recordsOf({ heads, bytes }: HexRecords, maxResultBytes?: number): StoredRecord[] {
  return unpack({ heads: heads && Buffer.from(heads, 'hex').toString(), bytes }, maxResultBytes);
}

function base64(value: Buffer | null): string {
  return value ? `decode('${value.toString('base64')}', 'base64')` : 'NULL';
}

function arrayOf(ids: readonly string[]): string {
  return literal(`{${ids.join()}}`);
}

/** The subquery keeps the planner from weighing each id. */
function idIn(ids: readonly string[]): string {
  return `id = ANY ((SELECT ${arrayOf(ids)}::uuid[])::uuid[])`;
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

/** It writes the JSON itself, in half the time of `JSON.stringify`. */
function argumentsOf(writes: readonly Write[]): Arguments {
  const rows: Record<Write['type'], { id: string; json: string }[]> = { update: [], remove: [], insert: [] };
  const blobs: Uint8Array[] = [];
  let at = 1;
  for (const [n, write] of writes.entries()) {
    let json = `{"n":${n},"id":"${write.id}","revision":${write.revision}`;
    if (write.type === 'insert') {
      const { kind, scope, key, fingerprint } = write;
      json += `,"kind":${quote(kind)},"scope":${quote(scope)},"key":${quote(key)},"fingerprint":${quote(fingerprint)}`;
    } else {
      json += `,"if_token":"${write.ifToken}"`;
    }
    if (write.type === 'remove') {
      json += `,"archive":${write.archive === true}}`;
    } else {
      const { token, state, dueInMs, notes, result } = write;
      json += `,"token":"${token}","state":"${state}","due":${dueInMs},"at":${at},"notes":${notes.length}`;
      json += result ? `,"result":${result.length}}` : '}';
      blobs.push(notes);
      if (result) blobs.push(result);
      at += notes.length + (result?.length ?? 0);
    }
    rows[write.type].push({ id: write.id, json });
  }
  rows.update.sort((a, b) => (a.id < b.id ? -1 : 1));
  const list = (some: { json: string }[]): Buffer | null =>
    some.length > 0 ? Buffer.from(`[${some.map(({ json }) => json).join()}]`) : null;
  return [list(rows.update), list(rows.remove), list(rows.insert), Buffer.concat(blobs)];
}
