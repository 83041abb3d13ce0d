/** Adapters for ORMs and query builders. Each takes a transaction or, for `insertOnce` and `transition`, the root. */
import { invalid } from '../base/errors.js';
import type { Dialect, SqlSession } from '../ledger/front.js';
import { postgresText } from './dialects/postgres.js';
import { expectClient, fromPostgresJs, isPostgresJs } from './drivers.js';
import { withPlaceholders } from './tables.js';

interface DrizzleDatabase {
  execute(query: never): PromiseLike<unknown>;
}

/** The `sql` that `drizzle-orm` exports. */
interface DrizzleSql {
  (parts: TemplateStringsArray, ...values: unknown[]): unknown;
  param(value: unknown): unknown;
}

interface KyselyDatabase {
  readonly isTransaction: boolean;
  executeQuery(query: never): Promise<{ rows: unknown[]; numAffectedRows?: bigint }>;
}

interface KyselyInternals {
  getExecutor(): { adapter: { supportsReturning: boolean; supportsTransactionalDdl: boolean } };
  withoutPlugins(): KyselyDatabase;
}

interface KnexDatabase {
  client: { dialect: string };
  raw(sql: string, values: never): PromiseLike<unknown>;
  isCompleted?(): boolean;
}

interface TypeormRunner {
  readonly isTransactionActive: boolean;
  query(
    sql: string,
    values: unknown[] | undefined,
    structured: true,
  ): Promise<{ records: unknown[]; affected?: number }>;
  release(): Promise<void>;
}

interface TypeormManager {
  readonly queryRunner?: TypeormRunner;
  readonly connection: { options: { type: string }; createQueryRunner(): TypeormRunner };
}

interface PrismaDatabase {
  $queryRawUnsafe(sql: string, ...values: unknown[]): PromiseLike<unknown>;
  $executeRawUnsafe(sql: string, ...values: unknown[]): PromiseLike<number>;
}

interface Prisma8Database {
  readonly raw: { sql(parts: never, ...values: never[]): { affectedCount(): { build(): unknown } } };
  query(plan: never): PromiseLike<unknown[]>;
  execute(plan: never): PromiseLike<{ affectedRows: number }>;
  /** Only a transaction has it. */
  readonly invalidated?: boolean;
}

interface SequelizeInstance {
  getDialect(): string;
  query(sql: string, options: never): Promise<unknown>;
}

/** Its types leave out the members that we use. */
interface SequelizeTransaction {
  afterCommit(hook: never): void;
}

/** On Postgres and MySQL. Its SQLite transactions are synchronous: use `fromSqlite(db.$client)` there. */
export function fromDrizzle<Client extends DrizzleDatabase>(
  client: Client,
  sql: DrizzleSql,
): SqlSession<Client> {
  expectClient('fromDrizzle', 'a Drizzle transaction or database, on Postgres or MySQL', client, 'execute');
  expectClient('fromDrizzle', 'the `sql` of drizzle-orm as its second argument', sql, 'param');
  const driver = (client as { session?: { client?: unknown } }).session?.client;
  if (isPostgresJs(driver)) return { ...fromPostgresJs(driver), client };
  const execute = (text: string, values: unknown[] = []): PromiseLike<unknown> => {
    const parts = text.split('?') as unknown as TemplateStringsArray;
    return client.execute(sql(parts, ...values.map((value) => sql.param(value))) as never);
  };
  const dialect = 'selectDistinctOn' in client ? 'postgres' : 'mysql';
  return onDriverResults(client, dialect, () => 'rollback' in client, execute);
}

export function fromKnex<Client extends KnexDatabase>(client: Client): SqlSession<Client> {
  expectClient('fromKnex', 'a Knex transaction or instance', client, 'raw');
  const isTransaction = (): boolean => client.isCompleted?.() === false;
  const raw = (sql: string, values: unknown[] = []): PromiseLike<unknown> => client.raw(sql, values as never);
  return onDriverResults(client, dialectNamed(client.client.dialect), isTransaction, raw);
}

export function fromKysely<Client extends KyselyDatabase>(client: Client): SqlSession<Client> {
  expectClient('fromKysely', 'a Kysely transaction or instance', client, 'executeQuery');
  const internals = client as unknown as KyselyInternals;
  const { supportsReturning, supportsTransactionalDdl } = internals.getExecutor().adapter;
  const dialect = supportsTransactionalDdl ? 'postgres' : supportsReturning ? 'sqlite' : 'mysql';
  // Plugins would rename the columns of our rows, or parse their JSON.
  const plain = internals.withoutPlugins();
  const execute = (text: string, parameters: unknown[] = []): ReturnType<KyselyDatabase['executeQuery']> => {
    const sql = withPlaceholders(dialect, text);
    const query = { kind: 'RawNode', sqlFragments: [sql], parameters: [] };
    return plain.executeQuery({ sql, parameters, query, queryId: { queryId: 'retrysafe' } } as never);
  };
  return {
    client,
    dialect,
    isTransaction: () => client.isTransaction,
    rows: async (sql, values) => (await execute(sql, values)).rows as never[],
    run: async (sql, values) => Number((await execute(sql, values)).numAffectedRows ?? 0),
  };
}

/** Takes an `EntityManager`. */
export function fromTypeorm<Client extends TypeormManager>(client: Client): SqlSession<Client> {
  expectClient('fromTypeorm', 'an EntityManager', client?.connection, 'createQueryRunner');
  const dialect = dialectNamed(client.connection.options.type);
  const query = async (sql: string, values?: unknown[]): ReturnType<TypeormRunner['query']> => {
    const runner = client.queryRunner ?? client.connection.createQueryRunner();
    try {
      return await runner.query(withPlaceholders(dialect, sql), values, true);
    } finally {
      if (!client.queryRunner) await runner.release();
    }
  };
  return {
    client,
    dialect,
    isTransaction: () => client.queryRunner?.isTransactionActive === true,
    rows: async (sql, values) => (await query(sql, values)).records as never[],
    run: async (sql, values) => (await query(sql, values)).affected ?? 0,
  };
}

/** On Postgres and MySQL. Takes a `Transaction`, or the `Sequelize` instance. */
export function fromSequelize<Client extends SequelizeInstance | SequelizeTransaction>(
  client: Client,
): SqlSession<Client> {
  const { sequelize: owner } = Object(client) as { sequelize?: SequelizeInstance };
  const transaction = 'afterCommit' in Object(client) ? (client as { finished?: string }) : undefined;
  const sequelize = (transaction ? owner : client) as SequelizeInstance;
  expectClient('fromSequelize', 'a Sequelize transaction or instance', sequelize, 'getDialect');
  const dialect = dialectNamed(sequelize.getDialect());
  // No store can take a handle of its `sqlite3`.
  if (dialect === 'sqlite')
    throw invalid(
      "fromSequelize works on Postgres and MySQL. Its SQLite and the store's would not see each other's locks.",
    );
  const query = async (
    type: 'SELECT' | 'BULKUPDATE',
    text: string,
    values: unknown[] = [],
  ): Promise<unknown> => {
    // Sequelize would store a backslash and a zero instead, and so merge two keys.
    if (dialect === 'postgres' && values.some((value) => typeof value === 'string' && value.includes('\0')))
      throw invalid('Postgres cannot store text with a NUL character.');
    // These override the instance's defaults. With replicas, a SELECT would otherwise go to one.
    const options = {
      type,
      transaction,
      useMaster: true,
      raw: true,
      plain: false,
      nest: false,
      returning: false,
    };
    if (values.length === 0) return sequelize.query(text, options as never);
    return sequelize.query(withSequelizeBinds(text), { ...options, bind: values } as never);
  };
  return {
    client,
    dialect,
    isTransaction: () => transaction !== undefined && !transaction.finished,
    rows: (sql, values) => query('SELECT', sql, values) as Promise<never[]>,
    run: async (sql, values) => Number(await query('BULKUPDATE', sql, values)) || 0,
  };
}

/** Sequelize takes `$1` on every database, and `$$` for a dollar sign that would start such a name. */
function withSequelizeBinds(sql: string): string {
  const escaped = sql.replace(/\B\$(?:\$|\w+)/g, (name) => name.replaceAll('$', () => '$$'));
  return withPlaceholders('postgres', escaped);
}

/** For Prisma 7, and on Postgres for Prisma 8. */
export function fromPrisma<Client extends PrismaDatabase | Prisma8Database>(
  client: Client,
): SqlSession<Client> {
  const isVersion8 = typeof (client as Prisma8Database | undefined)?.raw?.sql === 'function';
  return {
    ...(isVersion8 ? fromPrisma8(client as Prisma8Database) : fromPrisma7(client as PrismaDatabase)),
    client,
  };
}

function fromPrisma8(client: Prisma8Database): SqlSession {
  /** A plan that declares no columns gives its rows as the server's text. Text is also the one value that gets no cast. */
  const planOf = (sql: string, values: unknown[] = []): never => {
    const texts = values.map(postgresText);
    let at = 0;
    const parts = sql.replaceAll('?', () => (texts[at++] === null ? 'NULL' : '?')).split('?');
    const bound = texts.filter((text) => text !== null);
    return client.raw
      .sql(parts as never, ...(bound as never[]))
      .affectedCount()
      .build() as never;
  };
  const { target } = (planOf('SELECT') as { meta: { target: string } }).meta;
  if (target !== 'postgres') throw invalid(`retrysafe works with Prisma 8 on Postgres, not on ${target}.`);
  return {
    client,
    dialect: 'postgres',
    isTransaction: () => client.invalidated === false,
    rows: async (sql, values) => (await client.query(planOf(sql, values))) as never[],
    run: async (sql, values) => (await client.execute(planOf(sql, values))).affectedRows,
  };
}

function fromPrisma7(client: PrismaDatabase): SqlSession {
  expectClient('fromPrisma', 'a Prisma transaction or client', client, '$queryRawUnsafe');
  const dialect = dialectNamed(String((client as { _activeProvider?: unknown })._activeProvider));
  return {
    client,
    dialect,
    isTransaction: () => (client as { $connect?: unknown }).$connect === undefined,
    rows: async (sql, values = []) =>
      (await client.$queryRawUnsafe(withPlaceholders(dialect, sql), ...values)) as never[],
    run: async (sql, values = []) => client.$executeRawUnsafe(withPlaceholders(dialect, sql), ...values),
  };
}

interface DriverResult {
  rows?: unknown[];
  rowCount?: number;
  affectedRows?: number;
  changes?: number;
  count?: number;
}

/** For those that hand back whatever their driver gave. */
function onDriverResults<Client>(
  client: Client,
  dialect: Dialect,
  isTransaction: () => boolean,
  execute: (sql: string, values?: unknown[]) => PromiseLike<unknown>,
): SqlSession<Client> {
  const query = async (sql: string, values?: unknown[]): Promise<DriverResult> => {
    const result = await execute(sql, values);
    return (dialect === 'mysql' ? (result as unknown[])[0] : result) as DriverResult;
  };
  return {
    client,
    dialect,
    isTransaction,
    rows: (sql, values) => query(sql, values).then((result) => (result.rows ?? result) as never[]),
    run: (sql, values) =>
      query(sql, values).then(
        (result) => result.rowCount ?? result.affectedRows ?? result.changes ?? result.count ?? 0,
      ),
  };
}

function dialectNamed(name: string): Dialect {
  if (name.startsWith('postgres')) return 'postgres';
  if (/^(?:mysql|mariadb)/.test(name)) return 'mysql';
  if (/sqlite/.test(name)) return 'sqlite';
  throw invalid(`retrysafe works on Postgres, MySQL and SQLite, not on ${name}.`);
}
