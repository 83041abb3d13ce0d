import { setTimeout as sleep } from 'node:timers/promises';
import { RetrysafeError } from '../../base/errors.js';
import type { SqlSession } from '../../ledger/store-transactions.js';
import { isInTransaction, type SqliteDatabase, type SqliteStatement } from '../../sql/drivers.js';
import { hasSqlMessage } from '../../sql/sql-errors.js';
import { SHORT_WAIT } from './database.js';

/** Under the ledger's default timeout, so that the caller hears the cause. */
const LOCK_TIMEOUT_MS = 4000;
const MAX_POLL_MS = 20;
const MAX_STATEMENTS = 200;

const connections = new WeakMap<SqliteDatabase, Connection>();

export function isLocked(error: unknown): boolean {
  return hasSqlMessage(error, /database is locked|within a transaction|inside a transaction/);
}

/** One database handle: its prepared statements, whose turn it is to use it, and its waiting for the write lock. */
export class Connection {
  readonly database: SqliteDatabase;
  /** For whoever has the turn. */
  readonly session: SqlSession;
  readonly #statements = new Map<string, SqliteStatement>();
  readonly #waiting: (() => void)[] = [];
  readonly #own: boolean;
  #taken = false;

  /** A handle has one transaction at a time, so all stores on it stand in one queue. */
  static of(database: SqliteDatabase, own: boolean): Connection {
    if (!connections.has(database)) connections.set(database, new Connection(database, own));
    return connections.get(database) as Connection;
  }

  private constructor(database: SqliteDatabase, own: boolean) {
    this.#own = own;
    this.database = database;
    this.session = {
      client: database,
      dialect: 'sqlite',
      isTransaction: () => isInTransaction(database) === true,
      rows: (sql, values = []) => this.whenFree(() => this.statement(sql).all(...values) as never[]),
      run: (sql, values = []) => this.whenFree(() => Number(this.statement(sql).run(...values).changes)),
    };
  }

  statement(sql: string): SqliteStatement {
    let statement = this.#statements.get(sql);
    if (!statement) {
      statement = this.database.prepare(sql);
      if (this.#statements.size === MAX_STATEMENTS) this.#statements.clear();
      this.#statements.set(sql, statement);
    }
    return statement;
  }

  /**
   * Waits for our earlier callers, and for any transaction that the user has open on this handle, then runs `first`.
   * Unless that throws, the caller has the turn, and must call `pass`.
   */
  async takeTurn<T>(first: () => T): Promise<T> {
    if (this.#taken) await new Promise<void>((wake) => this.#waiting.push(wake));
    this.#taken = true;
    try {
      return await this.whenFree(() => {
        this.#assertNoTransaction();
        return first();
      });
    } catch (error) {
      this.pass();
      throw error;
    }
  }

  pass(): void {
    const next = this.#waiting.shift();
    if (next) next();
    else this.#taken = false;
  }

  /** Runs `work` outside any transaction: what another has written may yet be rolled back. */
  async alone<T>(work: () => T): Promise<T> {
    const result = await this.takeTurn(work);
    this.pass();
    return result;
  }

  /** Runs `work` in a transaction of its own, with the write lock. */
  transact<T>(work: () => T): Promise<T> {
    return this.alone(() => {
      this.statement('BEGIN IMMEDIATE').run();
      try {
        const result = work();
        this.statement('COMMIT').run();
        return result;
      } catch (error) {
        this.rollBack();
        throw error;
      }
    });
  }

  /** Tries `work` until no lock is in its way. SQLite's own waiting would stop the event loop. */
  async whenFree<T>(work: () => T): Promise<T> {
    let giveUpAt: number | undefined;
    let wasInTransaction: boolean | undefined;
    for (let tries = 0; ; tries++) {
      try {
        // The user may have begun one on the handle while we waited, and `work` must not join it.
        if (wasInTransaction === false) this.#assertNoTransaction();
        return this.#own || isInTransaction(this.database) ? work() : this.#withShortWait(work);
      } catch (cause) {
        if (!isLocked(cause)) throw cause;
        wasInTransaction ??= isInTransaction(this.database);
        giveUpAt ??= performance.now() + LOCK_TIMEOUT_MS;
        if (performance.now() > giveUpAt) {
          const message = `another transaction has held the SQLite database for over ${LOCK_TIMEOUT_MS} ms.`;
          throw new RetrysafeError('STORE_UNAVAILABLE', message);
        }
        await sleep(Math.min(MAX_POLL_MS, 1 + tries / 50));
      }
    }
  }

  /** False if there was nothing to undo. After some errors, a full disk among them, SQLite rolls back by itself. */
  rollBack(): boolean {
    try {
      this.database.exec('ROLLBACK');
      return true;
    } catch {
      return false;
    }
  }

  #assertNoTransaction(): void {
    if (isInTransaction(this.database)) throw new Error('database is locked');
  }

  /** The user's own timeout, 5 s in better-sqlite3, would also stop a holder of the lock that is in this process. */
  #withShortWait<T>(work: () => T): T {
    const { timeout } = this.database.prepare('PRAGMA busy_timeout').get() as { timeout: number | bigint };
    this.database.exec(SHORT_WAIT);
    try {
      return work();
    } finally {
      this.database.exec(`PRAGMA busy_timeout = ${timeout}`);
    }
  }
}
