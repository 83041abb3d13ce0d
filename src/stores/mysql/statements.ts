import type { Insert, StoredRecord, StorePage, StoreQuery, Update } from '../../ledger/store.js';
import type { SqlSession } from '../../ledger/store-transactions.js';
import { MYSQL_NOW as NOW } from '../../sql/literals.js';
import type { Tables } from '../../sql/tables.js';
import { type Filter, filtersOf, whereOf } from '../relational/pages.js';
import { type PackedRow, packing, unpack } from './rows.js';
import { binding, INLINE, type Spelling } from './spelling.js';

type Lock = '' | 'LOCK IN SHARE MODE' | 'FOR UPDATE' | 'FOR UPDATE NOWAIT' | 'FOR UPDATE SKIP LOCKED';

/** The SQL of one store. */
export class Statements {
  readonly tables: Tables;
  /** On a small table the planner would rather scan, and so lock every row. */
  readonly #byId: string;
  readonly #mayBind: boolean;

  /** Values are bound only on our own connections, since each ORM has its own idea of how to send them. */
  constructor(tables: Tables, sessions: 'ours' | 'any') {
    this.#mayBind = sessions === 'ours';
    this.tables = tables;
    this.#byId = `${tables.main} FORCE INDEX (PRIMARY)`;
  }

  async read(session: SqlSession, ids: readonly string[], lock: Lock = ''): Promise<StoredRecord[]> {
    if (ids.length === 0) return [];
    const spelling = this.#spellingFor(ids);
    const sql = `SELECT ${packing('result')} FROM ${this.#byId} WHERE ${idIn(ids, spelling)} ${lock}`;
    return (await session.rows<PackedRow>(sql, spelling.values)).map(unpack);
  }

  /** All or none. In order of id, so that two batches cannot deadlock. */
  async insert(session: SqlSession, inserts: readonly Insert[]): Promise<void> {
    const { uuid, text, bytes, number, values } = this.#spellingFor(inserts);
    const [kind, scope, token, notes] = [repeating(text), repeating(text), repeating(uuid), repeating(bytes)];
    const rows = inserts
      .toSorted((a, b) => (a.id < b.id ? -1 : 1))
      .map(
        (row) =>
          `(${uuid(row.id)},${token(row.token)},${number(row.revision)},'${row.state}',DEFAULT,created_at,created_at+${number(row.dueInMs)},` +
          `${kind(row.kind)},${scope(row.scope)},${text(row.key)},${text(row.fingerprint)},${notes(row.notes)},${bytes(row.result)})`,
      );
    await session.run(`INSERT INTO ${this.tables.main} VALUES ${rows.join(',')}`, values);
  }

  /** Resolves to how many applied. */
  update(session: SqlSession, updates: readonly Update[]): Promise<number> {
    const { uuid, bytes, number, values } = this.#spellingFor(updates);
    let listed: string | undefined;
    const ids = (): string => (listed ??= updates.map(({ id }) => uuid(id)).join(','));
    const each = <Name extends keyof Update>(name: Name, spell: (value: Update[Name]) => string): string => {
      const first = (updates[0] as Update)[name];
      return updates.every((update) => update[name] === first)
        ? spell(first)
        : `ELT(FIELD(id,${ids()}),${updates.map((update) => spell(update[name])).join(',')})`;
    };
    const integer = (name: 'revision' | 'dueInMs'): string => `CAST(${each(name, number)} AS SIGNED)`;
    const token = updates.some(({ token, ifToken }) => token !== ifToken)
      ? `token = ${each('token', uuid)},`
      : '';
    const sql = `UPDATE ${this.#byId} SET ${token} revision = ${integer('revision')},
      state = ${each('state', (state) => `'${state}'`)}, updated_at = ${NOW}, due_at = ${NOW} + ${integer('dueInMs')},
      notes = ${each('notes', repeating(bytes))}, result = ${each('result', bytes)}
      WHERE id IN (${ids()}) AND token = ${each('ifToken', uuid)} AND revision < ${integer('revision')}`;
    return session.run(sql, values);
  }

  /** For records that this transaction has locked. */
  async remove(session: SqlSession, ids: readonly string[], archived: readonly string[]): Promise<void> {
    const { main, object } = this.tables;
    if (archived.length > 0) {
      await session.run(
        `INSERT INTO ${object('archive')} SELECT *, NULL FROM ${this.#byId} WHERE ${idIn(archived)}`,
      );
    }
    // Only this form of DELETE takes an index hint.
    if (ids.length > 0) await session.run(`DELETE ${main} FROM ${this.#byId} WHERE ${idIn(ids)}`);
  }

  async list(session: SqlSession, query: StoreQuery): Promise<StorePage> {
    const { archived, cursor, done, limit } = query;
    const { uuid, text } = INLINE;
    const filters = filtersOf(query, (column, value) => [
      `\`${column}\` = ${column === 'id' ? uuid(value) : text(value)}`,
    ]);
    const after = (from: string): Filter => [archived ? `position > ${Number(from)}` : `id > x'${from}'`];
    const where = whereOf(cursor === undefined ? filters : [...filters, after(cursor)]);
    const [table, order, position] = archived
      ? [this.tables.object('archive'), 'position', `CONCAT(position, '')`]
      : [done === false ? `${this.tables.main} FORCE INDEX (due)` : this.#byId, 'id', 'HEX(id)'];
    const rows = await session.rows<PackedRow & { place: string }>(
      `SELECT ${packing(query.id ? 'result' : 'NULL')}, ${position} AS place
      FROM ${table} WHERE ${where.sql} ORDER BY ${order} LIMIT ${limit}`,
    );
    return { records: rows.map(unpack), cursor: rows[limit - 1]?.place };
  }

  async expired(session: SqlSession, limit: number): Promise<StoredRecord[]> {
    const rows =
      await session.rows<PackedRow>(`SELECT ${packing('NULL')} FROM ${this.tables.main} FORCE INDEX (due)
      WHERE state = 'done' AND due_at <= ${NOW} ORDER BY due_at LIMIT ${limit}`);
    return rows.map(unpack);
  }

  #spellingFor(rows: readonly unknown[]): Spelling {
    return rows.length === 1 && this.#mayBind ? binding() : INLINE;
  }
}

function idIn(ids: readonly string[], { uuid }: Spelling = INLINE): string {
  return `id IN (${ids.map(uuid).join(',')})`;
}

/** The rows of a batch mostly share their kind, scope and notes. */
function repeating<T>(literal: (value: T) => string): (value: T) => string {
  let last: [value: T, sql: string] | undefined;
  return (value) => (last = last && last[0] === value ? last : [value, literal(value)])[1];
}
