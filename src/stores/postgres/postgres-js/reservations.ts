import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { systemClock } from '../../../base/system-clock.js';
import { isVersion3, type Pool, takeFromVersion4 } from './connection.js';
import { ReservedClient } from './reserved-client.js';
import { takeFromVersion3 } from './version-3.js';

/** After this a connection goes back to the pool, so that the app's own queries get their turn. */
const MAX_REUSE_MS = 20;
/** The pool ties each request to one of its places, which may be stuck while others are free. After this we ask again. */
const OVERDUE_MS = 500;

interface Waiter {
  resolve(client: ReservedClient): void;
  reject(error: unknown): void;
}

/**
 * Lends the connections of a pool of postgres.js. Taking one from it costs a round trip, so one that comes back is
 * passed to the next caller who is waiting, or who arrives within one event-loop turn.
 */
export class Reservations {
  readonly #pool: Pool;
  readonly #waiting: Waiter[] = [];
  readonly #idle = new Set<ReservedClient>();
  /** How many connections we have asked the pool for, and not got yet. */
  #asked = 0;
  /** A timer for each of those requests that is not overdue. */
  readonly #expected = new Set<NodeJS.Timeout>();

  constructor(pool: Pool) {
    this.#pool = pool;
  }

  take(): Promise<ReservedClient> {
    for (const client of this.#idle) {
      this.#idle.delete(client);
      if (client.isIdle) return Promise.resolve(client);
    }
    return new Promise((resolve, reject) => {
      this.#waiting.push({ resolve, reject });
      this.#ask();
    });
  }

  giveBack(client: ReservedClient): void {
    if (!client.isIdle || systemClock.now() - client.takenAt > MAX_REUSE_MS) client.release();
    else this.#pass(client);
  }

  #pass(client: ReservedClient): void {
    const next = this.#waiting.shift();
    if (next) return next.resolve(client);
    this.#idle.add(client);
    setImmediate(() => this.#idle.delete(client) && client.release());
  }

  #ask(): void {
    if (this.#expected.size >= this.#waiting.length || this.#asked >= this.#pool.options.max) return;
    const timer = setTimeout(() => {
      this.#expected.delete(timer);
      this.#ask();
    }, OVERDUE_MS).unref();
    const onAnswer = (): void => {
      this.#asked--;
      this.#expected.delete(timer);
      clearTimeout(timer);
    };
    this.#asked++;
    this.#expected.add(timer);
    (isVersion3(this.#pool) ? takeFromVersion3 : takeFromVersion4)(this.#pool).then(
      (connection) => {
        onAnswer();
        this.#pass(new ReservedClient(connection));
        this.#ask();
      },
      (error: unknown) => {
        onAnswer();
        if (this.#expected.size < this.#waiting.length) this.#waiting.shift()?.reject(error);
        this.#ask();
      },
    );
  }
}
