import { messageOf, RetrysafeError } from '../../base/errors.js';
import {
  type Dialect,
  dataLossError,
  ServerChangedError,
  type ServerIdentity,
  type SqlSession,
  type Store,
  type StoreTransaction,
  sampleOfLowestIds,
} from '../../ledger/front.js';
import { type Tables, tablesOf } from '../../sql/tables.js';
import { Connections } from './connections.js';
import { leased } from './leased-transaction.js';
import type { Driver, Emitter, PooledConnection } from './pooled-connection.js';
import { Reserve } from './reserve.js';
import { joinTransaction, type TransactionRecords } from './savepoint.js';

/** Tries at one of the store's own writes, when the database undoes it in favour of another. */
const MAX_TRIES = 8;

/**
 * The role and the schemas of a pool's sessions, as the first store to open on it found them. Handlers may change
 * both, also for later users of their connection. Our statements go by these, and leave the session as it is.
 */
export interface SessionDefaults {
  /** For a session that is in no transaction. If `work` is denied under another role, it is called again under ours. */
  withOwnRole<T>(session: SqlSession, work: () => Promise<T>): Promise<T>;
  schemaOf(session: SqlSession, table: string): Promise<string | undefined>;
}

/** A store's work once it is open. */
export interface Backend<Client extends Emitter> {
  /** On a session that is in no transaction. */
  outside(session: SqlSession): Required<Pick<Store, 'write' | 'read' | 'list' | 'postpone' | 'expired'>>;
  /** In a transaction of the user's. */
  within(session: SqlSession): TransactionRecords;
  begin(connection: PooledConnection<Client>): StoreTransaction<Client>;
}

export interface PooledStoreParts<Client extends Emitter, Defaults> {
  dialect: Dialect;
  driver: Driver<Client>;
  tables: Tables;
  allowDataLoss: boolean;
  chainsWrites?: boolean;
  readDefaults(session: SqlSession): Promise<Defaults>;
  /** Checks the pool, and migrates. `tables` have qualified names. */
  open(session: SqlSession, tables: Tables, defaults: Defaults): Promise<Backend<Client>>;
  /** As a store's, for a server that shows how far its replicas have come. */
  replicaLag?: (session: SqlSession, position?: string) => Promise<string | undefined>;
  isConflict: (error: unknown) => boolean;
}

/** Stores on one pool share these, so that together they keep only one connection, and agree on where tables are. */
const pools = new WeakMap<object, { connections: unknown; reserve: unknown; defaults?: unknown }>();

/** A store on a database server, through the user's pool. */
export function pooledStore<Client extends Emitter, Defaults extends SessionDefaults>(
  parts: PooledStoreParts<Client, Defaults>,
): Store<Client> {
  const { dialect, driver, tables, isConflict } = parts;
  if (!pools.has(driver.pool)) {
    const connections = new Connections(driver);
    pools.set(driver.pool, { connections, reserve: new Reserve(connections) });
  }
  const shared = pools.get(driver.pool) as {
    connections: Connections<Client>;
    reserve: Reserve<Client>;
    defaults: Defaults;
  };
  const { connections, reserve } = shared;
  let backend: Backend<Client>;

  function isOn(instance: string | undefined): boolean {
    return instance === undefined || instance === connections.instance;
  }

  async function borrow<T>(work: (session: SqlSession) => Promise<T>, isPrompt = false): Promise<T> {
    const connection = await connections.take();
    connection.isPrompt = isPrompt;
    try {
      return await work(connection.session);
    } finally {
      connection.release();
    }
  }

  const connect: typeof borrow = (work, isPrompt) =>
    borrow((session) => shared.defaults.withOwnRole(session, () => work(session)), isPrompt);
  const promptly = <T>(
    work: (records: ReturnType<typeof backend.outside>) => Promise<T>,
    instance?: string,
  ): Promise<T> =>
    connect(
      (session) =>
        isOn(instance) ? work(backend.outside(session)) : Promise.reject(new ServerChangedError()),
      true,
    );
  const schemaOf = (table: string): Promise<string | undefined> =>
    borrow((session) => shared.defaults.schemaOf(session, table));
  const list: Store['list'] = (query) => connect((session) => backend.outside(session).list(query));

  async function identify(): Promise<ServerIdentity> {
    const { instance, history, losesOnRestart, dataLoss } = await reserve.use((connection) =>
      connections.describe(connection),
    );
    if (dataLoss && !parts.allowDataLoss) throw dataLossError(driver.name, dataLoss);
    return { instance, history, losesOnRestart };
  }

  return {
    async open(limits = connections.limits) {
      connections.limits = limits;
      await identify();
      shared.defaults ??= await borrow((session) => parts.readDefaults(session));
      const qualified = tablesOf(dialect, tables.name, await schemaOf(tables.main));
      backend = await connect((session) => parts.open(session, qualified, shared.defaults));
    },
    identify,
    replicaLag: (instance, position) =>
      reserve.use(async ({ session }) => {
        if (!isOn(instance)) throw new ServerChangedError();
        return parts.replicaLag?.(session, position);
      }),
    write: (writes, maxResultBytes, instance) =>
      reserve.use(async (connection) => {
        if (!isOn(instance)) throw new ServerChangedError();
        const { session } = connection;
        for (let tries = 1; ; tries++) {
          try {
            const results = await shared.defaults.withOwnRole(session, () =>
              backend.outside(session).write(writes, maxResultBytes, instance),
            );
            connections.noteWrite();
            return results;
          } catch (cause) {
            if (connection.broken) throw new RetrysafeError('STORE_UNAVAILABLE', messageOf(cause), { cause });
            if (driver.isReadOnly(cause))
              throw new RetrysafeError('STORE_INCOMPATIBLE', messageOf(cause), { cause });
            if (tries === MAX_TRIES || !isConflict(cause)) throw cause;
          }
        }
      }),
    read: (ids, maxResultBytes, instance) =>
      promptly((records) => records.read(ids, maxResultBytes, instance), instance),
    list,
    postpone: (postponements, instance) =>
      promptly((records) => records.postpone(postponements, instance), instance).catch((error: unknown) => {
        // Another process has written to one of them. Those that are still due are found again.
        if (isConflict(error)) return postponements.map(() => false);
        throw error;
      }),
    // Both databases list in order of id.
    sample: async (limit) => sampleOfLowestIds((await list({ limit })).records, limit),
    expired: (limit) => promptly((records) => records.expired(limit)),
    close: async () => {},
    hold: () => reserve.hold(),
    overlaps: driver.poolSize > 1,
    chainsWrites: parts.chainsWrites,
    archives: true,
    transactions: {
      dialect,
      connect: (work) => connect(work),
      async begin(instance) {
        const connection = await connections.take();
        if (isOn(instance)) return leased(backend.begin(connection), connection);
        connection.release();
        throw new ServerChangedError();
      },
      join: (session) => joinTransaction({ dialect, isConflict }, session, backend.within(session)),
      schemaOf,
      isConflict,
    },
  };
}
