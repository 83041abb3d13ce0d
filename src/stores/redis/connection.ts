/**
 * Makes a client connect again. Neither library notices a connection that has gone silent, and both stay with a primary
 * that has become a replica, although its name may point to the new one by now. The user's own commands fare no better
 * on such a connection, and each library restores its database and its subscriptions.
 */
import { systemClock } from '../../base/system-clock.js';

/** The members that we use of a client of either library, or of a cluster. */
interface Link {
  /** ioredis. */
  status?: string;
  disconnect?(reconnect: true): void;
  nodes?(role: 'master'): Link[];
  refreshSlotsCache?(): void;
  /** node-redis. */
  isOpen?: boolean;
  destroy?(): void;
  connect(): Promise<unknown>;
  masters?: { client?: Link }[];
}

const MIN_PAUSE_MS = 1000;

export class RedisConnection {
  readonly #client: Link;
  /** Clients of node-redis that we have closed, and that have yet to connect again. */
  readonly #closed = new WeakSet<Link>();
  #resetAt = Number.NEGATIVE_INFINITY;
  #failedAt = Number.NEGATIVE_INFINITY;

  /** For the client's `error` event. With no listener, node-redis ends the process when its server restarts. */
  readonly onError = (): void => {
    this.#failedAt = systemClock.now();
  };

  constructor(client: object) {
    this.#client = client as Link;
  }

  /** Does nothing if the client was reset, or has reported an error, within `quietMs`. It is then still reconnecting. */
  reset(quietMs = 0): void {
    const now = systemClock.now();
    if (now - this.#resetAt < Math.max(MIN_PAUSE_MS, quietMs) || now - this.#failedAt < quietMs) return;
    this.#resetAt = now;
    for (const link of this.#links()) {
      if (link.status !== undefined) {
        if (link.status !== 'end') link.disconnect?.(true);
      } else if (link.isOpen) {
        this.#closed.add(link);
        link.destroy?.();
      }
    }
    this.#client.refreshSlotsCache?.();
    this.reopen();
  }

  /** Connects what `reset` has closed. A client that does not retry by itself needs this again after a failure. */
  reopen(): void {
    for (const link of this.#links()) {
      if (!this.#closed.has(link) || link.isOpen) continue;
      link.connect().then(
        () => this.#closed.delete(link),
        () => {},
      );
    }
  }

  /** A cluster is reset node by node. As a whole it would start from its first addresses, which may be gone. */
  #links(): Link[] {
    const client = this.#client;
    return client.nodes?.('master') ?? client.masters?.flatMap((node) => node.client ?? []) ?? [client];
  }
}
