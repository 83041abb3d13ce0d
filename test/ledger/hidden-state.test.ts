import { expect, test } from 'vitest';
import { charge, testLedger } from '../support/ledger.js';
import { HIDING_INSTANCES, HIDING_OBJECTS } from '../support/money.js';

test.for(Object.entries({ ...HIDING_INSTANCES, ...HIDING_OBJECTS }))(
  'input with its amount in %s is refused',
  async ([, money]) => {
    const { ledger, batches } = await testLedger();
    const charged = [];
    await expect(
      ledger.run({ ...charge, input: { lines: [money(100)] } }, () => charged.push(100)),
    ).rejects.toMatchObject({ code: 'INVALID_ARGUMENT', message: expect.stringContaining('toJSON') });
    expect([charged, batches]).toEqual([[], []]);
  },
);

test.for(Object.entries(HIDING_INSTANCES))(
  'a result with its amount in %s reaches the first caller whole, and no other in part',
  async ([, money]) => {
    const { ledger, alarms } = await testLedger();
    const results = [];
    const effect = () => results[results.push(money(100)) - 1];
    expect((await ledger.run(charge, effect)).value).toBe(results[0]);
    await expect(ledger.run(charge, effect)).rejects.toMatchObject({ code: 'RESULT_NOT_KEPT' });
    expect([results.length, alarms.map(({ code }) => code)]).toEqual([1, ['RESULT_NOT_KEPT']]);
  },
);

test("a plain result is kept without what an SDK has attached to it, as JSON's rule is", async () => {
  const { ledger } = await testLedger();
  const effect = () => Object.defineProperty({ id: 'ch_1' }, 'lastResponse', { value: new Response() });
  const values = [await ledger.run(charge, effect), await ledger.run(charge, effect)].map(
    ({ value }) => value,
  );
  expect(values.map(Reflect.ownKeys)).toEqual([['id'], ['id']]);
});
