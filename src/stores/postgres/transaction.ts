import type { StoredRecord, Write, WriteResult } from '../../ledger/store.js';
import type { Ending, SqlSession, StoreTransaction } from '../../ledger/store-transactions.js';
import { GuardedClient } from '../../sql/guarded-client.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import type { PooledConnection } from '../relational/pooled-connection.js';
import type { PgClient } from './driver.js';
import { isLone, resultsOf, type Statements, type Written } from './statements.js';

const ALREADY_FAILED = '25P02';

/** BEGIN travels with the claim and COMMIT with the result, so the ledger adds no round trip to a transaction. */
export class PostgresTransaction<Client extends PgClient> implements StoreTransaction<Client> {
  readonly client: Client;
  readonly session: SqlSession;
  readonly #connection: PooledConnection<Client>;
  readonly #statements: Statements;
  readonly #guard: GuardedClient<Client>;
  #begun = false;

  constructor(connection: PooledConnection<Client>, statements: Statements) {
    this.#connection = connection;
    this.#statements = statements;
    this.#guard = new GuardedClient(connection.client, () => true);
    this.client = this.#guard.client;
    this.session = connection.session;
  }

  read(ids: readonly string[]): Promise<StoredRecord[]> {
    return this.#statements.read(this.session, ids);
  }

  async write(writes: readonly Write[]): Promise<WriteResult[]> {
    if (this.#begun) return this.#statements.writeWithin(this.session, writes);
    this.#begun = true;
    await this.#statements.prepared.consider(this.session);
    return this.#writeAlong('BEGIN', writes);
  }

  async commit(writes: readonly Write[]): Promise<Ending> {
    this.#guard.end();
    // Nothing has been sent, so a connection that is already dead has rolled back.
    if (this.#connection.broken) return this.rollBack(new Error('the connection to Postgres was lost.'));
    try {
      // After an error that the handler swallowed, our statement fails, where COMMIT would roll back in silence.
      const results = await this.#writeAlong('COMMIT', writes);
      this.#connection.release();
      return { type: results.every((result) => result === true) ? 'committed' : 'escaped' };
    } catch (error) {
      const lost = this.#connection.broken;
      const ending = await this.rollBack(
        hasSqlCode(error, ALREADY_FAILED) ? (this.#guard.failure ?? error) : error,
      );
      return lost ? { type: 'lost', cause: error } : ending;
    }
  }

  async rollBack(cause?: unknown): Promise<Ending> {
    this.#guard.end();
    // A handler that ran ROLLBACK itself has had its later statements committed one by one.
    const hasEnded = cause === undefined && this.#connection.client.getTransactionStatus?.() === 'I';
    await this.#connection.tidy('ROLLBACK');
    this.#connection.release();
    return hasEnded ? { type: 'escaped' } : { type: 'rolled-back', cause };
  }

  async #writeAlong(along: 'BEGIN' | 'COMMIT', writes: readonly Write[]): Promise<WriteResult[]> {
    if (isLone(writes)) {
      const applied = await this.#statements.prepared.execute(this.#connection, writes[0], along);
      if (applied !== undefined) return [applied];
    }
    const write = this.#statements.inlineWrite(writes);
    const sent = this.#connection.client.query(along === 'BEGIN' ? `BEGIN; ${write}` : `${write}; COMMIT`);
    // For a text of two statements, `pg` gives two results.
    const replies = (await this.#connection.watch(sent)) as unknown as { rows: Written[] }[];
    return resultsOf(writes, replies[along === 'BEGIN' ? 1 : 0]?.rows[0] as Written);
  }
}
