import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { notApplied } from '../../base/verdicts.js';
import { type Ledger, type Operation, openLedger } from '../../ledger/front.js';
import type { Cases } from './samples.js';

function onLedgers(check: (first: Ledger, second: Ledger) => Promise<void>): Cases[string] {
  return async (store, other) => {
    const ledgers = await Promise.all([
      openLedger({ store, wait: '30s' }),
      openLedger({ store: other, wait: '30s' }),
    ]);
    try {
      await check(...ledgers);
    } finally {
      await Promise.all(ledgers.map((ledger) => ledger.close()));
    }
  };
}

function timeOut(): never {
  throw new Error('timed out');
}

export const ledgerCases: Cases = {
  'two ledgers run each of many racing operations once': onLedgers(async (...ledgers) => {
    const effects: string[] = [];
    const keys = Array.from({ length: 200 }, (_, at) => `order-${at}`);
    const calls = [...ledgers, ...ledgers].map((ledger) =>
      Promise.all(
        keys.map(async (key) => (await ledger.run({ kind: 'k', key }, () => effects.push(key))).value),
      ),
    );
    const [first, ...others] = await Promise.all(calls);
    assert.deepEqual(effects.toSorted(), keys.toSorted());
    for (const values of others) assert.deepEqual(values, first);
  }),

  'an unknown operation runs again once, and only after a check frees it': onLedgers(async (...ledgers) => {
    const request = { kind: 'charge', key: 'order-1' };
    let effects = 0;
    await assert.rejects(ledgers[0].run(request, timeOut), { code: 'OUTCOME_UNKNOWN' });
    await assert.rejects(
      ledgers[1].run(request, () => ++effects),
      { code: 'OUTCOME_UNKNOWN' },
    );
    for (const ledger of ledgers) ledger.check('charge', notApplied);
    await Promise.all([...ledgers, ...ledgers].map((ledger) => ledger.run(request, () => ++effects)));
    assert.equal(effects, 1);
  }),

  'a flow resumes on another ledger, and is swept with its steps': onLedgers(async (first, second) => {
    const request = { kind: 'checkout', key: 'order-1', repeatable: true, window: 1 };
    const effects: string[] = [];
    const flow = (between: () => void) => async (op: Operation) => {
      await op.step('charge', () => effects.push('charge'));
      between();
      await op.step('ship', () => effects.push('ship'));
    };
    await assert.rejects(first.run(request, flow(timeOut)), { code: 'OUTCOME_UNKNOWN' });
    await second.run(
      request,
      flow(() => {}),
    );
    assert.deepEqual(effects, ['charge', 'ship']);
    await sleep(10);
    assert.deepEqual(await first.sweep(), { removed: 1 });
    assert.equal((await first.list().next()).done, true);
  }),
};
