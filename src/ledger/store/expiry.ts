import type { Clock } from '../../base/clock.js';
import type { AlarmListener } from '../alarms.js';
import { isDue } from '../record/states.js';
import type { StoredRecord } from './store.js';

/** The store's clock may be this far ahead of ours, and is still believed. */
const TOLERANCE_MS = 60_000;
/** A jump that this machine's own clock shares is believed after this long, as when the machine was suspended. */
const BELIEVED_AFTER_MS = 3_600_000;
/** A jump that has not been seen for this long is taken to be over. A sweep sees one every minute. */
const OVER_AFTER_MS = 600_000;

/**
 * Keeps a store's clock that has jumped ahead from ending windows. A removal cannot be taken back, so the time that this
 * process has counted since it started must agree. Leases need no such care: one that lapses only makes a record unknown.
 */
export class Expiry {
  readonly #clock: Clock;
  readonly #alarm: AlarmListener;
  /** The time of day minus the monotonic clock, which does not jump. */
  #origin: number;
  #jump: { firstSeenAt: number; lastSeenAt: number } | undefined;

  constructor(clock: Clock, alarm: AlarmListener) {
    this.#clock = clock;
    this.#alarm = alarm;
    this.#origin = Date.now() - clock.now();
  }

  /** The record with a `readAt` that can be believed, if it would otherwise have expired. */
  vet(record: StoredRecord): StoredRecord {
    if (record.state !== 'done' || !isDue(record)) return record;
    const now = this.#clock.now();
    const leadMs = record.readAt - (this.#origin + now);
    if (leadMs <= TOLERANCE_MS) return record;

    if (!this.#jump || now - this.#jump.lastSeenAt > OVER_AFTER_MS) {
      this.#jump = { firstSeenAt: now, lastSeenAt: now };
      const message = `The store's clock is ${Math.round(leadMs / 1000)} s ahead of the time that this process has kept. Records expire by the earlier time.`;
      this.#alarm({ code: 'CLOCK_AHEAD', message });
    }
    this.#jump.lastSeenAt = now;
    if (now - this.#jump.firstSeenAt > BELIEVED_AFTER_MS) this.#origin = Date.now() - now;
    return { ...record, readAt: Math.min(record.readAt, Math.floor(this.#origin + now)) };
  }
}
