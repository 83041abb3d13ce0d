import type { StoredRecord, Write, WriteResult } from '../../ledger/store.js';
import type { Ending, SqlSession, StoreTransaction } from '../../ledger/store-transactions.js';
import { GuardedClient } from '../../sql/guarded-client.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import type { PooledConnection } from '../relational/pooled-connection.js';
import type { TransactionRecords } from '../relational/savepoint.js';
import type { MysqlConnection } from './driver.js';
import type { Statements } from './statements.js';
import { applyWrites, type Setting } from './writing.js';

/** A deadlock, a write that MariaDB's snapshot isolation refuses, or a lock timeout. */
export function isConflict(error: unknown): boolean {
  return hasSqlCode(error, '1213', '1020', '1205');
}

/**
 * The records as a transaction of the user's sees them. A duplicate waits for the first one's commit: a named lock would
 * stay behind on their connection if their ORM ended the transaction under us.
 */
export function recordsWithin(
  statements: Statements,
  session: SqlSession,
  screen: Setting['screen'] = async () => {},
): TransactionRecords {
  return {
    read: (ids) => statements.read(session, ids),
    write: (writes) => applyWrites(statements, session, { screen, atomically: (work) => work() }, writes),
  };
}

/**
 * The insert decides, and a named lock only keeps duplicates from waiting for it: they would hold their connections,
 * and deadlock if the first rolled back.
 */
function namedLocks(
  session: SqlSession,
  prefix: string,
): { screen: Setting['screen']; releasing(): string[] } {
  const held: string[] = [];
  return {
    screen: async (ids, refusals) => {
      const tries = ids.map((id) => `GET_LOCK('${prefix}${id}',0) IS TRUE`);
      const [row] = await session.rows<{ won: unknown }>(`SELECT CONCAT(${tries.join()}) AS won`);
      const won = String(row?.won);
      ids.forEach((id, at) => (won[at] === '1' ? held.push(id) : refusals.set(id, false)));
    },
    releasing: () =>
      held.length > 0 ? [`DO ${held.map((id) => `RELEASE_LOCK('${prefix}${id}')`).join()}`] : [],
  };
}

export interface Setup {
  /** Named locks are shared by all of a server's databases. */
  lockPrefix: string;
  /** A pool that does not would refuse the caller's next statement, for want of the connection that we are tidying. */
  poolWaits: boolean;
}

/**
 * It turns autocommit off, rather than beginning: after a deadlock has ended the transaction, statements that were
 * already queued would otherwise commit one by one.
 */
export class MysqlTransaction<Client extends MysqlConnection> implements StoreTransaction<Client> {
  readonly client: Client;
  readonly session: SqlSession;
  readonly #connection: PooledConnection<Client>;
  readonly #locks: ReturnType<typeof namedLocks>;
  readonly #records: TransactionRecords;
  readonly #guard: GuardedClient<Client>;
  readonly #poolWaits: boolean;
  #begun: Promise<unknown> | undefined;

  constructor(
    connection: PooledConnection<Client>,
    statements: Statements,
    { lockPrefix, poolWaits }: Setup,
  ) {
    this.#connection = connection;
    this.#poolWaits = poolWaits;
    this.session = connection.session;
    this.#locks = namedLocks(this.session, lockPrefix);
    this.#records = recordsWithin(statements, this.session, this.#locks.screen);
    this.#guard = new GuardedClient(connection.client, (error) => {
      if (isConflict(error)) this.#guard.end();
      return isConflict(error);
    });
    this.client = this.#guard.client;
  }

  read(ids: readonly string[]): Promise<StoredRecord[]> {
    return this.#records.read(ids);
  }

  async write(writes: readonly Write[]): Promise<WriteResult[]> {
    await (this.#begun ??= this.session.run('SET autocommit = 0'));
    return this.#records.write(writes);
  }

  async commit(writes: readonly Write[]): Promise<Ending> {
    this.#guard.end();
    let sent = false;
    try {
      const results = await this.write(writes);
      if (this.#guard.failure) throw this.#guard.failure;
      if (results.some((result) => result !== true))
        return await this.rollBack().then(() => ({ type: 'escaped' }));
      sent = true;
      await this.session.run('COMMIT');
    } catch (cause) {
      const lost = sent && this.#connection.broken;
      const ending = await this.rollBack(cause);
      return lost ? { type: 'lost', cause } : ending;
    }
    // The caller need not wait: a duplicate that still meets a lock reads the committed record.
    const released = this.#release();
    if (!this.#poolWaits) await released;
    return { type: 'committed' };
  }

  async rollBack(cause?: unknown): Promise<Ending> {
    this.#guard.end();
    await this.#connection.tidy('ROLLBACK');
    await this.#release();
    return { type: 'rolled-back', cause };
  }

  async #release(): Promise<void> {
    // Queued together, so that both are ahead of a `pool.end()`.
    await Promise.all(
      ['SET autocommit = 1', ...this.#locks.releasing()].map((sql) => this.#connection.tidy(sql)),
    );
    this.#connection.release();
  }
}
