export interface Timer {
  cancel: () => void;
}

/** Time and chance within one process, as an interface so that a simulation can supply both. */
export interface Clock {
  /** Monotonic milliseconds. Never compared with another machine's time. */
  now(): number;
  /** A `background` timer does not keep the process alive. */
  after(ms: number, task: () => void, mode?: 'background'): Timer;
  /** Runs `task` once this turn of the event loop has handled its I/O. */
  soon(task: () => void): void;
  random(): number;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  after(ms, task, mode) {
    const timeout = setTimeout(task, ms);
    if (mode === 'background') timeout.unref();
    // Node keeps its list of timers of this length only if the last to go was unreferenced, and is slow to make one.
    return { cancel: () => clearTimeout(timeout.unref()) };
  },
  soon: (task) => void setImmediate(task),
  random: Math.random,
};

export function sleep(clock: Clock, ms: number): Promise<void> {
  return new Promise((resolve) => clock.after(ms, resolve));
}

export const TIMED_OUT = Symbol('timed out');

/** What `work` gives, or `TIMED_OUT` after `ms`. The work itself goes on. */
export function within<T>(clock: Clock, ms: number, work: Promise<T>): Promise<T | typeof TIMED_OUT> {
  return new Promise((resolve, reject) => {
    const timer = clock.after(ms, () => resolve(TIMED_OUT));
    work.then(
      (value) => {
        timer.cancel();
        resolve(value);
      },
      (error: unknown) => {
        timer.cancel();
        reject(error);
      },
    );
  });
}
