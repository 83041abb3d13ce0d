import type { Clock, Timer } from './clock.js';

const NEVER = Number.POSITIVE_INFINITY;

export interface LoopOptions {
  clock: Clock;
  /** One round of the work. Passes never overlap. */
  pass: () => unknown;
  /** The pause after a pass, given how many passes in a row have thrown. `Infinity` waits for `wake`. */
  pauseMs: (failures: number) => number;
  /** Hears what a pass throws. The loop goes on. */
  onError: (error: unknown) => void;
  /** The pause before the first pass. Default 0. */
  firstPauseMs?: number;
  /** However often `wake` is called, it leaves this long between passes. Default 0. */
  minPauseMs?: number;
  /** Whether the loop keeps the process alive while it pauses. Default false. */
  keepsAlive?: boolean;
}

/** Repeats background work until it is stopped. Even a pause of 0 lets the event loop handle its I/O. */
export class Loop {
  /** Resolves once `stop` has been called and the last pass has ended. */
  readonly ended: Promise<void>;
  readonly #options: LoopOptions;
  #markEnded!: () => void;
  #timer: Timer | undefined;
  #dueAt = NEVER;
  #lastEndAt = Number.NEGATIVE_INFINITY;
  #failures = 0;
  #running: Promise<void> | undefined;
  #isStopped = false;

  constructor(options: LoopOptions) {
    this.#options = options;
    this.ended = new Promise((resolve) => (this.#markEnded = resolve));
    this.wake(options.firstPauseMs);
  }

  /** Has a pass start within `inMs`, or as soon after that as the one under way has ended. It never delays a pass. */
  wake(inMs = 0): void {
    const dueAt = this.#options.clock.now() + inMs;
    if (dueAt >= this.#dueAt) return;
    if (this.#running) this.#dueAt = dueAt;
    else this.#schedule(dueAt);
  }

  /** Makes one whole pass that starts after this call. What it throws goes to the caller, and not to `onError`. */
  async runNow(): Promise<void> {
    await this.#running?.catch(() => {});
    return this.#run();
  }

  /** Starts no further pass, and returns `ended`. A pass may call this, but must not wait for the result. */
  stop(): Promise<void> {
    this.#isStopped = true;
    this.#timer?.cancel();
    if (!this.#running) this.#markEnded();
    return this.ended;
  }

  #run(): Promise<void> {
    if (this.#isStopped) return Promise.resolve();
    if (this.#running) return this.#running;
    this.#timer?.cancel();
    this.#dueAt = NEVER;
    // The pass starts in a microtask, so that `#running` is already set if it calls `wake` or `stop`.
    this.#running = Promise.resolve().then(() => this.#pass());
    return this.#running;
  }

  async #pass(): Promise<void> {
    const { clock, pass, pauseMs } = this.#options;
    try {
      await pass();
      this.#failures = 0;
    } catch (error) {
      this.#failures++;
      throw error;
    } finally {
      const wokenFor = this.#dueAt;
      this.#running = undefined;
      this.#dueAt = NEVER;
      this.#lastEndAt = clock.now();
      if (this.#isStopped) this.#markEnded();
      else this.#schedule(Math.min(wokenFor, this.#lastEndAt + pauseMs(this.#failures)));
    }
  }

  #schedule(wantedAt: number): void {
    const { clock, onError, minPauseMs = 0, keepsAlive } = this.#options;
    const dueAt = Math.max(wantedAt, this.#lastEndAt + minPauseMs);
    if (this.#isStopped || dueAt >= this.#dueAt) return;
    this.#timer?.cancel();
    this.#dueAt = dueAt;
    const start = (): void => void this.#run().catch(onError);
    const inMs = dueAt - clock.now();
    this.#timer =
      inMs > 0 ? clock.after(inMs, start, keepsAlive ? 'poll' : 'background') : soon(clock, start);
  }
}

/** `clock.soon` that can be cancelled. A timer of 0 ms would wait a whole millisecond. */
function soon(clock: Clock, task: () => void): Timer {
  let isCancelled = false;
  clock.soon(() => isCancelled || task());
  return { cancel: () => (isCancelled = true) };
}
