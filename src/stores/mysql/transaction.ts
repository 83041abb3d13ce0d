import { GuardedClient, observing } from '../../base/guarded-client.js';
import type {
  Ending,
  SqlSession,
  StoredRecord,
  StoreTransaction,
  Write,
  WriteResult,
} from '../../ledger/front.js';
import { keptWrites } from '../../sql/dialects/mysql.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import type { Tables } from '../../sql/tables.js';
import type { PooledConnection } from '../relational/pooled-connection.js';
import type { TransactionRecords } from '../relational/savepoint.js';
import type { MysqlConnection } from './driver.js';
import type { MysqlDefaults } from './session.js';
import { MysqlStatements } from './statements.js';
import { applyWrites, type BatchMode, COMMIT, ROLLBACK } from './writing.js';

/** The flag for an open transaction, in the status that comes with the result of a write. */
const IN_TRANSACTION = 1;
/** A SET can take and release named locks, if it has a variable for the result. */
const LOCKS = '@retrysafe_locks';

/** What the transactions of one store share. */
export interface TransactionContext {
  tables: Tables;
  defaults: MysqlDefaults;
  /** Named locks are shared by all of a server's databases. */
  lockPrefix: string;
  /** A pool that does not wait would refuse the caller's next statement while we are still cleaning up its connection. */
  poolWaits: boolean;
}

/** A deadlock, a write that MariaDB's snapshot isolation refuses, or a lock timeout. */
export function isConflict(error: unknown): boolean {
  return hasSqlCode(error, '1213', '1020', '1205');
}

/**
 * The records as a transaction of the user's sees them. A duplicate waits for the first one's commit: a named lock would
 * stay behind on their connection if their ORM ended the transaction under us.
 */
export function recordsWithin(
  { tables, defaults }: TransactionContext,
  session: SqlSession,
  screening: Pick<BatchMode, 'screen' | 'insertsIf'> = { screen: async () => {} },
): TransactionRecords {
  const mode: BatchMode = { ...screening, atomically: (work) => work(), ifLocked: 'wait' };
  return {
    read: (ids, maxResultBytes) =>
      defaults.withOwnRole(session, () => new MysqlStatements(session, tables, maxResultBytes).read(ids)),
    write: (writes, maxResultBytes) =>
      defaults.withOwnRole(session, () =>
        applyWrites(new MysqlStatements(session, tables, maxResultBytes), mode, writes),
      ),
  };
}

/**
 * The insert decides, and a named lock only keeps duplicates from waiting for it: they would hold their connections,
 * and deadlock if the first rolled back.
 */
class NamedLocks {
  readonly #session: SqlSession;
  readonly #prefix: string;
  /** Releasing one that we did not get does nothing. */
  readonly #tried: string[] = [];

  constructor(session: SqlSession, prefix: string) {
    this.#session = session;
    this.#prefix = prefix;
  }

  readonly screen: BatchMode['screen'] = async (ids, refusals) => {
    const [row] = await this.#session.rows<{ won: unknown }>(
      `SELECT CONCAT(${ids.map((id) => this.taking(id)).join()}) AS won LIMIT 1`,
    );
    const won = String(row?.won);
    for (const [at, id] of ids.entries()) if (won[at] !== '1') refusals.set(id, false);
  };

  /** An expression that is 1 if it has got the lock, and else 0. */
  taking(id: string): string {
    this.#tried.push(id);
    return `GET_LOCK('${this.#prefix}${id}',0) IS TRUE`;
  }

  /** An expression that releases them all. */
  releasing(): string {
    return `CONCAT_WS('',0${this.#tried.map((id) => `,RELEASE_LOCK('${this.#prefix}${id}')`).join('')})`;
  }
}

/**
 * It turns autocommit off, rather than beginning: after a deadlock has ended the transaction, statements that were
 * already queued would otherwise commit one by one.
 */
export class MysqlTransaction<Client extends MysqlConnection> implements StoreTransaction<Client> {
  readonly client: Client;
  readonly session: SqlSession;
  readonly #connection: PooledConnection<Client>;
  readonly #locks: NamedLocks;
  readonly #context: TransactionContext;
  readonly #records: TransactionRecords;
  readonly #guard: GuardedClient<Client>;
  #begun: Promise<unknown> | undefined;
  /** How far the handler has gone. After its own ROLLBACK the claim is gone, and any further statement may commit. */
  #handler: 'idle' | 'working' | 'ended' | 'escaped' = 'idle';

  constructor(connection: PooledConnection<Client>, context: TransactionContext) {
    this.#connection = connection;
    this.#context = context;
    this.session = connection.session;
    this.#locks = new NamedLocks(this.session, context.lockPrefix);
    this.#records = recordsWithin(context, this.session, { screen: this.#locks.screen });
    const observe = observing(
      (error) => {
        if (!isConflict(error)) return;
        this.#guard.failure ??= error;
        this.#guard.end();
      },
      (result) => this.#onResult(Object(Object(result)[0])),
    );
    this.#guard = new GuardedClient(connection.client, (...call) => {
      if (this.#handler === 'idle') this.#handler = 'working';
      return observe(...call);
    });
    this.client = this.#guard.client;
  }

  read(ids: readonly string[], maxResultBytes?: number): Promise<StoredRecord[]> {
    return this.#records.read(ids, maxResultBytes);
  }

  async write(writes: readonly Write[], maxResultBytes?: number): Promise<WriteResult[]> {
    const [first] = writes;
    if (!this.#begun && writes.length === 1 && first?.type === 'insert') {
      // The usual start. Its lock is taken as the transaction begins, which saves a round trip.
      await this.#begin(`, ${LOCKS} = ${this.#locks.taking(first.id)}`);
      const screening = { screen: async () => {}, insertsIf: LOCKS };
      return recordsWithin(this.#context, this.session, screening).write(writes, maxResultBytes);
    }
    await this.#begin();
    return this.#records.write(writes, maxResultBytes);
  }

  async commit(writes: readonly Write[]): Promise<Ending> {
    this.#guard.end();
    let sent = false;
    try {
      // Asked first, so that the warnings of a deadlock are still there, and again for a statement that was not awaited.
      if (this.#guard.failure) throw this.#guard.failure;
      const results = await this.write(writes);
      if (this.#guard.failure) throw this.#guard.failure;
      if (results.some((result) => result !== true))
        return await this.rollBack().then(() => ({ type: 'escaped' }));
      sent = true;
      await this.session.run(COMMIT);
    } catch (cause) {
      const lost = sent && this.#connection.broken;
      const ending = await this.rollBack(cause);
      return lost ? { type: 'lost', cause } : ending;
    }
    // A duplicate that still meets a lock reads the committed record, so the caller waits only if a key was freed.
    const released = this.#release();
    if (!this.#context.poolWaits || writes.some(({ type }) => type === 'remove')) await released;
    return { type: 'committed' };
  }

  async rollBack(cause?: unknown): Promise<Ending> {
    this.#guard.end();
    const hasKept = async (): Promise<boolean> => this.#handler !== 'idle' && keptWrites(this.session);
    // A deadlock has already rolled back, and so has warned already.
    const keptBefore = await hasKept();
    await this.#connection.cleanUp(ROLLBACK);
    const hasEscaped = keptBefore || this.#handler === 'escaped' || (await hasKept());
    await this.#release();
    return hasEscaped ? { type: 'escaped' } : { type: 'rolled-back', cause };
  }

  #onResult({ serverStatus = IN_TRANSACTION }: { serverStatus?: number }): void {
    if (this.#handler !== 'working') this.#handler = 'escaped';
    // After a deadlock, statements that were already queued start a transaction that is never committed.
    else if (!(serverStatus & IN_TRANSACTION) && !this.#guard.failure) this.#handler = 'ended';
  }

  #begin(furtherSettings = ''): Promise<unknown> {
    // The server ends the transaction if it hears nothing of it for a lease.
    const seconds = Math.min(this.#context.defaults.waitTimeout, Math.ceil(this.#connection.leaseMs / 1000));
    return (this.#begun ??= this.session.run(
      `SET autocommit = 0, wait_timeout = ${seconds}${furtherSettings}`,
    ));
  }

  async #release(): Promise<void> {
    const { waitTimeout } = this.#context.defaults;
    await this.#connection.cleanUp(
      `SET autocommit = 1, wait_timeout = ${waitTimeout}, ${LOCKS} = ${this.#locks.releasing()}`,
    );
    this.#connection.release();
  }
}
