import { digest } from '../../base/digest.js';
import { RetrysafeError } from '../../base/errors.js';
import type { Store } from '../../ledger/store.js';
import type { SqlSession } from '../../ledger/store-transactions.js';
import { expectClient } from '../../sql/drivers.js';
import { migrate } from '../../sql/migrate.js';
import { type SqlStoreOptions, tablesFor } from '../relational/options.js';
import { pooledStore } from '../relational/pooled-store.js';
import { type MysqlConnection, type MysqlPool, mysqlDriver } from './driver.js';
import { mysqlMigrations } from './migrations.js';
import { Statements } from './statements.js';
import { isConflict, MysqlTransaction, recordsWithin, type Setup } from './transaction.js';
import { applyWrites, autocommit } from './writing.js';

export type { SqlStoreOptions } from '../relational/options.js';
export type { MysqlConnection, MysqlPool } from './driver.js';

/** Records in MySQL 8 or MariaDB 10.6 and later, through your `mysql2/promise` pool, which stays open after `close`. */
export function mysqlStore<Connection extends MysqlConnection>(
  pool: MysqlPool<Connection>,
  options: SqlStoreOptions = {},
): Store<Connection> {
  expectClient(
    'mysqlStore',
    'a pool of mysql2/promise, or pool.promise()',
    pool?.pool && pool,
    'getConnection',
  );
  const tables = tablesFor('mysql', options);
  const statements = new Statements(tables, 'ours');
  const theirs = new Statements(tables, 'any');
  const setup: Setup = { lockPrefix: '', poolWaits: pool.pool.config.waitForConnections !== false };
  return pooledStore({
    dialect: 'mysql',
    pool: pool.pool,
    poolSize: pool.pool.config.connectionLimit || Number.POSITIVE_INFINITY,
    driver: mysqlDriver(pool),
    statements: {
      write: ({ session }, writes) =>
        applyWrites(statements, session, autocommit(statements, session), writes),
      read: (session, ids) => statements.read(session, ids),
      list: (session, query) => statements.list(session, query),
      expired: (session, limit) => statements.expired(session, limit),
    },
    async prepare(session) {
      await assertUsable(session);
      setup.lockPrefix = digest(
        JSON.stringify([await session.rows('SELECT DATABASE() AS name'), tables.name]),
      );
      await migrate(session, tables, mysqlMigrations, options.migrate);
    },
    begin: (connection) => new MysqlTransaction(connection, statements, setup),
    within: (session) => recordsWithin(theirs, session),
    isConflict,
  });
}

async function assertUsable(session: SqlSession): Promise<void> {
  const [server] = await session.rows('SELECT @@read_only + 0 AS replica, @@autocommit + 0 AS commits');
  if (Number(server?.replica)) {
    throw new RetrysafeError(
      'STORE_INCOMPATIBLE',
      'This MySQL is read-only, and may lack records. Use the primary.',
    );
  }
  if (!Number(server?.commits)) {
    const message =
      'This pool has autocommit off, so claims would never commit. Give the store a pool that has it on.';
    throw new RetrysafeError('STORE_INCOMPATIBLE', message);
  }
}
