import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import type { Clock } from './clock.js';

/** As it is before a test fakes it. Workers with an older compatibility date have no `node:perf_hooks`. */
const { performance } = globalThis;

/**
 * Node's own timers, and not the global ones. A test runner's fake timers would stop every commit, and the global ones
 * of other runtimes have no `unref`.
 */
export const systemClock: Clock = {
  now: () => performance.now(),
  after(ms, task, mode) {
    const timeout = setTimeout(task, ms);
    if (mode === 'background') timeout.unref();
    // Node keeps one list for each timer length. Clearing the last referenced timer destroys that list, and making it
    // again is slow, so the timer is unreferenced first.
    return { cancel: () => clearTimeout(timeout.unref()) };
  },
  soon: (task) => void setImmediate(task),
  random: Math.random,
};
