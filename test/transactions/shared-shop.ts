import { vi } from 'vitest';
import { systemClock } from '../../src/base/system-clock.js';
import { KEEP_ORDER_MS, SHARING_MS } from '../../src/ledger/transaction/shared-transaction.js';
import { openShop, order } from './shop.js';

export const STORE_TIMEOUT_MS = 25_000;
export const KEYS = Array.from({ length: 12 }, (_, at) => `k${String(at).padStart(2, '0')}`);
export const without = (key) => KEYS.filter((other) => other !== key);
export const appliedBut = (key?, status?) => KEYS.map((each) => (each === key ? status : 'applied'));
export const statusOf = ({ value, reason }) =>
  reason?.code ?? reason?.message ?? (value.replayed ? 'replayed' : 'applied');

/** Who shares with whom depends on time. On this clock a handler is slow only if the test says so, however busy the machine. */
function stillClock() {
  const timers = new Set();
  const timersOf = (ms: number) => [...timers].filter((timer) => timer.ms === ms);
  let now = 0;
  return {
    ...systemClock,
    now: () => now,
    after(ms, task, mode) {
      const timer = { ms, fire: () => (cancel(), task()) };
      const real = [SHARING_MS, KEEP_ORDER_MS].includes(ms)
        ? undefined
        : systemClock.after(ms, timer.fire, mode);
      const cancel = () => void (timers.delete(timer), real?.cancel());
      timers.add(timer);
      return { cancel };
    },
    pass: (ms: number) => void (now += ms),
    timersOf,
    fire: (ms: number) => timersOf(ms).forEach((timer) => timer.fire()),
  };
}

/** A shop that counts its transactions, and places many orders at once. */
export async function openSharedShop(db, options = {}) {
  const [store, clock] = [db.store(), stillClock()];
  const realBegin = store.transactions.begin;
  const begin = vi.spyOn(store.transactions, 'begin');
  const read = vi.spyOn(store, 'read');
  const shop = await openShop(db, { store, clock, storeTimeout: STORE_TIMEOUT_MS, ...options });
  const runs: string[] = [];
  /** `then` runs after the order's insert. */
  const place = (key, then = (_key, _tx): unknown => undefined) =>
    shop.ledger.transaction({ ...order(key), shared: true }, async (tx, op) => {
      runs.push(key);
      const placed = await shop.insert(tx, op);
      await then(key, tx);
      return placed;
    });
  const placeAll = async (then?, keys = KEYS) =>
    (await Promise.allSettled(keys.map((key) => place(key, then)))).map(statusOf);
  const placed = async () => (await db.sql.rows('SELECT no FROM orders ORDER BY no')).map(({ no }) => no);
  /** From now on, `opening` stands between the ledger and each new transaction. */
  const onBegin = (opening) => begin.mockImplementation(() => opening(realBegin));
  return {
    ...shop,
    clock,
    place,
    placeAll,
    placed,
    runs,
    read,
    onBegin,
    begun: () => begin.mock.calls.length,
  };
}
