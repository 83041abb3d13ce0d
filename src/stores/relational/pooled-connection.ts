import { systemClock } from '../../base/system-clock.js';
import type { ServerIdentity, SqlSession, StoreLimits } from '../../ledger/front.js';

export interface Emitter {
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
}

/** What a connection says of the server at its other end. */
export interface ServerFacts extends ServerIdentity {
  /** Why no store can use it. */
  fault?: string | undefined;
  /** How it could lose a commit that it has acknowledged, and the setting that would stop that. */
  dataLoss?: string | undefined;
}

/** What differs between the pools of two drivers. */
export interface Driver<Client> {
  /** The database's, for messages. */
  readonly name: string;
  /** The same object for all stores on one pool. */
  readonly pool: object;
  readonly poolSize: number;
  take(): Promise<Client>;
  release(client: Client, broken: boolean): void;
  /** The same object whenever the pool lends this connection. */
  coreOf(client: Client): object;
  /** No driver has a public way to drop a connection without waiting for the server. */
  socketOf(client: Client): { destroy(error: Error): unknown } | undefined;
  /** Whether a statement is out, ours or a handler's. For a driver that objects to another being queued behind it. */
  isBusy?(client: Client): boolean;
  sessionOf(client: Client): SqlSession;
  describe(session: SqlSession): Promise<ServerFacts>;
  /** Whether the server refused a statement and the connection is still good. After any other error, nobody knows what it did. */
  isRefusal(error: unknown): boolean;
  /** Whether the server refused a write because it takes none, as a primary does after a switchover. */
  isReadOnly(error: unknown): boolean;
}

export interface Lender<Client extends Emitter> {
  readonly driver: Driver<Client>;
  readonly limits: StoreLimits;
  onRelease(connection: PooledConnection<Client>): void;
  /** Gives up on every connection that is as old as this one. */
  retire(connection: PooledConnection<Client>): void;
}

/** A client that has been taken from a pool. */
export class PooledConnection<Client extends Emitter> {
  readonly client: Client;
  readonly session: SqlSession;
  broken = false;
  /** Whether its statements must be answered within the store's timeout. A search or a handler's may take any time. */
  isPrompt = true;
  readonly #lender: Lender<Client>;
  #unanswered = 0;
  /** When the last answer came, or the first statement after it was sent. */
  #quietSince = 0;
  /** With no listener, a client whose server goes away ends the process. */
  readonly #onError = (): void => {
    this.broken = true;
  };

  constructor(lender: Lender<Client>, client: Client) {
    const plain = lender.driver.sessionOf(client);
    this.#lender = lender;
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

  /** How long the server should let a transaction on this connection stay silent. */
  get leaseMs(): number {
    return this.#lender.limits.leaseMs;
  }

  get isBusy(): boolean {
    return this.#lender.driver.isBusy?.(this.client) === true;
  }

  /** How long it has been waiting for an answer. */
  get silentMs(): number {
    return this.#unanswered > 0 ? systemClock.now() - this.#quietSince : 0;
  }

  /** Notes that a statement is out, and whether its failure has broken the connection. */
  watch<T>(statement: Promise<T>): Promise<T> {
    if (this.#unanswered++ === 0) this.#quietSince = systemClock.now();
    return statement.then(
      (result) => {
        this.#onAnswer();
        return result;
      },
      (error: unknown) => {
        this.#onAnswer();
        const { driver } = this.#lender;
        if (driver.isReadOnly(error)) this.#lender.retire(this);
        if (!driver.isRefusal(error)) this.broken = true;
        throw error;
      },
    );
  }

  /** Runs a statement that cleans up. If it fails, releasing the connection will close it, to the same effect. */
  async cleanUp(sql: string): Promise<void> {
    if (!this.broken) await this.session.run(sql).catch(this.#onError);
  }

  /** Closes the socket at once, which fails every statement on it. Whoever has the connection still releases it. */
  cut(reason: string): void {
    this.broken = true;
    this.#lender.driver.socketOf(this.client)?.destroy(new Error(reason));
  }

  release(): void {
    this.#lender.onRelease(this);
    if (!this.broken) this.client.off('error', this.#onError);
    this.#lender.driver.release(this.client, this.broken);
  }

  #onAnswer(): void {
    if (--this.#unanswered > 0) this.#quietSince = systemClock.now();
  }
}
