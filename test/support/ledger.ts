import { onTestFinished } from 'vitest';
import { openLedger } from '../../src/index.js';
import { memoryStore } from '../../src/stores/memory/index.js';
import { gate } from './gate.js';

export const charge = { kind: 'charge', key: 'order-1', input: { amount: 100 } };

export function timeOut(): never {
  throw new Error('timed out');
}

/**
 * A ledger on a memory store whose clock can be moved or stopped, and whose writes can be intercepted. `another` opens a
 * second one, as in another process, whose writes cannot.
 */
export async function testLedger(options = {}) {
  const clock = { aheadMs: 0, stoppedAt: undefined };
  const store = memoryStore({ now: () => (clock.stoppedAt ?? Date.now()) + clock.aheadMs });
  const alarms = [];
  const batches = [];
  const link = { write: (writes) => store.write(writes) };
  const open = async (on, own = {}) => {
    const opened = await openLedger({
      store: on,
      onAlarm: (alarm) => alarms.push(alarm),
      ...options,
      ...own,
    });
    onTestFinished(() => opened.close({ timeout: 1 }));
    return opened;
  };
  const write = (writes) => {
    batches.push(writes);
    return link.write(writes);
  };
  const ledger = await open({ ...store, write });
  return { ledger, store, link, clock, alarms, batches, another: (own = {}) => open(store, own) };
}

/** Starts a run and resolves once its effect is under way. The effect ends when `finish` is called. */
export async function startRun(ledger, request = charge) {
  const [started, finished] = [gate<unknown>(), gate<unknown>()];
  const result = ledger.run(request, (op) => {
    started.open(op);
    return finished.opened;
  });
  return { op: await started.opened, finish: finished.open, result };
}

export async function all(records) {
  const list = [];
  for await (const record of records) list.push(record);
  return list;
}
