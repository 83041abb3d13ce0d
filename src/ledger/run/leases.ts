import { ChurningSet } from '../../base/churning-set.js';
import type { Clock, Timer } from '../../base/clock.js';
import type { Store } from '../store/store.js';

export interface Leaseholder {
  /** On the process's clock: when the last confirmed write was sent. The store's lease began no earlier. */
  readonly confirmedAt: number;
  renew(): void;
  /** The lease may have run out. */
  interrupt(reason: string): void;
}

/** One timer renews the leases of all attempts in the process. */
export class Leases {
  readonly durationMs: number;
  readonly #holders = new ChurningSet<Leaseholder>();
  readonly #tickMs: number;
  readonly #clock: Clock;
  readonly #store: Pick<Store, 'hold'>;
  #timer: Timer | undefined;
  #endHold: (() => void) | undefined;

  constructor(clock: Clock, durationMs: number, store: Pick<Store, 'hold'>) {
    this.#store = store;
    this.#clock = clock;
    this.durationMs = durationMs;
    this.#tickMs = durationMs / 10;
  }

  keep(holder: Leaseholder): void {
    this.#holders.add(holder);
    this.#endHold ??= this.#store.hold?.();
    this.#arm();
  }

  drop(holder: Leaseholder): void {
    this.#holders.delete(holder);
    if (this.#holders.size > 0) return;
    this.#endHold?.();
    this.#endHold = undefined;
  }

  /** Stops all renewal, and tells the holders. */
  abandon(reason: string): void {
    for (const holder of this.#holders.values()) {
      holder.interrupt(reason);
      this.drop(holder);
    }
    this.#timer?.cancel();
  }

  /** Whether the lease could run out before the next tick. The attempt is told early, so it can stop before another starts. */
  isLapsing(holder: Leaseholder): boolean {
    return this.#clock.now() - holder.confirmedAt >= this.durationMs - this.#tickMs;
  }

  #arm(): void {
    this.#timer ??= this.#clock.after(this.#tickMs, () => this.#tick(), 'background');
  }

  #tick(): void {
    this.#timer = undefined;
    for (const holder of this.#holders.values()) {
      if (this.isLapsing(holder)) holder.interrupt('its lease could not be renewed in time');
      // Renewal goes on after an interruption: while the effect may be alive, nobody should settle its record.
      if (this.#clock.now() - holder.confirmedAt >= this.durationMs / 4) holder.renew();
    }
    if (this.#holders.size > 0) this.#arm();
  }
}
