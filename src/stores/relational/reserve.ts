import { setImmediate } from 'node:timers';
import type { Connections } from './connections.js';
import type { Emitter, PooledConnection } from './pooled-connection.js';

/**
 * Keeps one connection of a pool while attempts are running. Their leases must be renewed even when the user's
 * handlers have taken all the others. At other times the pool is whole, and can be ended.
 */
export class Reserve<Client extends Emitter> {
  readonly #connections: Connections<Client>;
  /** Callers who found the kept connection in use. Each gets that or one from the pool, whichever is free first. */
  readonly #waiting = new Set<(connection: PooledConnection<Client>) => void>();
  #idle: PooledConnection<Client> | undefined;
  #holds = 0;

  constructor(connections: Connections<Client>) {
    this.#connections = connections;
  }

  /** Returns a function that ends the hold. */
  hold(): () => void {
    this.#holds++;
    return () => {
      this.#holds--;
      this.#releaseSoon();
    };
  }

  async use<T>(work: (connection: PooledConnection<Client>) => Promise<T>): Promise<T> {
    if (this.#idle && !this.#isUsable(this.#idle)) this.#release();
    const kept = this.#idle;
    this.#idle = undefined;
    const connection = kept ?? (await this.#wait());
    try {
      return await work(connection);
    } finally {
      this.#giveBack(connection);
    }
  }

  #wait(): Promise<PooledConnection<Client>> {
    return new Promise((resolve, reject) => {
      this.#waiting.add(resolve);
      this.#connections.take().then(
        (connection) => (this.#waiting.delete(resolve) ? resolve(connection) : this.#giveBack(connection)),
        (error: unknown) => this.#waiting.delete(resolve) && reject(error),
      );
    });
  }

  #giveBack(connection: PooledConnection<Client>): void {
    const [next] = this.#waiting;
    if (this.#idle || this.#connections.driver.poolSize === 1 || !this.#isUsable(connection)) {
      connection.release();
    } else if (next) {
      this.#waiting.delete(next);
      next(connection);
    } else {
      this.#idle = connection;
      this.#releaseSoon();
    }
  }

  #isUsable(connection: PooledConnection<Client>): boolean {
    return !connection.broken && this.#connections.isCurrent(connection);
  }

  /** Waits one event-loop turn, since an attempt asks for its hold just after its claim is written. */
  #releaseSoon(): void {
    if (this.#holds === 0) setImmediate(() => this.#holds === 0 && this.#release());
  }

  #release(): void {
    this.#idle?.release();
    this.#idle = undefined;
  }
}
