import type { Socket } from 'node:net';
import type { SqlSession } from '../../ledger/front.js';
import { fromMysql2, type MysqlQueryable } from '../../sql/drivers.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import type { Driver, Emitter } from '../relational/pooled-connection.js';
import { describeServer } from './server.js';

export interface MysqlConnection extends MysqlQueryable, Emitter {
  release(): void;
  destroy(): void;
}

/** A pool of `mysql2/promise`. */
export interface MysqlPool<Connection extends MysqlConnection = MysqlConnection> {
  readonly pool: {
    config: {
      connectionLimit?: number;
      waitForConnections?: boolean;
      connectionConfig?: { typeCast?: unknown };
    };
  };
  getConnection(): Promise<Connection>;
}

/** A shutdown, a failure during COMMIT, a killed connection, and one that was idle for too long. */
const IN_DOUBT = ['1053', '1180', '1927', '4031'];

/** `read_only`, a read-only transaction, and `innodb_read_only`. */
const READ_ONLY = ['1290', '1792', '1836'];

const DEFAULT_CAST = { typeCast: (_field: unknown, next: () => unknown): unknown => next() };

export function mysqlDriver<Connection extends MysqlConnection>(
  pool: MysqlPool<Connection>,
): Driver<Connection> {
  return {
    name: 'MySQL',
    pool: pool.pool,
    poolSize: pool.pool.config.connectionLimit || Number.POSITIVE_INFINITY,
    take: () => pool.getConnection(),
    release: (connection, broken) => (broken ? connection.destroy() : connection.release()),
    coreOf,
    socketOf: (connection) => coreOf(connection).stream,
    describe: describeServer,
    isReadOnly: (error) => hasSqlCode(error, ...READ_ONLY),
    sessionOf: (connection) => sessionOf(connection, pool.pool.config.connectionConfig?.typeCast === true),
    isRefusal(error) {
      const { sqlState } = error as { sqlState?: unknown };
      return typeof sqlState === 'string' && !sqlState.startsWith('08') && !hasSqlCode(error, ...IN_DOUBT);
    },
  };
}

/** The connection of mysql2's callback interface. */
interface CoreConnection {
  stream?: Socket;
  query(sql: string, callback: (error: Error | null, result: { affectedRows: number }) => void): unknown;
}

/** `mysql2/promise` wraps a connection anew each time that it is lent. */
function coreOf(connection: MysqlConnection): CoreConnection {
  return (connection as unknown as { connection: CoreConnection }).connection;
}

function sessionOf(connection: MysqlConnection, hasDefaultCast: boolean): SqlSession {
  // The pool's own `typeCast` is for the app's rows. Only another function overrides one.
  const session = fromMysql2<MysqlQueryable>(
    hasDefaultCast
      ? connection
      : {
          query: (options) => connection.query({ ...options, ...DEFAULT_CAST }),
          execute: (options, values) => connection.execute({ ...options, ...DEFAULT_CAST }, values),
        },
  );
  // The promise wrapper captures a stack for each statement, which would take a fifth of a transaction's time.
  const runText = (sql: string): Promise<number> =>
    new Promise((resolve, reject) => {
      coreOf(connection).query(sql, (error, result) =>
        error ? reject(error) : resolve(result.affectedRows),
      );
    });
  return { ...session, run: (sql, values) => (values?.length ? session.run(sql, values) : runText(sql)) };
}
