import { backoffMs, TIMED_OUT, within } from '../../base/clock.js';
import type { Duration } from '../../base/duration.js';
import { hasCode } from '../../base/errors.js';
import { Loop } from '../../base/loop.js';
import type { Database } from '../database.js';
import { readStopTimeout } from '../options.js';
import { LaneDispatcher } from './dispatcher.js';
import { InFlight } from './in-flight.js';
import type { RelaySettings } from './relay-options.js';
import type { Horizon } from './rows.js';

const AFTER_ERRORS = { firstMs: 50, maxMs: 2000 };
/** For this long after an `enqueue` in this process, its commit is looked for more often than `poll`. */
const EXPECT_MS = 50;
const EAGER_POLL_MS = 1;
/** By default the pause is this share of the time since there was work, within these bounds. */
const IDLE_POLL = { share: 0.25, minMs: 10, maxMs: 500 };

/** Publishes an outbox's events until it is stopped. Any number may run, in any processes. */
export class Relay {
  readonly #settings: RelaySettings;
  readonly #inFlight: InFlight;
  readonly #dispatcher: LaneDispatcher;
  readonly #loop: Loop;
  readonly #horizon: Horizon | undefined;
  #expectUntil = 0;
  #workedAt: number;
  #stopped: Promise<void> | undefined;

  /**
   * With a `horizon`, it ends by itself once it has tried all before that, or when the database fails.
   * @internal
   */
  constructor(database: Database, settings: RelaySettings, onEnd: () => void, horizon?: Horizon) {
    this.#settings = settings;
    this.#horizon = horizon;
    this.#workedAt = settings.clock.now();
    this.#inFlight = new InFlight(settings, () => this.#loop.wake());
    this.#dispatcher = new LaneDispatcher(database, settings, this.#inFlight, horizon);
    this.#loop = new Loop({
      clock: settings.clock,
      pass: () => this.#pass(),
      pauseMs: (failures) => this.#pauseMs(failures),
      onError: (error) => this.#onError(error),
      keepsAlive: true,
    });
    void this.#loop.ended.then(onEnd);
  }

  /**
   * Waits up to `timeout` (default 10 s) for the confirmations that are due, writes them down, and gives up its keys.
   * Whatever is left, another relay publishes.
   */
  async stop(options: { timeout?: Duration } = {}): Promise<void> {
    const timeoutMs = readStopTimeout(options);
    return (this.#stopped ??= this.#stop(timeoutMs));
  }

  /**
   * An event is about to commit.
   * @internal
   */
  expect(): void {
    const now = this.#settings.clock.now();
    if (now > this.#expectUntil) this.#loop.wake();
    this.#expectUntil = now + EXPECT_MS;
    this.#workedAt = now;
  }

  async #stop(timeoutMs: number): Promise<void> {
    const { clock, publisher } = this.#settings;
    const giveUpAt = clock.now() + timeoutMs;
    this.#inFlight.isStopping = true;
    this.#loop.wake();
    if ((await within(clock, timeoutMs, this.#loop.ended)) === TIMED_OUT) void this.#loop.stop();
    await within(clock, Math.max(0, giveUpAt - clock.now()), Promise.resolve(publisher.close?.()));
  }

  async #pass(): Promise<void> {
    const { byLane, isStopping } = this.#inFlight;
    const mayBeLast = this.#horizon !== undefined && byLane.size === 0;
    if (mayBeLast) this.#dispatcher.lookAgain();
    const hasFound = await this.#dispatcher.dispatch(!isStopping);
    if (hasFound) this.#workedAt = this.#settings.clock.now();
    if (hasFound || (this.#horizon && byLane.size === 0)) this.#loop.wake();
    if ((isStopping && byLane.size === 0) || (mayBeLast && !hasFound)) void this.#loop.stop();
  }

  #onError(error: unknown): void {
    const inFlight = this.#inFlight;
    const isClosed = hasCode(error, 'LEDGER_CLOSED');
    const isOver = isClosed || this.#horizon !== undefined;
    if (isOver) inFlight.isStopping = true;
    if (!isClosed) this.#settings.emit({ type: 'error', error });
    if (isOver || (inFlight.isStopping && inFlight.byLane.size === 0)) void this.#loop.stop();
  }

  #pauseMs(failures: number): number {
    const { clock, poll, lease: leaseMs } = this.#settings;
    if (failures > 0) return backoffMs(AFTER_ERRORS, failures, clock.random());
    const { share, minMs, maxMs } = IDLE_POLL;
    const pollMs = poll ?? Math.min(maxMs, Math.max(minMs, share * (clock.now() - this.#workedAt)));
    const wanted = clock.now() < this.#expectUntil ? EAGER_POLL_MS : pollMs;
    const longest = this.#inFlight.byLane.size > 0 ? leaseMs / 6 : Number.POSITIVE_INFINITY;
    return Math.min(longest, Math.max(wanted, this.#dispatcher.restMs));
  }
}
