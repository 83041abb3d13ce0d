import { expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { all, charge, startRun, testLedger, timeOut } from '../support/ledger.js';
import { describeOnStores } from '../support/stores.js';

const why = { reason: 'refunded by hand', by: 'on call' };

describeOnStores(({ fresh }) => {
  test('a forgotten key runs again, and so do its steps', async () => {
    const ledger = await openLedger({ store: (await fresh()).store() });
    onTestFinished(() => ledger.close());
    let effects = 0;
    const call = () =>
      ledger.run(charge, (op) => op.step('outer', (step) => step.step('inner', () => ++effects)));
    await call();
    const { id } = await ledger.get(charge);
    await ledger.forget(charge, why);
    expect(await all(ledger.list())).toEqual([]);
    expect(await call()).toEqual({ value: 2, replayed: false });
    expect(await ledger.history(id)).toMatchObject([{ outcome: 'forgotten', by: why.by, note: why.reason }]);
  });
});

test('only a whole operation that is done can be forgotten, and only with a reason', async () => {
  const { ledger } = await testLedger();
  const named = (key) => ({ kind: 'charge', key });
  await startRun(ledger, named('running'));
  await ledger.run(named('unknown'), timeOut).catch(() => {});
  await ledger.run(named('doubtful step'), (op) => op.step('mail', timeOut).catch(() => {}));
  await ledger.run(named('done'), (op) => op.step('mail', () => 1));
  const before = await all(ledger.list());
  for (const [operation, options, code] of [
    [named('running'), why, 'IN_PROGRESS'],
    [named('unknown'), why, 'OUTCOME_UNKNOWN'],
    [named('doubtful step'), why, 'OUTCOME_UNKNOWN'],
    [named('absent'), why, 'NOT_FOUND'],
    [(await ledger.get(named('done'))).steps[0].id, why, 'INVALID_ARGUMENT'],
    [named('done'), { reason: ' ' }, 'INVALID_ARGUMENT'],
    [named('done'), undefined, 'INVALID_ARGUMENT'],
  ])
    await expect(ledger.forget(operation, options)).rejects.toMatchObject({ code });
  expect(await all(ledger.list())).toEqual(before);
  for (const { id } of before) expect(await ledger.history(id)).toEqual([]);
});
