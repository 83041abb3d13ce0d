/** Adapters for the drivers. Each describes the little that it uses, so none is a dependency. */
import { invalid } from '../base/errors.js';
import type { SqlSession } from '../ledger/front.js';
import { postgresText } from './dialects/postgres.js';
import { withPlaceholders } from './tables.js';

/** A pool or a client of `pg`. */
export interface PgQueryable {
  query(sql: string, values?: unknown[]): Promise<{ rows: unknown[]; rowCount: number | null }>;
}

/** The `sql` of postgres.js: its root, a transaction, or a reserved connection. */
export interface PostgresJsQueryable {
  unsafe(sql: string, values: never): PromiseLike<unknown>;
  typed(value: never, type: number): unknown;
}

/** A pool or a connection of `mysql2/promise`. */
export interface MysqlQueryable {
  query(options: { sql: string }): Promise<[unknown, unknown]>;
  execute(options: { sql: string }, values: never): Promise<[unknown, unknown]>;
}

/** What better-sqlite3, `node:sqlite` and its port have in common. */
export interface SqliteDatabase {
  exec(sql: string): unknown;
  prepare(sql: string): SqliteStatement;
  close(): unknown;
  /** better-sqlite3's name. */
  readonly inTransaction?: boolean;
  /** The others' name, since Node 22.16. */
  readonly isTransaction?: boolean;
}

export interface SqliteStatement {
  run(...values: unknown[]): { changes: number | bigint };
  get(...values: unknown[]): unknown;
  all(...values: unknown[]): unknown[];
}

export function fromPg<Client extends PgQueryable>(client: Client): SqlSession<Client> {
  expectClient('fromPg', 'a client or a pool of pg', client, 'query');
  const query: PgQueryable['query'] = (sql, values) =>
    client.query(withPlaceholders('postgres', sql), values);
  return {
    client,
    dialect: 'postgres',
    isTransaction: () => !('totalCount' in client),
    rows: async (sql, values) => (await query(sql, values)).rows as never[],
    run: async (sql, values) => (await query(sql, values)).rowCount ?? 0,
  };
}

export function fromPostgresJs<Client extends PostgresJsQueryable>(client: Client): SqlSession<Client> {
  expectClient('fromPostgresJs', 'the sql of postgres.js, or of one of its transactions', client, 'unsafe');
  const query = async (sql: string, values: unknown[] = []): Promise<unknown[] & { count: number | null }> =>
    (await client.unsafe(withPlaceholders('postgres', sql), untypedValues(client, values) as never)) as never;
  return {
    client,
    dialect: 'postgres',
    isTransaction: () => !('reserve' in client),
    rows: async (sql, values) => [...(await query(sql, values))] as never[],
    run: async (sql, values) => (await query(sql, values)).count ?? 0,
  };
}

export function isPostgresJs(client: unknown): client is PostgresJsQueryable {
  return typeof client === 'function' && 'unsafe' in client;
}

/** Postgres infers the type of such a parameter from its place, as it does for one with none. */
const UNKNOWN_TYPE = 705;

/**
 * Values as text for the server to read, as `pg` sends them. postgres.js would convert each by its column's type: it
 * would quote JSON a second time, cut a timestamp to milliseconds, and under Drizzle fail on a `Date`.
 */
export function untypedValues(client: PostgresJsQueryable, values: unknown[]): unknown[] {
  return values.map((value) => client.typed(postgresText(value) as never, UNKNOWN_TYPE));
}

export function fromMysql2<Client extends MysqlQueryable>(client: Client): SqlSession<Client> {
  expectClient(
    'fromMysql2',
    'a connection or a pool of mysql2/promise',
    !('promise' in Object(client)) && client,
    'execute',
  );
  const query = async (sql: string, values: unknown[] = []): Promise<unknown> => {
    // Whatever shape the pool's own rows are set to have.
    const options = { sql, rowsAsArray: false, nestTables: false };
    // `execute` binds values on the server, where `query` would paste them into the text.
    return (await (values.length > 0 ? client.execute(options, values as never) : client.query(options)))[0];
  };
  return {
    client,
    dialect: 'mysql',
    isTransaction: () => !('getConnection' in client),
    rows: (sql, values) => query(sql, values) as Promise<never[]>,
    run: async (sql, values) => ((await query(sql, values)) as { affectedRows: number }).affectedRows,
  };
}

/** For better-sqlite3 and `node:sqlite`. */
export function fromSqlite<Client extends SqliteDatabase>(client: Client): SqlSession<Client> {
  expectClient('fromSqlite', 'a database of better-sqlite3 or node:sqlite', client, 'prepare');
  return {
    client,
    dialect: 'sqlite',
    isTransaction: () => isInTransaction(client) === true,
    rows: async (sql, values = []) => client.prepare(sql).all(...values) as never[],
    run: async (sql, values = []) => Number(client.prepare(sql).run(...values).changes),
  };
}

/** Undefined if `database` cannot say, and so is no handle that we can use. */
export function isInTransaction(database: SqliteDatabase): boolean | undefined {
  return database.inTransaction ?? database.isTransaction;
}

/** `method` is one that only the right kind of client has. */
export function expectClient(adapter: string, what: string, client: unknown, method: string): void {
  if (typeof Reflect.get(Object(client), method) !== 'function') throw invalid(`${adapter} needs ${what}.`);
}
