/** The command's own connections. The drivers are optional, and are loaded only for their URLs. */
import { invalid, messageOf, RetrysafeError } from '../base/errors.js';
import type { Store } from '../ledger/store.js';
import type { SqlStoreOptions } from '../stores/relational/options.js';
import type { StoreLocation } from './store-location.js';

const CONNECT_TIMEOUT_MS = 5000;

export interface Connected {
  store: Store;
  disconnect(): Promise<unknown> | void;
}

type Connect = (address: string, options: SqlStoreOptions, allowDataLoss?: boolean) => Promise<Connected>;

export const DRIVERS: Record<StoreLocation['type'], Connect> = {
  async sqlite(path, options) {
    const { sqliteStore } = await import('../stores/sqlite/index.js');
    return { store: sqliteStore(path, options), disconnect() {} };
  },

  async postgres(connectionString, options) {
    const { default: pg } = await optional('pg', import('pg'));
    const { postgresStore } = await import('../stores/postgres/index.js');
    const pool = new pg.Pool({
      connectionString,
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      keepAlive: true,
    });
    return { store: postgresStore(pool.on('error', ignore), options), disconnect: () => pool.end() };
  },

  async mysql(uri, options) {
    const { createPool } = await optional('mysql2', import('mysql2/promise'));
    const { mysqlStore } = await import('../stores/mysql/index.js');
    const pool = createPool({ uri, connectTimeout: CONNECT_TIMEOUT_MS });
    return { store: mysqlStore(pool, options), disconnect: () => pool.end().catch(ignore) };
  },

  async redis(url, { table: prefix }, allowDataLoss) {
    const { redisStore } = await import('../stores/redis/index.js');
    const client = await connectRedis(url, await optional('redis', import('redis'))).catch(
      (cause: unknown) => {
        throw new RetrysafeError('STORE_UNAVAILABLE', `Cannot connect to Redis: ${messageOf(cause)}`, {
          cause,
        });
      },
    );
    return { store: redisStore(client, { prefix, allowDataLoss }), disconnect: () => client.destroy() };
  },
};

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

/** A URL of one node of a cluster stands for the cluster. */
async function connectRedis(
  url: string,
  { createClient, createCluster }: Redis,
): Promise<
  Pick<ReturnType<Redis['createClient']>, 'destroy'> & import('../stores/redis/index.js').RedisClient
> {
  // A wrong address fails at once. A server that has answered is waited for.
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

function ignore(): void {}
