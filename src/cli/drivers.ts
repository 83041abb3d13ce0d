/** The command's own connections. The drivers are optional, and are loaded only for their URLs. */
import type { Pool as MysqlPool } from 'mysql2/promise';
import type { Pool as PgPool, PoolConfig } from 'pg';
import { invalid, messageOf, RetrysafeError } from '../base/errors.js';
import type { Store } from '../ledger/front.js';
import type { SqlStoreOptions } from '../stores/relational/options.js';
import type { StoreLocation } from './store-location.js';

const CONNECT_TIMEOUT_MS = 5000;

export interface Connected {
  store: Store;
  disconnect(): Promise<unknown> | void;
}

type ConnectStore = (address: string, options: SqlStoreOptions, allowNoAof?: boolean) => Promise<Connected>;

export const DRIVERS: Record<StoreLocation['type'], ConnectStore> = {
  async sqlite(path, options) {
    const { sqliteStore } = await import('../stores/sqlite/index.js');
    return { store: sqliteStore(path, options), disconnect() {} };
  },

  async postgres(url, options) {
    const { postgresStore } = await import('../stores/postgres/index.js');
    const pool = await createPgPool(url);
    return { store: postgresStore(pool, options), disconnect: () => pool.end() };
  },

  async mysql(url, options) {
    const { mysqlStore } = await import('../stores/mysql/index.js');
    const pool = await createMysqlPool(url);
    return { store: mysqlStore(pool, options), disconnect: () => pool.end().catch(ignore) };
  },

  async redis(url, { table: prefix, allowDataLoss }, allowNoAof) {
    const { redisStore } = await import('../stores/redis/index.js');
    const client = await connectRedis(url, await optional('redis', import('redis'))).catch(
      (cause: unknown) => {
        throw new RetrysafeError('STORE_UNAVAILABLE', `Cannot connect to Redis: ${messageOf(cause)}`, {
          cause,
        });
      },
    );
    return {
      store: redisStore(client, { prefix, allowDataLoss, allowNoAof }),
      disconnect: () => client.destroy(),
    };
  },
};

export const connectSqliteInThread: ConnectStore = async (path, options) => {
  const { sqliteStoreInThread } = await import('./sqlite-thread/store.js');
  return { store: sqliteStoreInThread(path, options), disconnect() {} };
};

export async function createPgPool(connectionString: string, more?: PoolConfig): Promise<PgPool> {
  const { default: pg } = await optional('pg', import('pg'));
  const pool = new pg.Pool({
    connectionString,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    keepAlive: true,
    ...more,
  });
  // With no listener, a connection whose server goes away would end the process.
  return pool.on('error', ignore).on('connect', (client) => client.on('error', ignore));
}

export async function createMysqlPool(uri: string): Promise<MysqlPool> {
  const { createPool } = await optional('mysql2', import('mysql2/promise'));
  return createPool({ uri, connectTimeout: CONNECT_TIMEOUT_MS });
}

/** Resolves to the module, or says how to install it. */
export async function optional<Module>(name: string, loading: Promise<Module>): Promise<Module> {
  try {
    return await loading;
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== 'ERR_MODULE_NOT_FOUND') throw cause;
    throw invalid(`This needs the package ${name}. Run: npm install ${name}`, { cause });
  }
}

type Redis = typeof import('redis');

/** If the URL is that of a cluster's node, this connects to the whole cluster. */
async function connectRedis(
  url: string,
  { createClient, createCluster }: Redis,
): Promise<
  Pick<ReturnType<Redis['createClient']>, 'destroy'> & import('../stores/redis/index.js').RedisClient
> {
  // The first connection is not retried, so that a wrong address fails at once. Later ones are.
  let answered = false;
  const socket = { connectTimeout: CONNECT_TIMEOUT_MS, reconnectStrategy: () => answered && 200 };
  const client = await createClient({ url, socket, disableOfflineQueue: true }).on('error', ignore).connect();
  answered = true;
  if (!(await client.info('cluster').catch(() => '')).includes('cluster_enabled:1')) return client;
  const { username, password } = client.options;
  client.destroy();
  const defaults = {
    username,
    password,
    socket: url.startsWith('rediss:') ? { ...socket, tls: true as const } : socket,
  };
  return createCluster({ rootNodes: [{ url }], defaults })
    .on('error', ignore)
    .connect();
}

export function ignore(): void {}
