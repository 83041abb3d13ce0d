import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { defineFlow, openFlows } from '../../src/flows/index.js';
import { applied } from '../../src/index.js';
import { openTestLedger } from '../../src/testing/index.js';
import { gate } from '../support/gate.js';
import { describeOnStores } from '../support/stores.js';

const name = { kind: 'pay', key: 'A-1' };
const HOUR_MS = 3_600_000;

async function open(options?) {
  const bed = await openTestLedger(options);
  onTestFinished(bed.close);
  return bed;
}

/** Resolves once the effect has begun. It ends when `end` is called. */
async function startEffect(ledger) {
  const [begun, ended] = [gate(), gate()];
  const result = ledger.run(name, (op) => {
    begun.open(op);
    return ended.opened;
  });
  return { op: await begun.opened, end: ended.open, result };
}

test("a transaction commits with the test's own tables, or not at all", async () => {
  const { ledger, database } = await open();
  database.exec('CREATE TABLE orders (no)');
  const insert = (tx) => tx.prepare('INSERT INTO orders VALUES (1)').run().changes;
  await expect(
    ledger.transaction(name, (tx) => insert(tx) && Promise.reject(new Error('no'))),
  ).rejects.toThrow('no');
  for (const replayed of [false, true])
    expect(await ledger.transaction(name, insert)).toEqual({ value: 1, replayed });
  expect(database.prepare('SELECT * FROM orders').all()).toHaveLength(1);
});

test('a restart rolls a transaction back, and its prepared statements write no more', async () => {
  const bed = await open();
  bed.database.exec('CREATE TABLE orders (no)');
  const prepared = gate();
  void bed.ledger.transaction(name, (tx) => {
    const insert = tx.prepare('INSERT INTO orders VALUES (1)');
    insert.run();
    prepared.open(insert);
    return gate().opened;
  });
  const insert = await prepared.opened;
  expect(await bed.restart()).toBe(bed.ledger);
  expect(() => insert.run()).toThrow('has crashed');
  expect(bed.database.prepare('SELECT * FROM orders').all()).toEqual([]);
  expect(await bed.ledger.transaction(name, () => 1)).toEqual({ value: 1, replayed: false });
});

test('a live attempt keeps its lease while the clock moves, and a duplicate stops waiting', async () => {
  const { ledger, advance } = await open();
  const { op, end, result } = await startEffect(ledger);
  const duplicate = ledger.run({ ...name, wait: '5m' }, () => {}).catch(({ code }) => code);
  await advance('10m');
  expect([await duplicate, op.signal.aborted]).toEqual(['IN_PROGRESS', false]);
  end('paid');
  expect(await result).toEqual({ value: 'paid', replayed: false });
});

test('time also passes by itself, so a short wait needs no advance', async () => {
  const { ledger } = await open();
  const { end } = await startEffect(ledger);
  await expect(ledger.run({ ...name, wait: 30 }, () => {})).rejects.toMatchObject({ code: 'IN_PROGRESS' });
  end();
});

test("a runner's fake timers and fake date change nothing", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const { ledger, advance } = await open({ window: '1h' });
  await ledger.run(name, () => 1);
  vi.setSystemTime(Date.now() + 2 * HOUR_MS);
  expect(await ledger.run(name, () => 2)).toEqual({ value: 1, replayed: true });
  await advance('1h');
  expect(await ledger.run(name, () => 3)).toEqual({ value: 3, replayed: false });
});

test('after close, calls fail and a second close is harmless', async () => {
  const { ledger, advance, restart, close } = await open();
  await close();
  for (const call of [() => ledger.run(name, () => {}), () => advance('1s'), restart])
    await expect(call()).rejects.toMatchObject({ code: 'LEDGER_CLOSED' });
});

describeOnStores((kind) => {
  const openOnStore = async (options?) => open({ store: (await kind.fresh()).store(), ...options });

  test("a crashed attempt's lease runs out, and a background check settles it", async () => {
    const { ledger, restart, advance } = await openOnStore({ lease: '1h', reconcileEvery: '1m' });
    const { end } = await startEffect(ledger);
    const next = await restart();
    end();
    await advance('59m');
    expect(await next.get(name)).toMatchObject({ state: 'running' });
    await advance('1m');
    expect(await next.get(name)).toMatchObject({ state: 'unknown' });
    next.check('pay', () => applied('paid'));
    await advance('2h');
    expect(await next.get(name)).toMatchObject({ state: 'done' });
  });

  test('a window runs from the moved time, and its record is then swept', async () => {
    const { ledger, advance, now } = await openOnStore({ window: '30d' });
    await advance('100d');
    await ledger.run(name, () => 1);
    const { createdAt, updatedAt } = await ledger.get(name);
    for (const time of [createdAt, updatedAt]) expect(Math.abs(now() - time)).toBeLessThan(HOUR_MS);
    await advance('29d');
    expect(await ledger.run(name, () => 2)).toEqual({ value: 1, replayed: true });
    await advance('2d');
    expect(await ledger.get(name)).toBeUndefined();
  });

  test('one advance takes a flow through its sleeps, slow steps and timeouts, each at its time', async () => {
    const { ledger, advance, now } = await openOnStore();
    const start = now();
    const hours = [];
    const note = () => sleep(5).then(() => hours.push(Math.round((now() - start) / HOUR_MS)));
    const reminders = defineFlow('reminders', async (flow) => {
      for (const day of [1, 2, 3]) {
        await flow.sleep(`sleep ${day}`, '1d');
        await flow.step(`remind ${day}`, note);
      }
      return (await flow.waitFor('paid', { timeout: '30d' })) ?? 'unpaid';
    });
    const flows = await openFlows({ ledger, flows: [reminders] });
    await flows.start(reminders, { key: 'A-1' });
    await advance('3d');
    expect(hours).toEqual([24, 48, 72]);
    await advance('719h');
    expect(await flows.status(reminders, { key: 'A-1' })).toMatchObject({ state: 'waiting' });
    await advance('1h');
    expect(await flows.status(reminders, { key: 'A-1' })).toMatchObject({
      state: 'done',
      result: { value: 'unpaid' },
    });
  });

  test('a store that has records is refused, and keeps them', async () => {
    const { store } = await kind.fresh();
    const { ledger } = await open({ store: store() });
    await ledger.run(name, () => 1);
    await expect(openTestLedger({ store: store() })).rejects.toThrow('The store has records');
    expect(await ledger.get(name)).toMatchObject({ state: 'done' });
  });
});
