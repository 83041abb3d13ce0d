import { systemClock } from '../../../base/system-clock.js';
import type { Emitter } from '../../relational/pooled-connection.js';
import type { HeldConnection, PostgresJsBackend, PostgresJsSql, Query } from './connection.js';

/** For each of the driver's connections, a copy of its `PostgresJsBackend`, which is replaced when that changes. */
const cores = new WeakMap<PostgresJsBackend, PostgresJsBackend>();

/**
 * A connection of postgres.js that behaves as a client of `pg` does. It reports its end, and sends one statement at a
 * time: version 3 would never fail those that it had queued, and a pooler may mix up the answers.
 */
export class ReservedClient implements Emitter {
  /** Makes queries, which must be sent with `send`. */
  readonly sql: PostgresJsSql;
  /** The same object whenever the pool lends this connection. */
  readonly core: object;
  readonly takenAt = systemClock.now();
  /** Set by whoever sends a statement that ends a transaction. */
  hasEndedTransaction = false;
  readonly #connection: HeldConnection;
  readonly #listeners = new Set<() => void>();
  /** The first has been sent, unless the greeting is still out. */
  readonly #unanswered: Query[] = [];
  #isGreeted = false;
  #loss: Error | undefined;

  constructor(connection: HeldConnection) {
    const { backend } = connection;
    const known = cores.get(backend);
    if (known?.pid !== backend.pid || known.secret !== backend.secret) cores.set(backend, { ...backend });
    this.core = cores.get(backend) as object;
    this.sql = connection.sql;
    this.#connection = connection;
    connection.closed.catch((error: Error) => this.destroy(error));
    connection.greeting.then(
      () => {
        this.#isGreeted = true;
        this.#sendNext();
      },
      (error: Error) => this.destroy(error),
    );
  }

  /** Whether it is alive, and owes no answer. */
  get isIdle(): boolean {
    return !this.#loss && this.#unanswered.length === 0;
  }

  on(_event: 'error', listener: () => void): void {
    this.#listeners.add(listener);
  }

  off(_event: 'error', listener: () => void): void {
    this.#listeners.delete(listener);
  }

  /** Queues a query at once, so statements run in the order of these calls. */
  send(query: Query): Query {
    query.executed = true;
    if (this.#loss) {
      query.reject(this.#loss);
      return query;
    }
    const onAnswer = (): void => {
      void this.#unanswered.shift();
      this.#sendNext();
    };
    query.then(onAnswer, onAnswer);
    if (this.#unanswered.push(query) === 1 && this.#isGreeted) this.#sendNext();
    return query;
  }

  release(): void {
    if (!this.isIdle) this.destroy(new Error('the connection was given back with a statement still out.'));
    else if (this.#isGreeted) this.#connection.release();
    else
      this.#connection.greeting.then(
        () => this.release(),
        () => {},
      );
  }

  /** Closes the connection, and fails every statement on it. */
  destroy(error: Error): void {
    if (this.#loss) return;
    this.#loss = error;
    this.#connection.destroy(error);
    for (const listener of this.#listeners) listener();
    for (const query of this.#unanswered.splice(0)) query.reject(error);
  }

  #sendNext(): void {
    const [next] = this.#unanswered;
    if (next) this.#connection.send(next);
  }
}
