import { expect, test } from 'vitest';
import { encodeValue } from '../../src/base/value-codec.js';
import { NotAppliedError } from '../../src/index.js';
import { readRequest } from '../../src/ledger/requests.js';
import { claim } from '../../src/ledger/run/claim.js';
import { gate } from '../support/gate.js';
import { charge, startRun, testLedger, timeOut } from '../support/ledger.js';

const repeatable = { ...charge, repeatable: true };

test('an attempt that was replaced cannot call the operation not applied', async () => {
  const { ledger, clock, another } = await testLedger();
  const stale = await startRun(ledger, repeatable);
  clock.aheadMs = 31_000;
  await (await another()).run(repeatable, () => 'paid');
  stale.finish(Promise.reject(new NotAppliedError()));
  await expect(stale.result).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
});

test('a save after the effect has returned leaves the record done', async () => {
  const { ledger } = await testLedger();
  const { op, finish, result } = await startRun(ledger);
  finish('paid');
  await result;
  await expect(op.save('late')).rejects.toMatchObject({ code: 'LEASE_LOST' });
  expect(await ledger.get(charge)).toMatchObject({ state: 'done', result: { value: 'paid' } });
});

test('a late result does not take the record from the attempt that is running', async () => {
  const { ledger, clock, another } = await testLedger();
  const stale = await startRun(ledger, repeatable);
  clock.aheadMs = 31_000;
  const current = await startRun(await another(), repeatable);
  stale.finish('first');
  await stale.result;
  expect(await ledger.get(charge)).toMatchObject({ state: 'running' });
  current.finish('second');
  await current.result;
});

test("a sweep that was held up leaves the steps of the key's next operation alone", async () => {
  const { ledger, store, clock, another } = await testLedger({ window: '1h' });
  const flow = (op) => op.step('ship', () => op.attemptId);
  await ledger.run(charge, flow);
  clock.aheadMs = 2 * 3_600_000;
  const expired = store.expired;
  store.expired = async (limit) => {
    const found = await expired(limit);
    await ledger.run(charge, flow);
    return found;
  };
  await (await another()).sweep();
  expect(await ledger.get((await ledger.get(charge)).steps[0].id)).toMatchObject({ state: 'done' });
});

test('a batch that fails after its callers were refused is not sent again', async () => {
  const { ledger, store, link, batches } = await testLedger({ storeTimeout: 50 });
  const failure = gate();
  link.write = (writes) => (writes[0].type === 'insert' ? failure.opened.then(timeOut) : store.write(writes));
  await Promise.allSettled(['a', 'b'].map((key) => ledger.run({ kind: 'k', key }, () => 1)));
  failure.open();
  await ledger.close();
  expect(batches.filter(([{ type }]) => type === 'insert')).toHaveLength(1);
});

test('a doubt that comes after the result leaves the record done', async () => {
  const { ledger } = await testLedger();
  const request = readRequest(ledger.engine.settings, 'run', charge, timeOut);
  const { attempt } = await claim(ledger.engine, request);
  await attempt.complete(encodeValue('paid'));
  await attempt.doubt('The client hung up.');
  expect(await ledger.get(charge)).toMatchObject({ state: 'done', result: { value: 'paid' } });
});
