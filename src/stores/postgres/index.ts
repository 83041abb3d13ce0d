import { RetrysafeError } from '../../base/errors.js';
import type { SqlSession, Store, StoreTransaction } from '../../ledger/front.js';
import { expectClient, isPostgresJs } from '../../sql/drivers.js';
import { migrate } from '../../sql/migrate.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import { readStoreOptions, type SqlStoreOptions } from '../relational/options.js';
import type { Emitter } from '../relational/pooled-connection.js';
import { type Backend, pooledStore } from '../relational/pooled-store.js';
import { readingFirst } from '../relational/reading.js';
import type { TransactionRecords } from '../relational/savepoint.js';
import { writeBatch } from './batch.js';
import { type PgClient, type PgPool, type PostgresDriver, pgDriver } from './driver.js';
import { postgresMigrations } from './migrations.js';
import { type PostgresJsPool, postgresJsDriver } from './postgres-js/driver.js';
import { replicaLag } from './server.js';
import { PostgresDefaults } from './session.js';
import { PostgresStatements, type TextSession } from './statements.js';
import { PostgresTransaction } from './transaction.js';

export type { SqlStoreOptions } from '../relational/options.js';
export type { PgClient, PgPool } from './driver.js';
export type { PostgresJsPool } from './postgres-js/driver.js';

/**
 * Records in Postgres, through your `pg` Pool or the `sql` of postgres.js, which stays open after `close`. PgBouncer
 * may be in between.
 */
export function postgresStore<Client extends PgClient>(
  pool: PgPool<Client>,
  options?: SqlStoreOptions,
): Store<Client>;
export function postgresStore<Tx>(sql: PostgresJsPool<Tx>, options?: SqlStoreOptions): Store<Tx>;
export function postgresStore(given: PgPool | PostgresJsPool<unknown>, options: SqlStoreOptions = {}): Store {
  if (isPostgresJs(given) && 'reserve' in given) return storeOn(postgresJsDriver(given as never), options);
  const pool = given as PgPool;
  expectClient(
    'postgresStore',
    'a Pool of pg or the sql of postgres.js, not one connection or a URL',
    'totalCount' in Object(pool) && pool,
    'connect',
  );
  /** With no listener, an idle client whose server restarts ends the process. The pool replaces it by itself. */
  const ignore = (): void => {};
  const store = storeOn(pgDriver(pool), options, () => pool.on('error', ignore));
  return { ...store, close: async () => void pool.off('error', ignore) };
}

function storeOn<Client extends Emitter>(
  driver: PostgresDriver<Client, unknown>,
  options: SqlStoreOptions,
  onOpen?: () => void,
): Store {
  const { tables, mayRunDdl, allowDataLoss } = readStoreOptions('postgres', options);
  return pooledStore({
    dialect: 'postgres',
    driver,
    tables,
    allowDataLoss,
    chainsWrites: true,
    readDefaults: (session) => PostgresDefaults.read(session),
    async open(session, qualified, defaults) {
      assertTextResults(session);
      // The functions get the names as the user gave them, so that they still work if the schema is renamed.
      const steps = postgresMigrations(tables).map((step) => [defaults.entering, ...step]);
      await migrate(session, qualified, () => steps, mayRunDdl);
      onOpen?.();
      return backendOf(driver, new PostgresStatements(qualified, defaults), defaults);
    },
    replicaLag,
    isConflict: (error) => hasSqlCode(error, '40001', '40P01'),
  });
}

function backendOf<Client extends Emitter>(
  driver: PostgresDriver<Client, unknown>,
  statements: PostgresStatements,
  defaults: PostgresDefaults,
): Backend<Client> {
  const recordsOn = (session: TextSession): TransactionRecords => ({
    read: (ids, maxResultBytes) => statements.read(session, ids, maxResultBytes),
    write: (writes, maxResultBytes) => statements.write(session, writes, maxResultBytes),
  });
  /** Replays come in floods. During one, a read is the quicker way to answer a batch. */
  let isReplaying = false;
  return {
    outside: (session) => ({
      read: (ids, maxResultBytes, instance) => statements.read(session, ids, maxResultBytes, instance),
      async write(writes, maxResultBytes, instance) {
        const write: Store['write'] = (some) =>
          writeBatch(statements, session, some, maxResultBytes, instance);
        const read: Store['read'] = (ids) => statements.read(session, ids, maxResultBytes, instance);
        const results = await (isReplaying ? readingFirst(writes, read, write) : write(writes));
        isReplaying = writes.length > 1 && !results.includes(true);
        return results;
      },
      list: (query) => statements.list(session, query),
      postpone: (postponements, instance) => statements.postpone(session, postponements, instance),
      expired: (limit) => statements.expired(session, limit),
    }),
    within: (session) =>
      recordsOn({ rows: (sql: string) => defaults.askWithin(session, sql) as Promise<never[]> }),
    begin: (connection) =>
      new PostgresTransaction(driver, connection, statements, defaults) as StoreTransaction<Client>,
  };
}

/** `pg` reads a binary result as UTF-8, which loses bytes. */
function assertTextResults({ client }: SqlSession): void {
  if (!(client as { binary?: boolean }).binary) return;
  throw new RetrysafeError(
    'STORE_INCOMPATIBLE',
    'This pool has "binary" on, with which pg cannot read a record back. Give the store a pool that has it off.',
  );
}
