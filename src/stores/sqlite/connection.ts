import { setTimeout as sleep } from 'node:timers/promises';
import { RetrysafeError } from '../../base/errors.js';
import type { SqlSession } from '../../ledger/front.js';
import { isInTransaction, type SqliteDatabase, type SqliteStatement } from '../../sql/drivers.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import { SHORT_WAIT } from './database.js';

/** Under the ledger's default timeout, so that the caller hears the cause. */
const LOCK_TIMEOUT_MS = 4000;
const MAX_POLL_MS = 20;
const MAX_STATEMENTS = 200;

const connections = new WeakMap<SqliteDatabase, SqliteConnection>();

export function isLocked(error: unknown): boolean {
  return hasSqlCode(error, 'SQLITE_BUSY');
}

/**
 * One database handle: its prepared statements, the queue of our callers, and the wait for the write lock.
 *
 * While a transaction of ours is open on a handle of the user's, the handle is read-only between our calls. A write by
 * other code would otherwise join that transaction, and vanish with its rollback.
 */
export class SqliteConnection {
  readonly database: SqliteDatabase;
  /** For the caller who has acquired the handle. */
  readonly session: SqlSession;
  readonly #statements = new Map<string, SqliteStatement>();
  readonly #waiting: (() => void)[] = [];
  readonly #own: boolean;
  /** Throws once the database's file is no longer at its path. The store sets it when it opens. */
  assertInPlace: (addsRecord: boolean) => void = () => {};
  #taken = false;
  #isReadOnly = false;

  /** A handle has one transaction at a time, so all stores on it share one queue. */
  static of(database: SqliteDatabase, own: boolean): SqliteConnection {
    if (!connections.has(database)) connections.set(database, new SqliteConnection(database, own));
    return connections.get(database) as SqliteConnection;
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
   * Unless that throws, the caller has the handle, and must call `release`.
   */
  async acquire<T>(first: () => T): Promise<T> {
    if (this.#taken) await new Promise<void>((wake) => this.#waiting.push(wake));
    this.#taken = true;
    try {
      return await this.whenFree(() => {
        this.#assertNoTransaction();
        return first();
      });
    } catch (error) {
      this.release();
      throw error;
    }
  }

  release(): void {
    try {
      this.#setReadOnly(false);
    } catch {
      // The handle is closed, or busy with an iterator. Our next caller tries again.
    }
    const next = this.#waiting.shift();
    if (next) next();
    else this.#taken = false;
  }

  /** Runs `work` outside any transaction: what another has written may yet be rolled back. */
  async alone<T>(work: () => T): Promise<T> {
    const result = await this.acquire(work);
    this.release();
    return result;
  }

  /** Runs `work` in a transaction of its own, with the write lock. */
  transact<T>(work: () => T): Promise<T> {
    return this.alone(() => {
      this.assertInPlace(true);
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
        return this.allowingWrites(
          this.#own || isInTransaction(this.database) ? work : () => this.#withShortWait(work),
        );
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

  /** Runs synchronous `work` of the caller who has the handle. */
  allowingWrites<T>(work: () => T): T {
    if (this.#own) return work();
    const wasFree = !isInTransaction(this.database);
    const wasReadOnly = this.#isReadOnly;
    this.#setReadOnly(false);
    try {
      return work();
    } finally {
      // A transaction is ours if `work` began it, or if it was ours before.
      this.#setReadOnly((wasFree || wasReadOnly) && isInTransaction(this.database) === true);
    }
  }

  /** Lets a statement that a handler has prepared write, for as long as `isOpen`. */
  allowWritesOf(statement: SqliteStatement, isOpen: () => boolean): SqliteStatement {
    if (this.#own) return statement;
    for (const name of ['run', 'get', 'all'] as const) {
      const method: (...values: unknown[]) => unknown = statement[name].bind(statement);
      const value = (...values: unknown[]): unknown =>
        isOpen() ? this.allowingWrites(() => method(...values)) : method(...values);
      Object.defineProperty(statement, name, { value, writable: true, configurable: true });
    }
    // An iterator would write only later, at its first step.
    return Object.defineProperty(statement, 'iterate', {
      value: (...values: unknown[]) => statement.all(...values).values(),
    });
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

  #setReadOnly(isReadOnly: boolean): void {
    if (isReadOnly === this.#isReadOnly) return;
    this.database.exec(`PRAGMA query_only = ${isReadOnly}`);
    this.#isReadOnly = isReadOnly;
  }

  #assertNoTransaction(): void {
    if (isInTransaction(this.database))
      throw Object.assign(new Error('the handle is in a transaction.'), { code: 'SQLITE_BUSY' });
  }

  /** The user's own timeout, 5 s in better-sqlite3, would stop the event loop, and with it any holder of the lock in this process. */
  #withShortWait<T>(work: () => T): T {
    const { timeout } = this.statement('PRAGMA busy_timeout').get() as { timeout: number | bigint };
    this.database.exec(SHORT_WAIT);
    try {
      return work();
    } finally {
      this.database.exec(`PRAGMA busy_timeout = ${timeout}`);
    }
  }
}
