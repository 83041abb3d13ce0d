import type { ClientGuard } from '../../base/guarded-client.js';
import type {
  Ending,
  SqlSession,
  StoredRecord,
  StoreTransaction,
  Write,
  WriteResult,
} from '../../ledger/front.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import type { Emitter, PooledConnection } from '../relational/pooled-connection.js';
import type { PostgresDriver } from './driver.js';
import type { PostgresDefaults, Settings } from './session.js';
import { type PostgresStatements, resultsOf, type TextSession, type WriteReply } from './statements.js';

const ALREADY_FAILED = '25P02';

/** BEGIN travels with the claim and COMMIT with the result, so the ledger adds no round trip to a transaction. */
export class PostgresTransaction<Client extends Emitter, Tx> implements StoreTransaction<Tx> {
  readonly client: Tx;
  readonly session: SqlSession;
  readonly #driver: PostgresDriver<Client, Tx>;
  readonly #connection: PooledConnection<Client>;
  readonly #statements: PostgresStatements;
  readonly #defaults: PostgresDefaults;
  readonly #guard: ClientGuard<Tx>;
  readonly #ours: TextSession = { rows: (sql) => this.#ask(sql) as Promise<never[]> };
  /** Set once the transaction has begun. Says whether the handler has ended it. */
  #stopWatching: (() => boolean) | undefined;

  constructor(
    driver: PostgresDriver<Client, Tx>,
    connection: PooledConnection<Client>,
    statements: PostgresStatements,
    defaults: PostgresDefaults,
  ) {
    this.#driver = driver;
    this.#connection = connection;
    this.#statements = statements;
    this.#defaults = defaults;
    this.#guard = driver.guard(connection.client);
    this.client = this.#guard.client;
    this.session = connection.session;
  }

  read(ids: readonly string[], maxResultBytes?: number): Promise<StoredRecord[]> {
    return this.#statements.read(this.#ours, ids, maxResultBytes);
  }

  async write(writes: readonly Write[], maxResultBytes?: number): Promise<WriteResult[]> {
    if (writes.length > 1) return this.#statements.write(this.#ours, writes, maxResultBytes);
    return resultsOf(writes, (await this.#ask(this.#statements.inlineWrite(writes, false)))[0] as WriteReply);
  }

  async commit(writes: readonly Write[]): Promise<Ending> {
    this.#guard.end();
    // Nothing has been sent, so a connection that is already dead has rolled back.
    if (this.#connection.broken) return this.rollBack(new Error('the connection to Postgres was lost.'));
    const hasEnded = this.#stopWatching?.() === true;
    try {
      // Deferred triggers run first, while the role and the search path are the handler's. After an error that the
      // handler swallowed, that statement fails, where COMMIT would roll back in silence.
      const [written] = await this.#send(
        `SET CONSTRAINTS ALL IMMEDIATE; ${this.#defaults.takingRole}; ${this.#statements.inlineWrite(writes, true)}; COMMIT`,
      );
      this.#connection.release();
      const results = resultsOf(writes, written?.[0] as WriteReply);
      return { type: results.every((result) => result === true) ? 'committed' : 'escaped' };
    } catch (error) {
      const lost = this.#connection.broken;
      const ending = await this.#undo(
        hasEnded,
        hasSqlCode(error, ALREADY_FAILED) ? (this.#guard.failure ?? error) : error,
      );
      return lost && !hasEnded ? { type: 'lost', cause: error } : ending;
    }
  }

  rollBack(cause?: unknown): Promise<Ending> {
    this.#guard.end();
    return this.#undo(this.#stopWatching?.() === true, cause);
  }

  /** A handler that ended the transaction itself has had its later statements committed one by one. */
  async #undo(hasEnded: boolean, cause: unknown): Promise<Ending> {
    await this.#connection.cleanUp('ROLLBACK');
    this.#connection.release();
    return hasEnded ? { type: 'escaped' } : { type: 'rolled-back', cause };
  }

  /** Runs a statement of ours under our own settings, after BEGIN if it is the first. */
  async #ask(sql: string): Promise<unknown[]> {
    const replies = await this.#send(
      `${this.#stopWatching ? '' : this.#defaults.beginning(this.#connection.leaseMs)}${this.#defaults.entering}; ${sql}`,
    );
    this.#stopWatching ??= this.#driver.watchForEnd(this.#connection.client);
    await this.#defaults.leave(this.session, replies.at(-2)?.[0] as Settings);
    return replies.at(-1) ?? [];
  }

  #send(sql: string): Promise<unknown[][]> {
    return this.#connection.watch(this.#driver.queryAll(this.#connection.client, sql));
  }
}
