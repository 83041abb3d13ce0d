import type { StoredRecord, Write, WriteResult } from '../../ledger/store.js';
import type { Ending, SqlSession, StoreTransaction } from '../../ledger/store-transactions.js';
import { GuardedClient } from '../../sql/guarded-client.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import type { PooledConnection } from '../relational/pooled-connection.js';
import type { PgClient } from './driver.js';
import { NOT_PREPARED } from './prepared.js';
import { resultsOf, type Statements, type Written } from './statements.js';

const ALREADY_FAILED = '25P02';

/** What `pg` gives for each statement of a text. A prepared write has only a count. */
interface Reply {
  rows: Written[];
  rowCount: number;
}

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

  write(writes: readonly Write[]): Promise<WriteResult[]> {
    if (this.#begun) return this.#statements.writeWithin(this.session, writes);
    this.#begun = true;
    return this.#beginWith(writes);
  }

  async commit(writes: readonly Write[]): Promise<Ending> {
    this.#guard.end();
    // Nothing has been sent, so a connection that is already dead has rolled back.
    if (this.#connection.broken) return this.rollBack(new Error('the connection to Postgres was lost.'));
    try {
      // After an error that the handler swallowed, our statement fails, where COMMIT would roll back in silence.
      const [reply] = await this.#both(this.#inline(writes), 'COMMIT');
      this.#connection.release();
      return { type: resultsIn(reply, writes).every((result) => result === true) ? 'committed' : 'escaped' };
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

  async #beginWith(writes: readonly Write[]): Promise<WriteResult[]> {
    const { prepared } = this.#statements;
    if (!prepared.areOn(this.session)) await prepared.consider(this.session);
    try {
      return resultsIn((await this.#both('BEGIN', this.#inline(writes)))[1], writes);
    } catch (error) {
      if (!hasSqlCode(error, NOT_PREPARED) || !prepared.areOn(this.session)) throw error;
      prepared.forget(this.session);
      await this.session.run('ROLLBACK');
      return this.#beginWith(writes);
    }
  }

  #inline(writes: readonly Write[]): string {
    return this.#statements.inlineWrite(writes, this.#statements.prepared.areOn(this.session));
  }

  #both(first: string, second: string): Promise<[Reply, Reply]> {
    return this.#connection.watch(this.#connection.client.query(`${first}; ${second}`)) as Promise<never>;
  }
}

function resultsIn({ rows: [written], rowCount }: Reply, writes: readonly Write[]): WriteResult[] {
  return written ? resultsOf(writes, written) : [rowCount === 1];
}
