import { fromMysql2, type MysqlQueryable } from '../../sql/drivers.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import type { Driver, Emitter } from '../relational/pooled-connection.js';

export interface MysqlConnection extends MysqlQueryable, Emitter {
  release(): void;
  destroy(): void;
}

/** A pool of `mysql2/promise`. */
export interface MysqlPool<Connection extends MysqlConnection = MysqlConnection> {
  readonly pool: { config: { connectionLimit?: number; waitForConnections?: boolean } };
  getConnection(): Promise<Connection>;
}

/** A shutdown, a failure during COMMIT, a killed connection, and one that was idle for too long. */
const IN_DOUBT = ['1053', '1180', '1927', '4031'];

export function mysqlDriver<Connection extends MysqlConnection>(
  pool: MysqlPool<Connection>,
): Driver<Connection> {
  return {
    name: 'MySQL',
    take: () => pool.getConnection(),
    release: (connection, broken) => (broken ? connection.destroy() : connection.release()),
    sessionOf: fromMysql2,
    isRefusal(error) {
      const { sqlState } = error as { sqlState?: unknown };
      return typeof sqlState === 'string' && !sqlState.startsWith('08') && !hasSqlCode(error, ...IN_DOUBT);
    },
  };
}
