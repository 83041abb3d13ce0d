import { setImmediate, setTimeout } from 'node:timers';
import { messageOf, RetrysafeError } from '../../base/errors.js';
import type { StoreLimits } from '../../ledger/front.js';
import {
  type Driver,
  type Emitter,
  type Lender,
  PooledConnection,
  type ServerFacts,
} from './pooled-connection.js';

const LOOKS_PER_TIMEOUT = 5;
/**
 * A statement that waits for a lock looks silent too, and its session stays on the server after we have left. So each
 * time that nothing has been written between two silences, we wait this much longer, or we would use up the server's sessions.
 */
const PATIENCE_GROWTH = 4;

/**
 * Lends the connections of one pool, and keeps them all on a server that takes writes.
 *
 * A pool would go on lending connections to a former primary, or over a path that has gone silent. So each connection
 * is asked about its server when we first see it, and belongs to a generation. When one of them shows that the server
 * has changed, is read-only or is silent, its whole generation is retired, and the pool has to connect again.
 */
export class Connections<Client extends Emitter> implements Lender<Client> {
  readonly driver: Driver<Client>;
  limits: StoreLimits = { timeoutMs: 5000, leaseMs: 30_000 };
  /** The server of the current generation. */
  instance: string | undefined;
  readonly #generations = new WeakMap<object, number>();
  readonly #lent = new Set<PooledConnection<Client>>();
  /** Those that are being asked about their server, which no lock holds up. */
  readonly #asked = new Set<PooledConnection<Client>>();
  #generation = 0;
  #silences = 0;
  #isWatching = false;

  constructor(driver: Driver<Client>) {
    this.driver = driver;
  }

  async take(): Promise<PooledConnection<Client>> {
    // Each round closes a retired connection, so the pool soon has to make a new one.
    for (;;) {
      const client = await this.driver.take().catch((cause: unknown) => {
        const message = `Cannot connect to ${this.driver.name}: ${messageOf(cause)}`;
        throw new RetrysafeError('STORE_UNAVAILABLE', message, { cause });
      });
      const connection = new PooledConnection(this, client);
      this.#lent.add(connection);
      if (!this.#isWatching) this.#watch();
      const core = this.driver.coreOf(client);
      if (!this.#generations.has(core)) {
        this.#generations.set(core, this.#generation);
        await this.describe(connection).catch((error: unknown) => {
          connection.broken = true;
          connection.release();
          throw error;
        });
      }
      if (this.isCurrent(connection)) return connection;
      connection.release();
    }
  }

  /** Asks a connection about its server. Throws if no store can use that. */
  async describe(connection: PooledConnection<Client>): Promise<ServerFacts> {
    this.#asked.add(connection);
    const facts = await this.driver
      .describe(connection.session)
      .finally(() => this.#asked.delete(connection))
      .catch((cause: unknown) => {
        throw new RetrysafeError('STORE_UNAVAILABLE', messageOf(cause), { cause });
      });
    if (facts.fault) {
      this.retire(connection);
      throw new RetrysafeError('STORE_INCOMPATIBLE', facts.fault);
    }
    // An answer that comes late from a former server must not bring that server back.
    if (facts.instance !== this.instance && this.isCurrent(connection)) {
      if (this.instance !== undefined) this.#generation++;
      this.instance = facts.instance;
      this.#generations.set(this.driver.coreOf(connection.client), this.#generation);
    }
    return facts;
  }

  noteWrite(): void {
    this.#silences = 0;
  }

  isCurrent({ client }: PooledConnection<Client>): boolean {
    return this.#generations.get(this.driver.coreOf(client)) === this.#generation;
  }

  retire(connection: PooledConnection<Client>): void {
    if (this.isCurrent(connection)) this.#generation++;
  }

  onRelease(connection: PooledConnection<Client>): void {
    this.#lent.delete(connection);
    if (!this.isCurrent(connection)) connection.cut('The connection was to a server that is no longer used.');
  }

  #watch(): void {
    this.#isWatching = this.#lent.size > 0;
    if (!this.#isWatching) return;
    // After a stall of this process, the answers that have arrived meanwhile are read first.
    const look = (): unknown => setImmediate(() => this.#cutSilent());
    setTimeout(look, this.limits.timeoutMs / LOOKS_PER_TIMEOUT).unref();
  }

  #cutSilent(): void {
    const { timeoutMs } = this.limits;
    for (const connection of this.#lent) {
      const mayBeWaiting = this.isCurrent(connection) && !this.#asked.has(connection);
      if (mayBeWaiting && !connection.isPrompt) continue;
      if (connection.silentMs <= timeoutMs * (mayBeWaiting ? PATIENCE_GROWTH ** this.#silences : 1)) continue;
      if (mayBeWaiting) this.#silences++;
      this.retire(connection);
      connection.cut(`${this.driver.name} did not answer within ${timeoutMs} ms.`);
    }
    this.#watch();
  }
}
