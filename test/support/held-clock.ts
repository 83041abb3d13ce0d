import { systemClock } from '../../src/base/system-clock.js';

/** A ledger's clock that stands still, however slow the machine is. `pass` moves it, and after `start` it runs. */
export function heldClock() {
  const held = new Set();
  let passedMs = 0;
  let startedAt: number | undefined;
  return {
    ...systemClock,
    now: () => passedMs + (startedAt === undefined ? 0 : systemClock.now() - startedAt),
    after(ms, task, mode) {
      if (startedAt !== undefined) return systemClock.after(ms, task, mode);
      const timer = { dueAt: passedMs + ms, task, mode, running: undefined };
      held.add(timer);
      return { cancel: () => void (held.delete(timer), timer.running?.cancel()) };
    },
    pass(ms: number) {
      passedMs += ms;
      for (const timer of held) if (timer.dueAt <= passedMs && held.delete(timer)) timer.task();
    },
    start() {
      startedAt ??= systemClock.now();
      for (const timer of held)
        timer.running = systemClock.after(timer.dueAt - passedMs, timer.task, timer.mode);
      held.clear();
    },
  };
}

/**
 * Ledger `options` with a short `storeTimeout` that applies only after `start`. Until then a server on a busy machine
 * may take its time to connect, migrate and answer.
 */
export function delayedStoreTimeout(store, timeoutMs: number) {
  const clock = heldClock();
  // The store times its own connections, by the limits that it was opened with.
  const limits = { timeoutMs: 5000 };
  const open = ({ leaseMs }) => store.open(Object.assign(limits, { leaseMs }));
  return {
    options: { store: { ...store, open }, clock, storeTimeout: timeoutMs },
    start() {
      limits.timeoutMs = timeoutMs;
      clock.start();
    },
  };
}
