/** Moves a cluster's clock in jumps, and lets its processes finish what each jump has started before the next. */
import { sleep } from '../../base/clock.js';
import { systemClock } from '../../base/system-clock.js';
import type { Cluster } from './cluster.js';
import { never } from './process.js';

/** While only polls are firing, each jump is this many times all those before it. So a month takes about 20 jumps. */
const JUMP_GROWTH = 3;
const ROUNDING_MS = 20;

export interface FastForwardOptions {
  /** How long, in real time, a running effect may hold the clock back. It might be waiting for the test itself. */
  patienceMs: number;
  /** Whether other work is under way, which holds the clock back for as long as it lasts.  */
  isBusy?: () => boolean;
}

export class FastForward {
  readonly #cluster: Cluster;
  readonly #options: FastForwardOptions;

  /** The time skipped since a record last came due. */
  #quietMs = 0;
  #workingSince: number | undefined;

  constructor(cluster: Cluster, options: FastForwardOptions) {
    this.#cluster = cluster;
    this.#options = options;
  }

  /** Skips `ms`, and does all the work that comes due in that time. */
  async by(ms: number): Promise<void> {
    for (let leftMs = ms; leftMs > 0; leftMs -= this.jump(leftMs)) await this.settle();
    await this.settle();
    // A sleep of exactly `ms` may be due only a moment from now, since each due time is rounded up.
    for (let leftMs = ROUNDING_MS; this.#nextDueInMs() < leftMs; await this.settle())
      leftMs -= this.jump(leftMs);
  }

  /** Resolves once no process has anything to do at this time, or as soon as `isEnough`. */
  async settle(isEnough = (): boolean => false): Promise<void> {
    for (;;) {
      await new Promise<void>((resolve) => systemClock.soon(resolve));
      if (isEnough()) return;
      if (this.#cluster.isClosed) return never();
      const { clock, store, hasOpenTransaction } = this.#cluster;
      // A call of the store's may be blocked by an open transaction, whose handler we wait for only so long.
      const isBusy = this.#options.isBusy?.() || (store.calls.count > 0 && !hasOpenTransaction);
      if (clock.hasQueuedTasks) continue;
      if (!isBusy && !this.#waitsForEffects()) return;
      await sleep(systemClock, 1);
    }
  }

  /** Makes one jump of up to `maxMs`, and returns its length. It never passes the time at which a record is due. */
  jump(maxMs: number): number {
    const { clock, ledgers } = this.#cluster;
    const dueInMs = this.#nextDueInMs();
    // A live attempt must have the chance to renew its lease.
    const renewalsInMs = [...ledgers]
      .filter(([process]) => process.leases > 0)
      .map(([, ledger]) => ledger.engine.settings.leaseMs / 2);
    const wantedMs = Math.max(1, clock.nextTimerInMs, JUMP_GROWTH * this.#quietMs);
    const ms = Math.ceil(Math.min(maxMs, dueInMs, wantedMs, ...renewalsInMs));
    this.#quietMs += ms;
    clock.skip(ms);
    if (ms === dueInMs) this.#poll();
    return ms;
  }

  #nextDueInMs(): number {
    return Math.max(0, this.#cluster.store.nextDueAt - this.#cluster.clock.now());
  }

  #poll(): void {
    this.#cluster.store.forgetDueTimes();
    this.#quietMs = 0;
    this.#cluster.clock.poll();
  }

  #waitsForEffects(): boolean {
    const isWorking = [...this.#cluster.ledgers].some(
      ([{ leases, connections }, { engine }]) => leases + connections.size + engine.asking.size > 0,
    );
    this.#workingSince = isWorking ? (this.#workingSince ?? systemClock.now()) : undefined;
    return (
      this.#workingSince !== undefined && systemClock.now() - this.#workingSince < this.#options.patienceMs
    );
  }
}
