import { expect, test } from 'vitest';
import { applied, NotAppliedError, notApplied } from '../../src/index.js';
import { all, startRun, testLedger, timeOut } from '../support/ledger.js';
import { importReleased } from '../support/released.js';

const checkout = { kind: 'checkout', key: 'order-1', input: 1, repeatable: true };
const declined = () => Promise.reject(new NotAppliedError('declined'));

test('a step that was cut off blocks the flow until its own check settles it', async () => {
  const { ledger } = await testLedger();
  let charges = 0;
  const flow = (op) => op.step('charge', () => (++charges, timeOut()));
  await expect(ledger.run(checkout, flow)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  await expect(ledger.run(checkout, flow)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  ledger.check('checkout/charge', () => applied('ch_1'));
  expect(await ledger.run(checkout, flow)).toEqual({ value: 'ch_1', replayed: false });
  expect(charges).toBe(1);
});

test('a flow whose only step was not applied frees its key', async () => {
  const { ledger } = await testLedger();
  await expect(ledger.run(checkout, (op) => op.step('charge', declined))).rejects.toMatchObject({
    code: 'NOT_APPLIED',
  });
  expect(await all(ledger.list())).toEqual([]);
});

test("a step's refusal does not speak for a flow that may have written outside its steps", async () => {
  const { ledger } = await testLedger();
  let charges = 0;
  const pay = () =>
    ledger.run({ ...checkout, repeatable: false }, (op) => (++charges, op.step('ship', declined)));
  await expect(pay()).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  await expect(pay()).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  expect(charges).toBe(1);
});

test('a done step keeps the key and its input, and the next call goes on from it', async () => {
  const { ledger } = await testLedger();
  const once = { ...checkout, repeatable: false };
  let charges = 0;
  const flow = (ship) => async (op) => [
    await op.step('charge', () => ++charges),
    await op.step('ship', ship).catch(declined),
  ];
  await expect(ledger.run(once, flow(declined))).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  await expect(ledger.run({ ...once, input: 2 }, timeOut)).rejects.toMatchObject({ code: 'KEY_REUSED' });
  const shipped = flow(() => 'shipped');
  expect((await ledger.run(once, shipped)).value).toEqual([1, 'shipped']);
});

test("a verdict of not applied on a flow does not forget the flow's done steps", async () => {
  const { ledger, clock } = await testLedger();
  const { op } = await startRun(ledger, checkout);
  await op.step('charge', () => 'first');
  clock.aheadMs = 31_000;
  await ledger.resolve(op.id, notApplied());
  await expect(ledger.run({ ...checkout, input: 2 }, timeOut)).rejects.toMatchObject({ code: 'KEY_REUSED' });
  expect((await ledger.run(checkout, (next) => next.step('charge', () => 'second'))).value).toBe('first');
});

test('an attempt that was shut out starts no step', async () => {
  const { ledger, clock } = await testLedger();
  const { op } = await startRun(ledger, checkout);
  clock.aheadMs = 31_000;
  await ledger.resolve(op.id, notApplied());
  let charges = 0;
  await expect(op.step('charge', () => ++charges)).rejects.toMatchObject({ code: 'LEASE_LOST' });
  expect([charges, await all(ledger.list())]).toEqual([0, []]);
});

test('a name used twice is refused, not silently skipped', async () => {
  const { ledger } = await testLedger();
  const { op } = await startRun(ledger, checkout);
  await op.step('pay', () => 1);
  await expect(op.step('pay', () => 2)).rejects.toThrow('used twice');
});

test('steps may run together and nest, and all of them go with their operation', async () => {
  const { ledger, clock } = await testLedger({ window: '1h' });
  const { value } = await ledger.run(checkout, (op) =>
    Promise.all(['a', 'b', 'c'].map((name) => op.step(name, (step) => step.step('inner', () => name)))),
  );
  expect(value).toEqual(['a', 'b', 'c']);
  expect(await all(ledger.list())).toHaveLength(7);
  clock.aheadMs = 3_600_001;
  await ledger.sweep();
  expect(await all(ledger.list())).toEqual([]);
});

test('a done step outlives any window while its flow is unfinished', async () => {
  const { ledger, clock } = await testLedger({ window: '1h' });
  await ledger.run(checkout, (op) => op.step('charge', () => 'first').then(timeOut)).catch(() => {});
  clock.aheadMs = 1e12;
  await ledger.sweep();
  expect((await ledger.run(checkout, (op) => op.step('charge', () => 'second'))).value).toBe('first');
});

test('a done flow outlives its window while a step is unknown', async () => {
  const { ledger, clock } = await testLedger({ window: '1h' });
  await ledger.run(checkout, (op) => op.step('email', timeOut).catch(() => 'no email'));
  clock.aheadMs = 3_600_001;
  expect(await ledger.sweep()).toEqual({ removed: 0 });
  expect(await ledger.run(checkout, timeOut)).toEqual({ value: 'no email', replayed: true });
});

test('an operation of many steps that the released code began goes on, and is swept whole', async () => {
  const { ledger, store, clock } = await testLedger({ window: '1h' });
  const released = await (await importReleased()).openLedger({ store, window: '1h' });
  const ran = [];
  const steps = (count, last) => async (op) => {
    for (let at = 0; at < count; at++) await op.step(`step-${at}`, () => ran.push(at));
    return last();
  };
  await released.run(checkout, steps(80, timeOut)).catch(() => {});
  await released.close();
  await ledger.run(checkout, steps(120, timeOut)).catch(() => {});
  await ledger.run(
    checkout,
    steps(150, () => 'done'),
  );
  const numbers = Array.from({ length: 150 }, (_, at) => at);
  expect(ran).toEqual(numbers);
  expect((await ledger.get({ kind: 'checkout', key: 'order-1' })).steps.map(({ name }) => name)).toEqual(
    numbers.map((at) => `step-${at}`),
  );
  clock.aheadMs = 3_600_001;
  await ledger.sweep();
  expect((await store.list({ limit: 10 })).records).toEqual([]);
});
