import { messageOf, RetrysafeError } from '../../base/errors.js';
import { sampleOfLowestIds } from '../../ledger/sample.js';
import type { Store, StoredRecord, StorePage, StoreQuery, Write, WriteResult } from '../../ledger/store.js';
import type { Dialect, SqlSession, StoreTransaction } from '../../ledger/store-transactions.js';
import { type Driver, type Emitter, PooledConnection, type Watched } from './pooled-connection.js';
import { Reserve } from './reserve.js';
import { joinTransaction, type TransactionRecords } from './savepoint.js';

/** Tries at one of the store's own writes, when the database undoes it in favour of another. */
const MAX_TRIES = 8;

export interface PooledStoreParts<Client extends Emitter> {
  dialect: Dialect;
  pool: object;
  poolSize: number;
  driver: Driver<Client>;
  statements: {
    /** On a connection that is in no transaction. */
    write(connection: Watched, writes: readonly Write[]): Promise<WriteResult[]>;
    read(session: SqlSession, ids: readonly string[]): Promise<StoredRecord[]>;
    list(session: SqlSession, query: StoreQuery): Promise<StorePage>;
    expired(session: SqlSession, limit: number): Promise<StoredRecord[]>;
  };
  /** Checks the server, and migrates. */
  prepare(session: SqlSession): Promise<void>;
  begin(connection: PooledConnection<Client>): StoreTransaction<Client>;
  within(session: SqlSession): TransactionRecords;
  isConflict: (error: unknown) => boolean;
}

/** A store on a database server, through the user's pool. */
export function pooledStore<Client extends Emitter>(parts: PooledStoreParts<Client>): Store<Client> {
  const { dialect, statements, isConflict } = parts;
  const take = (): Promise<PooledConnection<Client>> => PooledConnection.take(parts.driver);
  const reserve = Reserve.of(parts.pool, parts.poolSize, take);

  async function pooled<T>(work: (session: SqlSession) => Promise<T>): Promise<T> {
    const connection = await take();
    try {
      return await work(connection.session);
    } finally {
      connection.release();
    }
  }

  async function write(
    connection: PooledConnection<Client>,
    writes: readonly Write[],
  ): Promise<WriteResult[]> {
    for (let tries = 1; ; tries++) {
      try {
        return await statements.write(connection, writes);
      } catch (cause) {
        if (connection.broken) throw new RetrysafeError('STORE_UNAVAILABLE', messageOf(cause), { cause });
        if (tries === MAX_TRIES || !isConflict(cause)) throw cause;
      }
    }
  }

  return {
    open: () => pooled((session) => parts.prepare(session)),
    write: (writes) => reserve.use((connection) => write(connection, writes)),
    read: (ids) => pooled((session) => statements.read(session, ids)),
    list: (query) => pooled((session) => statements.list(session, query)),
    // Both list in order of id.
    sample: async (limit) =>
      sampleOfLowestIds((await pooled((session) => statements.list(session, { limit }))).records, limit),
    expired: (limit) => pooled((session) => statements.expired(session, limit)),
    close: async () => {},
    hold: () => reserve.hold(),
    archives: true,
    transactions: {
      dialect,
      connect: pooled,
      begin: async () => parts.begin(await take()),
      join: (session) => joinTransaction(dialect, session, parts.within(session)),
      isConflict,
    },
  };
}
