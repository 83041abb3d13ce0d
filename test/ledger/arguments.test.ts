import { expect, test } from 'vitest';
import { notApplied } from '../../src/index.js';
import { all, charge, testLedger, timeOut } from '../support/ledger.js';

const INVALID = { code: 'INVALID_ARGUMENT' };

test.for([undefined, null, 0])('a scope of %s runs nothing, and finds nothing', async (scope) => {
  const { ledger } = await testLedger();
  let charges = 0;
  await ledger.run(charge, () => ++charges);
  for (const key of [charge.key, 'another'])
    await expect(ledger.run({ ...charge, key, scope }, () => ++charges)).rejects.toMatchObject(INVALID);
  await expect(ledger.get({ ...charge, scope })).rejects.toMatchObject(INVALID);
  await expect(all(ledger.list({ scope }))).rejects.toMatchObject(INVALID);
  expect(charges).toBe(1);
});

test('a request, a record and an empty scope all name the record that has no scope', async () => {
  const { ledger } = await testLedger();
  await ledger.run(charge, () => 1);
  const record = await ledger.get(charge);
  expect([await ledger.get(record), await ledger.get({ ...charge, scope: '' })]).toEqual([record, record]);
  expect(record.result).toEqual({ value: 1 });
});

test.for([{ attemptID: 'other' }, { attemptId: '' }, { attemptId: null }, { note: 5 }])(
  'resolve with %o frees nothing',
  async (options) => {
    const { ledger } = await testLedger();
    const { operationId } = await ledger.run(charge, timeOut).catch((error) => error);
    await expect(ledger.resolve(operationId, notApplied(), options)).rejects.toMatchObject(INVALID);
    expect((await ledger.get(operationId)).state).toBe('unknown');
  },
);

test.for([
  ['unkown', (ledger) => all(ledger.list({ state: 'unkown' })), 'state must be one of'],
  ['list', (ledger) => all(ledger.list({ archived: 'false' })), 'archived must be'],
  ['get', (ledger) => ledger.get(charge, { archive: true }), 'no option "archive"'],
  ['a name', (ledger) => ledger.get({ ...charge, scop: 'a' }), 'no option "scop"'],
  ['sweep', (ledger) => ledger.sweep({ onprogress() {} }), 'no option "onprogress"'],
  ['close', (ledger) => ledger.close({ timeOut: 1 }), 'no option "timeOut"'],
  ['archive', () => testLedger({ archive: 'false' }), 'archive must be'],
  ['onAlarm', () => testLedger({ onAlarm: console }), 'onAlarm must be'],
])('a mistake in %s is named', async ([, call, message]) => {
  const { ledger } = await testLedger();
  await expect(call(ledger)).rejects.toThrow(message);
  await ledger.ping();
});

test('a step with a misspelt option, or with no effect, leaves no record', async () => {
  const { ledger } = await testLedger();
  let effects = 0;
  await ledger.run(charge, async (op) => {
    await expect(op.step('a', () => ++effects, { repeatble: true })).rejects.toThrow('no option "repeatble"');
    await expect(op.step('b', { repeatable: true })).rejects.toThrow('must be a function');
  });
  expect([effects, (await all(ledger.list())).length]).toEqual([0, 1]);
});
