import {
  type Insert,
  listByIds,
  type SqlSession,
  type Store,
  type StoredRecord,
  type StorePage,
  type StoreQuery,
  type Update,
} from '../../ledger/front.js';
import { mysqlBytes as bytes, MYSQL_NOW as NOW } from '../../sql/dialects/mysql.js';
import type { Tables } from '../../sql/tables.js';
import { type Equals, type Filter, filtersOf, whereOf } from '../relational/reading.js';
import { isUnsettledQuery, selectUnsettled } from '../relational/unsettled.js';
import { type PackedRow, packing, text, unpack, uuid } from './encoding.js';

type Lock = '' | 'LOCK IN SHARE MODE' | 'FOR UPDATE' | 'FOR UPDATE NOWAIT' | 'FOR UPDATE SKIP LOCKED';

/** What an update does about a record that someone has locked. Only MariaDB can `fail` at once. */
export type IfLocked = 'wait' | 'fail' | 'skip';

/** The SQL of one store, on one session. */
export class MysqlStatements {
  readonly session: SqlSession;
  readonly #tables: Tables;
  readonly #maxResultBytes: number | undefined;
  /** On a small table the planner would rather scan, and so lock every row. */
  readonly #byId: string;

  constructor(session: SqlSession, tables: Tables, maxResultBytes?: number) {
    this.session = session;
    this.#tables = tables;
    this.#maxResultBytes = maxResultBytes;
    this.#byId = `${tables.main} FORCE INDEX (PRIMARY)`;
  }

  async read(ids: readonly string[], lock: Lock = ''): Promise<StoredRecord[]> {
    if (ids.length === 0) return [];
    // The LIMIT overrides the session's `sql_select_limit`.
    const sql = `SELECT ${packing('result', this.#maxResultBytes)} FROM ${this.#byId} WHERE ${idIn(ids)} LIMIT ${ids.length} ${lock}`;
    return (await this.session.rows<PackedRow>(sql)).map(unpack);
  }

  /**
   * All or none. In order of id, so that two batches cannot deadlock. If `condition` is false the id is null, which
   * every SQL mode refuses in a lone row.
   */
  async insert(inserts: readonly Insert[], condition?: string): Promise<void> {
    const id = condition ? (value: string): string => `IF(${condition},${uuid(value)},NULL)` : uuid;
    const [kind, scope, token, notes] = [repeating(text), repeating(text), repeating(uuid), repeating(bytes)];
    const rows = inserts
      .toSorted((a, b) => (a.id < b.id ? -1 : 1))
      .map(
        (row) =>
          `(${id(row.id)},${token(row.token)},${row.revision},'${row.state}',DEFAULT,created_at,created_at+${row.dueInMs},` +
          `${kind(row.kind)},${scope(row.scope)},${text(row.key)},${text(row.fingerprint)},${notes(row.notes)},${bytes(row.result)})`,
      );
    await this.session.run(`INSERT INTO ${this.#tables.main} VALUES ${rows.join(',')}`);
  }

  /** Resolves to how many applied. */
  update(updates: readonly Update[], ifLocked: IfLocked): Promise<number> {
    const ids = updates.map(({ id }) => uuid(id)).join(',');
    const each = <Name extends keyof Update>(
      name: Name,
      literal: (value: Update[Name]) => string,
    ): string => {
      const first = (updates[0] as Update)[name];
      return updates.every((update) => update[name] === first)
        ? literal(first)
        : `ELT(FIELD(id,${ids}),${updates.map((update) => literal(update[name])).join(',')})`;
    };
    const integer = (name: 'revision' | 'dueInMs'): string => `CAST(${each(name, String)} AS SIGNED)`;
    const token = updates.some(({ token, ifToken }) => token !== ifToken)
      ? `token = ${each('token', uuid)},`
      : '';
    // The LIMIT keeps the subquery apart, and so its lock clause in force.
    const unlocked = `(SELECT id AS unlocked FROM ${this.#byId} WHERE id IN (${ids}) LIMIT ${updates.length} FOR UPDATE SKIP LOCKED) u`;
    const skipsLocked = ifLocked === 'skip';
    const waiting = ifLocked === 'fail' ? 'SET STATEMENT innodb_lock_wait_timeout = 0 FOR ' : '';
    const rows = skipsLocked ? `${unlocked} STRAIGHT_JOIN ${this.#byId} ON id = unlocked` : this.#byId;
    const sql = `${waiting}UPDATE ${rows} SET ${token} revision = ${integer('revision')},
      state = ${each('state', (state) => `'${state}'`)}, updated_at = ${NOW}, due_at = ${NOW} + ${integer('dueInMs')},
      notes = ${each('notes', repeating(bytes))}, result = ${each('result', bytes)}
      WHERE ${skipsLocked ? '' : `id IN (${ids}) AND`} token = ${each('ifToken', uuid)} AND revision < ${integer('revision')}`;
    return this.session.run(sql);
  }

  /** For records that this transaction has locked. */
  async remove(ids: readonly string[], archived: readonly string[]): Promise<void> {
    const { main, object } = this.#tables;
    if (archived.length > 0) {
      await this.session.run(
        `INSERT INTO ${object('archive')} SELECT *, NULL FROM ${this.#byId} WHERE ${idIn(archived)}`,
      );
    }
    // Only this form of DELETE takes an index hint.
    if (ids.length > 0) await this.session.run(`DELETE ${main} FROM ${this.#byId} WHERE ${idIn(ids)}`);
  }

  /** Stores what `postponed` made of records that this transaction has locked. */
  async postpone(records: readonly StoredRecord[]): Promise<void> {
    if (records.length === 0) return;
    const each = (name: 'updatedAt' | 'dueAt'): string =>
      `CASE id ${records.map((record) => `WHEN ${uuid(record.id)} THEN ${record[name]}`).join(' ')} END`;
    await this.session.run(`UPDATE ${this.#byId} SET state = 'unknown', updated_at = ${each('updatedAt')},
      due_at = ${each('dueAt')} WHERE ${idIn(records.map(({ id }) => id))}`);
  }

  async list(query: StoreQuery): Promise<StorePage> {
    if (isUnsettledQuery(query)) return this.#listUnsettled(query);
    const { archived, cursor, limit } = query;
    const filters = filtersOf(query, equals);
    const after = (from: string): Filter => [archived ? `position > ${Number(from)}` : `id > x'${from}'`];
    const where = whereOf(cursor === undefined ? filters : [...filters, after(cursor)]);
    const [table, order, position] = archived
      ? [this.#tables.object('archive'), 'position', `CONCAT(position, '')`]
      : [this.#byId, 'id', 'HEX(id)'];
    const rows = await this.session.rows<PackedRow & { place: string }>(
      `SELECT ${packing(query.id ? 'result' : 'NULL')}, ${position} AS place
      FROM ${table} WHERE ${where.sql} ORDER BY ${order} LIMIT ${limit}`,
    );
    return { records: rows.map(unpack), cursor: rows[limit - 1]?.place };
  }

  #listUnsettled(query: StoreQuery): Promise<StorePage> {
    const findIds = async (): Promise<string> => {
      const { sql } = selectUnsettled(`${this.#tables.main} FORCE INDEX (due)`, query, [NOW], equals);
      // MariaDB drops the order of a derived table, and GROUP_CONCAT would cut the list short.
      const rows = await this.session.rows<{ id: string }>(
        `SELECT HEX(id) AS id FROM (${sql}) m ORDER BY since DESC LIMIT ${Number.MAX_SAFE_INTEGER}`,
      );
      return rows.map(({ id }) => id).join('');
    };
    const read: Store['read'] = (ids, maxResultBytes) =>
      new MysqlStatements(this.session, this.#tables, maxResultBytes).read(ids);
    return listByIds(query, read, findIds);
  }

  async expired(limit: number): Promise<StoredRecord[]> {
    const rows =
      await this.session.rows<PackedRow>(`SELECT ${packing('NULL')} FROM ${this.#tables.main} FORCE INDEX (due)
      WHERE state = 'done' AND due_at <= ${NOW} ORDER BY due_at LIMIT ${limit}`);
    return rows.map(unpack);
  }
}

const equals: Equals = (column, value) => [`\`${column}\` = ${column === 'id' ? uuid(value) : text(value)}`];

function idIn(ids: readonly string[]): string {
  return `id IN (${ids.map(uuid).join(',')})`;
}

/** The rows of a batch mostly share their kind, scope and notes. */
function repeating<T>(literal: (value: T) => string): (value: T) => string {
  let last: [value: T, sql: string] | undefined;
  return (value) => (last = last && last[0] === value ? last : [value, literal(value)])[1];
}
