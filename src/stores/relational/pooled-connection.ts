import { messageOf, RetrysafeError } from '../../base/errors.js';
import type { SqlSession } from '../../ledger/store-transactions.js';
import type { Lent } from './reserve.js';

export interface Emitter {
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
}

/** What differs between the pools of two drivers. */
export interface Driver<Client> {
  /** The database's, for messages. */
  readonly name: string;
  take(): Promise<Client>;
  release(client: Client, broken: boolean): void;
  sessionOf(client: Client): SqlSession;
  /** Whether the server refused a statement and lives on. After any other error, nobody knows what it did. */
  isRefusal(error: unknown): boolean;
}

/** A connection's session, and its watch for statements that go past that session. */
export type Watched = Pick<PooledConnection<Emitter>, 'session' | 'watch'>;

/** A client that has been taken from a pool. */
export class PooledConnection<Client extends Emitter> implements Lent {
  readonly client: Client;
  readonly session: SqlSession;
  broken = false;
  readonly #driver: Driver<Client>;
  /** With no listener, a client whose server goes away ends the process. */
  readonly #onError = (): void => {
    this.broken = true;
  };

  static async take<Client extends Emitter>(driver: Driver<Client>): Promise<PooledConnection<Client>> {
    try {
      return new PooledConnection(driver, await driver.take());
    } catch (cause) {
      throw new RetrysafeError('STORE_UNAVAILABLE', `Cannot connect to ${driver.name}: ${messageOf(cause)}`, {
        cause,
      });
    }
  }

  private constructor(driver: Driver<Client>, client: Client) {
    const plain = driver.sessionOf(client);
    this.#driver = driver;
    this.client = client;
    this.session = {
      client,
      dialect: plain.dialect,
      isTransaction: () => plain.isTransaction(),
      rows: (sql, values) => this.watch(plain.rows(sql, values)),
      run: (sql, values) => this.watch(plain.run(sql, values)),
    };
    client.on('error', this.#onError);
  }

  /** Notes whether a statement's failure has broken the connection. */
  watch<T>(statement: Promise<T>): Promise<T> {
    return statement.catch((error: unknown) => {
      if (!this.#driver.isRefusal(error)) this.broken = true;
      throw error;
    });
  }

  /** Runs a statement that tidies up. If it fails, releasing the connection will close it, to the same effect. */
  async tidy(sql: string): Promise<void> {
    if (!this.broken) await this.session.run(sql).catch(this.#onError);
  }

  release(): void {
    if (!this.broken) this.client.off('error', this.#onError);
    this.#driver.release(this.client, this.broken);
  }
}
