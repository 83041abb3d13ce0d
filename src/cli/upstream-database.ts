/** The command's connections to an app's own database, in which it makes no ledger and changes no setting. */
import { statSync } from 'node:fs';
import { invalid } from '../base/errors.js';
import type { UpstreamDatabase } from '../gateway/receipts/table.js';
import type { Dialect, SqlSession } from '../ledger/front.js';
import { fromMysql2, fromPg } from '../sql/drivers.js';
import { createMysqlPool, createPgPool } from './drivers.js';
import type { StoreLocation } from './store-location.js';

/** A connection that has gone silent is dropped after this long. */
const STATEMENT_TIMEOUT_MS = 8000;

interface Connector extends Pick<UpstreamDatabase, 'connect'> {
  disconnect(): unknown;
}

const CONNECTORS: Record<Dialect, (address: string, mayCreate: boolean) => Promise<Connector>> = {
  async postgres(address) {
    const pool = await createPgPool(address, { query_timeout: STATEMENT_TIMEOUT_MS });
    return {
      async connect(work) {
        const client = await pool.connect();
        return lend(work, fromPg(client), (hasFailed) => client.release(hasFailed));
      },
      disconnect: () => pool.end(),
    };
  },

  async mysql(address) {
    const pool = await createMysqlPool(address);
    return {
      async connect(work) {
        const connection = await pool.getConnection();
        const timeout = STATEMENT_TIMEOUT_MS;
        const session = fromMysql2({
          query: (options) => connection.query({ ...options, timeout }),
          execute: (options, values) => connection.execute({ ...options, timeout }, values),
        });
        const prepared = (): ReturnType<typeof work> =>
          session.run('SET autocommit = 1, innodb_lock_wait_timeout = 1').then(() => work(session));
        return lend(prepared, session, (hasFailed) =>
          hasFailed ? connection.destroy() : connection.release(),
        );
      },
      disconnect: () => pool.end(),
    };
  },

  async sqlite(path, mayCreate) {
    const { openDatabase, SHORT_WAIT } = await import('../stores/sqlite/database.js');
    const { SqliteConnection } = await import('../stores/sqlite/connection.js');
    let open: { connection: ReturnType<typeof SqliteConnection.of>; inode: number } | undefined;
    return {
      connect(work) {
        const inode = statSync(path, { throwIfNoEntry: false })?.ino;
        if (inode === undefined && !mayCreate) throw invalid(`There is no database at ${path}.`);
        // A handle goes on reading a file that has been replaced, where it would find none of the app's new receipts.
        if (!open || open.inode !== inode) {
          open = { connection: SqliteConnection.of(openDatabase(path), true), inode: statSync(path).ino };
          open.connection.database.exec(`${SHORT_WAIT}; PRAGMA synchronous = FULL`);
        }
        return work(open.connection.session);
      },
      disconnect: () => open?.connection.database.close(),
    };
  },
};

/** Connects for the length of `work`. A SQLite file is created only with `mayCreate`, so that a mistyped path is noticed. */
export async function withUpstreamDatabase<T>(
  { type, address }: StoreLocation,
  work: (database: UpstreamDatabase) => Promise<T>,
  mayCreate = false,
): Promise<T> {
  if (type === 'redis')
    throw invalid("Receipts are kept in the app's own Postgres, MySQL or SQLite database, not in Redis.");
  const connector = await CONNECTORS[type](address, mayCreate);
  try {
    return await work({ dialect: type, connect: async (each) => connector.connect(each) });
  } finally {
    await connector.disconnect();
  }
}

/** After a failure the connection is dropped, since it may be to a server that is no longer the primary. */
async function lend<T>(
  work: (session: SqlSession) => Promise<T>,
  session: SqlSession,
  release: (hasFailed: boolean) => void,
): Promise<T> {
  let hasFailed = true;
  try {
    const result = await work(session);
    hasFailed = false;
    return result;
  } finally {
    release(hasFailed);
  }
}
