export interface Timer {
  cancel: () => void;
}

/** Time and random numbers, as an interface so that a simulation can supply both. */
export interface Clock {
  /** Monotonic milliseconds. Never compared with another machine's time. */
  now(): number;
  /**
   * A `background` timer does not keep the process alive. A `poll` does, but no caller is waiting for it, and a test's
   * clock may fire it early.
   */
  after(ms: number, task: () => void, mode?: 'background' | 'poll'): Timer;
  /** Runs `task` once this turn of the event loop has handled its I/O. */
  soon(task: () => void): void;
  random(): number;
}

export function sleep(clock: Clock, ms: number): Promise<void> {
  return new Promise((resolve) => clock.after(ms, resolve));
}

export const TIMED_OUT = Symbol('timed out');

/** What `work` gives, or `TIMED_OUT` after `ms`. The work itself goes on. */
export function within<T>(clock: Clock, ms: number, work: Promise<T>): Promise<T | typeof TIMED_OUT> {
  return new Promise((resolve, reject) => {
    const timer = clock.after(ms, () => resolve(TIMED_OUT));
    void work.then(resolve, reject).then(timer.cancel);
  });
}

export interface Backoff {
  firstMs: number;
  maxMs: number;
}

/** The pause after `failures` failures. It doubles up to `maxMs`, and `random`, in [0, 1), picks from its upper half. */
export function backoffMs({ firstMs, maxMs }: Backoff, failures: number, random: number): number {
  return (Math.min(maxMs, firstMs * 2 ** (failures - 1)) * (1 + random)) / 2;
}
