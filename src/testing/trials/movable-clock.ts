import { type Clock, type Timer } from '../../base/clock.js';
import { systemClock } from '../../base/system-clock.js';

type Mode = Parameters<Clock['after']>[2];

interface PendingTimer {
  dueAt: number;
  mode: Mode;
  task: () => void;
  owner: AbortSignal;
  real?: Timer;
}

/**
 * Real time, plus whatever has been skipped. It is never frozen, so code that waits a moment for something does not
 * hang in a test that has no interest in time.
 */
export class MovableClock {
  readonly #epochMs = Date.now() - systemClock.now();
  readonly #timers = new Set<PendingTimer>();
  #skippedMs = 0;
  #queuedTasks = 0;

  /** Whole milliseconds since 1970. */
  readonly now = (): number => Math.floor(this.#epochMs + this.#monotonic());

  /** Whether a task is waiting for the next turn of the event loop. */
  get hasQueuedTasks(): boolean {
    return this.#queuedTasks > 0;
  }

  /** How many timers there are that some call is waiting for. */
  get awaitedTimers(): number {
    return [...this.#timers].filter(({ mode }) => mode === undefined).length;
  }

  /** `Infinity` if there is no timer. */
  get nextTimerInMs(): number {
    return Math.min(...[...this.#timers].map(({ dueAt }) => dueAt)) - this.#monotonic();
  }

  /** The clock of one process. Once `owner` aborts, none of its timers or tasks runs. */
  forProcess(owner: AbortSignal): Clock {
    owner.addEventListener('abort', () => {
      for (const timer of this.#timers) if (timer.owner === owner) this.#cancel(timer);
    });
    return {
      now: () => this.#monotonic(),
      // Backoff with no jitter makes every run take the same path.
      random: () => 0.5,
      after: (ms, task, mode) => {
        const timer: PendingTimer = { dueAt: this.#monotonic() + ms, mode, task, owner };
        if (!owner.aborted) this.#arm(timer);
        return { cancel: () => this.#cancel(timer) };
      },
      soon: (task) => {
        this.#queuedTasks++;
        systemClock.soon(() => {
          this.#queuedTasks--;
          if (!owner.aborted) task();
        });
      },
    };
  }

  /** Jumps ahead, and fires the timers that were passed, earliest first. */
  skip(ms: number): void {
    this.#skippedMs += ms;
    for (const timer of [...this.#timers].sort((a, b) => a.dueAt - b.dueAt)) {
      if (!this.#timers.has(timer)) continue;
      if (timer.dueAt <= this.#monotonic()) this.#fire(timer);
      else this.#arm(timer);
    }
  }

  /** Has everything that polls for work look now. */
  poll(): void {
    for (const timer of [...this.#timers].filter(({ mode }) => mode === 'poll')) this.#fire(timer);
  }

  #monotonic(): number {
    return systemClock.now() + this.#skippedMs;
  }

  #arm(timer: PendingTimer): void {
    timer.real?.cancel();
    const inMs = Math.max(0, timer.dueAt - this.#monotonic());
    timer.real = systemClock.after(inMs, () => this.#fire(timer), timer.mode);
    this.#timers.add(timer);
  }

  #cancel(timer: PendingTimer): void {
    timer.real?.cancel();
    this.#timers.delete(timer);
  }

  #fire(timer: PendingTimer): void {
    this.#cancel(timer);
    timer.task();
  }
}
