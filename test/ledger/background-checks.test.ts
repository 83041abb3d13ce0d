import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { applied, NotAppliedError, notApplied, openLedger, unknown } from '../../src/index.js';
import { takeCensus } from '../../src/ledger/front.js';
import { memoryStore } from '../../src/stores/memory/index.js';
import { fillUnknown, rowsRead } from '../support/backlog.js';
import { describeOn } from '../support/databases.js';
import { gate } from '../support/gate.js';
import { all, charge, testLedger, timeOut } from '../support/ledger.js';
import { describeOnStores } from '../support/stores.js';

const PATIENTLY = { timeout: 20_000 };

/** A ledger that checks in the background. It adds each key that it asks about to `asked`. */
async function checking(store, check, { asked = [], ...options } = {}) {
  const alarms = [];
  const onAlarm = (alarm) => alarms.push(alarm);
  const ledger = await openLedger({ store, reconcileEvery: 100, onAlarm, ...options });
  onTestFinished(() => ledger.close({ timeout: 1000 }));
  ledger.check('charge', (op) => (asked.push(op.key), check(op)));
  return { ledger, asked, alarms };
}

async function filled(store, count, options = {}) {
  await store.open();
  await fillUnknown(store, count, options);
  return store;
}

/** The store as it would be if its unknown records had become so a day earlier. */
function aged(store) {
  const age = (record) => ({ ...record, updatedAt: record.updatedAt - 86_400_000 });
  return {
    ...store,
    list: (query) => store.list(query).then((page) => ({ ...page, records: page.records.map(age) })),
  };
}

describeOnStores(({ fresh }) => {
  test('processes share a backlog, and one that starts later keeps to the backoff', async () => {
    const db = await fresh();
    await filled(db.store(), 600);
    const asked = [];
    const start = () => checking(aged(db.store()), unknown, { asked });
    const processes = [await start(), await start(), await start()];
    await expect.poll(() => new Set(asked).size, PATIENTLY).toBe(600);
    const { ledger } = await start();
    await sleep(400);
    expect(asked).toHaveLength(600);
    expect(processes.flatMap(({ alarms }) => alarms)).toEqual([]);
    expect(await all(ledger.engine.records.list({ done: false, due: true }))).toEqual([]);
    expect((await ledger.use(takeCensus)).unknown).toHaveLength(600);

    // A retry and `reconcile` do not wait for that.
    await expect(ledger.run({ kind: 'charge', key: 'old-7' }, () => 1)).rejects.toThrow('may or may not');
    expect(asked.slice(600)).toEqual(['old-7']);
    ledger.check('charge', notApplied);
    expect(await ledger.reconcile()).toEqual({ applied: 0, notApplied: 600, unknown: 0 });
  });

  test('a record that has just become unknown goes ahead of a backlog', async () => {
    const store = await filled((await fresh()).store(), 3000);
    const { ledger, asked } = await checking(aged(store), ({ key }) =>
      key === charge.key ? applied(1) : unknown(),
    );
    await expect.poll(() => asked.length, PATIENTLY).toBeGreaterThan(0);
    await ledger.run(charge, timeOut).catch(() => {});
    const before = asked.length;
    await expect.poll(() => ledger.get(charge), PATIENTLY).toMatchObject({ state: 'done' });
    // A pass lasts a second, which is 250 such checks.
    expect(asked.indexOf(charge.key) - before).toBeLessThan(600);
  });

  test.for([
    ['a result', () => 'late', { state: 'done', result: { value: 'late' }, settled: undefined }],
    ['a refusal', () => Promise.reject(new NotAppliedError('declined')), undefined],
  ])(
    'an attempt whose lease ran out can still answer with %s after a check',
    async ([, answer, expected]) => {
      const db = await fresh();
      const { ledger, asked } = await checking(aged(db.store()), unknown);
      // Its lease is over as soon as it is written, as if its process had stalled.
      const store = db.store();
      const lapse = (write) => (write.state === 'running' ? { ...write, dueInMs: 0 } : write);
      const stalled = await openLedger({
        store: { ...store, write: (writes) => store.write(writes.map(lapse)) },
      });
      onTestFinished(() => stalled.close());
      const resumed = gate();
      const call = stalled.run(charge, () => resumed.opened.then(answer)).catch(() => {});
      await expect.poll(() => asked, PATIENTLY).toEqual([charge.key]);
      expect(await ledger.get(charge)).toMatchObject({
        state: 'unknown',
        error: expect.stringContaining('lease ran out'),
      });
      resumed.open();
      await call;
      expect(await ledger.get(charge)).toEqual(expected && expect.objectContaining(expected));
    },
  );

  test('no decision of an operator is spoilt by the checks', async () => {
    const db = await fresh();
    const { ledger, asked } = await checking(await filled(db.store(), 300), unknown, { reconcileEvery: 1 });
    await checking(db.store(), unknown, { reconcileEvery: 1 });
    const records = await all(ledger.list());
    await expect.poll(() => asked.length, PATIENTLY).toBeGreaterThan(0);
    await Promise.all(records.map(({ id }, at) => ledger.resolve(id, at % 2 ? applied(at) : notApplied())));
    expect((await all(ledger.list())).map(({ state }) => state)).toEqual(Array(150).fill('done'));
  });
});

describeOn(['Postgres', 'MySQL'], ({ fresh }) => {
  test('a listing reads no record more than twice, and a search with nothing due reads none', async () => {
    const db = await fresh({ size: 1 });
    await filled(db.store(), 20_000, { dueInMs: 3_600_000 });
    if (db.sql.dialect === 'postgres') await db.sql.run('ANALYZE');
    // With `identify`, the ledger's watch for failovers would read rows of its own once a second.
    const ledger = await db.open({ store: { ...db.store(), identify: undefined } });
    const rowsFor = async (work) => {
      const before = await rowsRead(db);
      await work();
      return (await rowsRead(db)) - before;
    };
    for (const listing of [() => ledger.use(takeCensus), () => all(ledger.list({ state: 'unknown' }))])
      expect(await rowsFor(listing)).toSatisfy((rows) => rows >= 20_000 && rows < 41_000);
    const due = { done: false, due: true, kinds: ['charge'] };
    expect(await rowsFor(() => all(ledger.engine.records.list(due)))).toBeLessThan(10);
  });

  test('a resolve waits for a record that a postponement has locked', async () => {
    const db = await fresh();
    const ledger = await db.open();
    const { operationId } = await ledger.run(charge, timeOut).catch((error) => error);
    const client = await db.take();
    await client.query('BEGIN');
    await client.query('UPDATE retrysafe_operations SET due_at = 1');
    const resolving = ledger.resolve(operationId, notApplied());
    await sleep(300);
    await client.query('COMMIT');
    client.release();
    await resolving;
    expect(await ledger.get(charge)).toBeUndefined();
  });
});

test('the pauses between the checks of a record grow, up to an hour', async () => {
  const { ledger, clock } = await testLedger({ reconcileEvery: 5 });
  await ledger.run(charge, timeOut).catch(() => {});
  ledger.check('charge', unknown);
  const { id } = await ledger.get(charge);
  for (const [ageMs, longestMs] of [
    [60_000, 60_000],
    [600_000, 600_000],
    [86_400_000, 3_600_000],
  ]) {
    clock.aheadMs = ageMs;
    const pauseMs = () => ledger.engine.records.read(id).then(({ dueAt, readAt }) => dueAt - readAt);
    await expect.poll(pauseMs).toBeGreaterThan(0.45 * longestMs);
    expect(await pauseMs()).toBeLessThan(1.2 * longestMs);
  }
});

test.for([
  ['settle', notApplied, 1000],
  ['settle nothing', unknown, 250],
])('checks that %s are held to their rate', async ([, check, perSecond]) => {
  const store = await filled(memoryStore(), 5000);
  const startedAt = performance.now();
  const { asked } = await checking(store, check);
  await expect.poll(() => asked.length, PATIENTLY).toBeGreaterThan(perSecond);
  expect(asked.length).toBeLessThan(100 + (perSecond * (performance.now() - startedAt)) / 1000);
});

test('a failing check raises one alarm, is asked little, holds up no other kind, and is taken up again', async () => {
  const store = await filled(memoryStore(), 20, { kind: 'mail' });
  await fillUnknown(store, 1000);
  let listings = 0;
  const counted = { ...store, list: (query) => ((listings += query.cursor ? 0 : 1), store.list(query)) };
  const { ledger, asked, alarms } = await checking(counted, timeOut);
  ledger.check('mail', notApplied);
  await expect.poll(() => listings, PATIENTLY).toBeGreaterThan(10);
  // Each pass lists twice, the second time without the failing kind.
  expect(asked.length).toBeLessThan(40 + 4 * listings);
  expect(alarms).toMatchObject([{ code: 'CHECK_FAILED' }]);
  expect(await all(ledger.list({ kind: 'mail' }))).toEqual([]);
  ledger.check('charge', notApplied);
  await expect.poll(() => all(ledger.list()), PATIENTLY).toEqual([]);
});

test('on a store that cannot postpone, a pass still reaches every record', async () => {
  const store = await filled(memoryStore(), 400);
  const { asked } = await checking({ ...store, postpone: undefined }, unknown);
  await expect.poll(() => new Set(asked).size, PATIENTLY).toBe(400);
});
