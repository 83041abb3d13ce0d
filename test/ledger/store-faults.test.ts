import { describe, expect, test } from 'vitest';
import { systemClock } from '../../src/base/system-clock.js';
import { Batcher } from '../../src/ledger/store/batcher.js';
import { gate } from '../support/gate.js';
import { charge, startRun, testLedger, timeOut } from '../support/ledger.js';

const orders = (count) => Array.from({ length: count }, (_, at) => ({ kind: 'order', key: String(at) }));

describe('before the effect', () => {
  test('a claim that lands after the refusal starts nothing, and gives the key back', async () => {
    const { ledger, store, link } = await testLedger({ storeTimeout: 50 });
    const [delay, landed] = [gate(), gate()];
    link.write = async (writes) => {
      if (writes[0].type !== 'insert') return store.write(writes);
      await delay.opened;
      return store.write(writes).finally(landed.open);
    };
    let effects = 0;
    await expect(ledger.run(charge, () => ++effects)).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    await new Promise((resolve) => setTimeout(resolve, 100));
    delay.open();
    await landed.opened;
    await expect.poll(() => ledger.get(charge)).toBeUndefined();
    expect(effects).toBe(0);
  });

  test('a claim whose reply was lost gives the key back', async () => {
    const { ledger, store, link } = await testLedger();
    link.write = (writes) => store.write(writes).then(timeOut);
    await expect(ledger.run(charge, () => 1)).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    await expect.poll(() => ledger.get(charge)).toBeUndefined();
  });

  test('a claim that was settled while its reply was held up starts nothing', async () => {
    const { ledger, store, link, another } = await testLedger({
      lease: 50,
      kinds: { charge: { repeatable: true } },
    });
    const other = await another({ wait: '30s', lease: '30s' });
    const effects = [];
    link.write = async (writes) => {
      link.write = (next) => store.write(next);
      const results = await store.write(writes);
      await other.run(charge, () => effects.push('other'));
      return results;
    };
    expect(await ledger.run(charge, () => effects.push('stale'))).toEqual({ value: 1, replayed: true });
    expect(effects).toEqual(['other']);
  });
});

describe('after the effect', () => {
  test('the caller does not hear the result before the store has it', async () => {
    const { ledger, store, link } = await testLedger();
    const events = [];
    link.write = async (writes) => {
      await new Promise((resolve) => setTimeout(resolve, 10));
      events.push(writes[0].state);
      return store.write(writes);
    };
    await ledger.run(charge, () => events.push('effect'));
    expect(events).toEqual(['running', 'effect', 'done']);
  });

  test('with the store down the caller still gets the result, which is recorded later', async () => {
    const { ledger, store, link, batches, alarms } = await testLedger();
    const { finish, result } = await startRun(ledger);
    link.write = timeOut;
    finish('paid');
    expect(await result).toEqual({ value: 'paid', replayed: false });
    await expect.poll(() => batches.length).toBeGreaterThan(8);
    link.write = (writes) => store.write(writes);
    await expect.poll(() => ledger.get(charge)).toMatchObject({ state: 'done', result: { value: 'paid' } });
    expect(alarms).toEqual([]);
  });

  test('a result that the store refuses leaves a done record without one', async () => {
    const { ledger, store, link, alarms } = await testLedger();
    link.write = (writes) => (writes.some(({ result }) => result) ? timeOut() : store.write(writes));
    await ledger.run(charge, () => 'too big for this server');
    await expect.poll(() => alarms).toMatchObject([{ code: 'RESULT_NOT_KEPT' }]);
    await expect(ledger.run(charge, () => 2)).rejects.toMatchObject({ code: 'RESULT_NOT_KEPT' });
  });

  test('closing with a result still unrecorded raises an alarm', async () => {
    const { ledger, link, alarms } = await testLedger();
    await ledger.run(charge, () => void (link.write = timeOut));
    await ledger.close({ timeout: 50 });
    expect(alarms).toMatchObject([{ code: 'RESULT_NOT_RECORDED' }]);
  });
});

describe('group commit', () => {
  test('64 concurrent calls share two trips, and a lone call makes two', async () => {
    const { ledger, batches } = await testLedger();
    await Promise.all(orders(64).map((order) => ledger.run(order, () => 1)));
    await ledger.run(charge, () => 1);
    expect(batches.map((batch) => batch.length)).toEqual([64, 64, 1, 1]);
  });

  test('a second batch overtakes the first, unless they write to the same record', async () => {
    const [sent, first] = [[], gate()];
    const batcher = new Batcher({
      clock: systemClock,
      timeoutMs: 60_000,
      overlap: true,
      keyOf: String,
      send: async (keys) => (sent.push(keys[0]), keys[0] === 0 && (await first.opened), keys),
    });
    const add = (from) => Promise.all(Array.from({ length: 16 }, (_, at) => batcher.add(from + at)));
    const turn = () => new Promise(setImmediate);
    const calls = [add(0)];
    await expect.poll(() => sent).toEqual([0]);
    await add(100);
    await turn();
    calls.push(add(15));
    for (let turns = 0; turns < 5; turns++) await turn();
    expect(sent).toEqual([0, 100]);
    first.open();
    await Promise.all(calls);
    expect(sent).toEqual([0, 100, 15]);
  });

  test('an idle store gets a batch before the end of a busy turn, and never has more than two', async () => {
    const [sizes, answer] = [[], gate()];
    const batcher = new Batcher({
      clock: systemClock,
      timeoutMs: 60_000,
      overlap: true,
      send: async (items) => (sizes.push(items.length), await answer.opened, items),
    });
    const calls = [];
    // Each call comes in a callback of its own, as requests do, and all in one turn.
    for (let item = 0; item < 100; item++) setImmediate(() => calls.push(batcher.add(item)));
    await new Promise(setImmediate);
    expect(sizes).toEqual([16]);
    for (let turns = 0; turns < 5; turns++) await new Promise(setImmediate);
    expect(sizes).toEqual([16, 84]);
    answer.open();
    expect(await Promise.all(calls)).toHaveLength(100);
  });

  test('a key repeated within a batch wins once, and reaches the store once', async () => {
    const { ledger, batches } = await testLedger({ wait: '30s' });
    let effects = 0;
    const results = await Promise.all(Array.from({ length: 50 }, () => ledger.run(charge, () => ++effects)));
    expect([effects, results.filter(({ replayed }) => !replayed).length, batches[0].length]).toEqual([
      1, 1, 1,
    ]);
  });

  test('one bad item fails alone', async () => {
    const { ledger, store, link } = await testLedger();
    link.write = (writes) => (writes.some(({ key }) => key === '13') ? timeOut() : store.write(writes));
    const results = await Promise.allSettled(orders(64).map((order) => ledger.run(order, () => 1)));
    expect(results.flatMap(({ status }, at) => (status === 'rejected' ? [at] : []))).toEqual([13]);
  });

  test('a batch whose reply was lost is sent again, and its callers still own their claims', async () => {
    const { ledger, store, link } = await testLedger();
    link.write = (writes) => {
      link.write = (next) => store.write(next);
      return store.write(writes).then(timeOut);
    };
    const results = await Promise.all(orders(8).map((order) => ledger.run(order, () => 1)));
    expect(results).toEqual(results.map(() => ({ value: 1, replayed: false })));
  });

  test('a flood of claims does not hold back the results of those already won', async () => {
    const { ledger, batches } = await testLedger();
    await Promise.all(orders(2000).map((order) => ledger.run(order, () => 1)));
    expect(batches.slice(0, 4).map((batch) => batch[0].type)).toEqual([
      'insert',
      'update',
      'insert',
      'update',
    ]);
  });
});
