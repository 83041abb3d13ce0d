import { digest } from '../../base/digest.js';
import { RetrysafeError } from '../../base/errors.js';
import type { SqlSession, Store } from '../../ledger/front.js';
import { expectClient } from '../../sql/drivers.js';
import { migrate } from '../../sql/migrate.js';
import { readStoreOptions, type SqlStoreOptions } from '../relational/options.js';
import { pooledStore } from '../relational/pooled-store.js';
import { type MysqlConnection, type MysqlPool, mysqlDriver } from './driver.js';
import { mysqlMigrations } from './migrations.js';
import { readDefaults } from './session.js';
import { MysqlStatements } from './statements.js';
import { isConflict, MysqlTransaction, recordsWithin } from './transaction.js';
import { applyWrites, autocommit, postpone } from './writing.js';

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
  const { tables, mayRunDdl, allowDataLoss } = readStoreOptions('mysql', options);
  return pooledStore({
    dialect: 'mysql',
    driver: mysqlDriver(pool),
    tables,
    allowDataLoss,
    readDefaults,
    async open(opening, qualified, defaults) {
      await assertAutocommit(opening);
      await migrate(opening, qualified, mysqlMigrations, mayRunDdl);
      // Skipping takes a temporary table, which makes a lone call half as slow again.
      const ifLocked = defaults.isMariaDb ? 'fail' : 'skip';
      const context = {
        tables: qualified,
        defaults,
        // Every release must give the same, so that their processes see each other's locks.
        lockPrefix: digest(JSON.stringify([[{ name: defaults.database ?? null }], tables.name])),
        poolWaits: pool.pool.config.waitForConnections !== false,
      };
      return {
        outside: (session) => ({
          write(writes, maxResultBytes) {
            const statements = new MysqlStatements(session, qualified, maxResultBytes);
            return applyWrites(statements, autocommit(statements, ifLocked), writes);
          },
          read: (ids, maxResultBytes) => new MysqlStatements(session, qualified, maxResultBytes).read(ids),
          list: (query) => new MysqlStatements(session, qualified).list(query),
          postpone: (postponements) => postpone(new MysqlStatements(session, qualified, 0), postponements),
          expired: (limit) => new MysqlStatements(session, qualified).expired(limit),
        }),
        within: (session) => recordsWithin(context, session),
        begin: (connection) => new MysqlTransaction(connection, context),
      };
    },
    isConflict,
  });
}

async function assertAutocommit(session: SqlSession): Promise<void> {
  const [server] = await session.rows('SELECT @@autocommit + 0 AS commits');
  if (!Number(server?.commits)) {
    const message =
      'This pool has autocommit off, so claims would never commit. Give the store a pool that has it on.';
    throw new RetrysafeError('STORE_INCOMPATIBLE', message);
  }
}
