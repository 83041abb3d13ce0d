import { RetrysafeError } from '../../base/errors.js';
import type { Store } from '../../ledger/store.js';
import type { SqlSession } from '../../ledger/store-transactions.js';
import { expectClient } from '../../sql/drivers.js';
import { migrate } from '../../sql/migrate.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import { type SqlStoreOptions, tablesFor } from '../relational/options.js';
import { pooledStore } from '../relational/pooled-store.js';
import { type PgClient, type PgPool, pgDriver } from './driver.js';
import { postgresMigrations } from './migrations.js';
import { Statements } from './statements.js';
import { PostgresTransaction } from './transaction.js';

export type { SqlStoreOptions } from '../relational/options.js';
export type { PgClient, PgPool } from './driver.js';

/** Records in Postgres, through your `pg` Pool, which stays open after `close`. PgBouncer may be in between. */
export function postgresStore<Client extends PgClient>(
  pool: PgPool<Client>,
  options: SqlStoreOptions = {},
): Store<Client> {
  expectClient(
    'postgresStore',
    'a Pool of pg, not a Client or a URL',
    'totalCount' in Object(pool) && pool,
    'connect',
  );
  const tables = tablesFor('postgres', options);
  const statements = new Statements(tables);
  /** With no listener, an idle client whose server restarts ends the process. The pool replaces it by itself. */
  const ignore = (): void => {};

  const store = pooledStore({
    dialect: 'postgres',
    pool,
    poolSize: pool.options?.max ?? 10,
    driver: pgDriver(pool),
    statements,
    async prepare(session) {
      assertTextResults(session);
      await assertPrimary(session);
      await migrate(session, tables, postgresMigrations, options.migrate);
      pool.on('error', ignore);
    },
    begin: (connection) => new PostgresTransaction(connection, statements),
    within: (session) => ({
      read: (ids) => statements.read(session, ids),
      write: (writes) => statements.writeWithin(session, writes),
    }),
    isConflict: (error) => hasSqlCode(error, '40001', '40P01'),
  });
  return { ...store, close: async () => void pool.off('error', ignore) };
}

/** `pg` reads a binary result as UTF-8, which loses bytes. */
function assertTextResults({ client }: SqlSession): void {
  if (!(client as { binary?: boolean }).binary) return;
  throw new RetrysafeError(
    'STORE_INCOMPATIBLE',
    'This pool has "binary" on, with which pg cannot read a record back. Give the store a pool that has it off.',
  );
}

async function assertPrimary(session: SqlSession): Promise<void> {
  if ((await session.rows('SELECT 1 WHERE pg_is_in_recovery()')).length === 0) return;
  throw new RetrysafeError(
    'STORE_INCOMPATIBLE',
    'This Postgres is a standby, which may lack records. Use the primary.',
  );
}
