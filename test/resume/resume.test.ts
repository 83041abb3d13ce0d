import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import {
  claim,
  findDue,
  policyFor,
  Resumer,
  readName,
  suspend,
  takeOver,
  wakeRecord,
} from '../../src/ledger/front.js';
import { insert, remove, update } from '../../src/testing/store-contract/samples.js';
import { gate } from '../support/gate.js';
import { all, testLedger } from '../support/ledger.js';
import { importReleased } from '../support/released.js';
import { describeOnStores } from '../support/stores.js';

const kind = 'checkout';
const HOUR_MS = 3_600_000;

async function begin({ engine }, key = 'order-1') {
  const request = { name: readName({ kind, key }), policy: policyFor(engine.settings, kind, {}) };
  const { type, attempt } = await claim(engine, { ...request, front: { flow: { input: key } } });
  return attempt ?? type;
}

const dueKeys = async ({ engine }) => (await all(findDue(engine, kind))).map(({ key }) => key).sort();

function resumer({ engine }, resume, options = {}) {
  const errors = [];
  const onError = (error) => errors.push(error);
  const made = new Resumer(engine, {
    kinds: [kind],
    everyMs: HOUR_MS,
    concurrency: 4,
    resume,
    onError,
    ...options,
  });
  onTestFinished(() => made.stop());
  return Object.assign(made, { errors });
}

describeOnStores((database) => {
  /** Two ledgers on one database, as in two processes, and what the second one's searches have read. */
  async function twoLedgers() {
    const storage = await database.fresh();
    const [store, read] = [storage.store(), { queries: 0, records: 0 }];
    const list = async (query) => {
      const page = await store.list(query);
      read.queries++;
      read.records += page.records.length;
      return page;
    };
    const ledgers = [
      await openLedger({ store: storage.store() }),
      await openLedger({ store: { ...store, list } }),
    ];
    onTestFinished(
      async () => void (await Promise.all(ledgers.map((ledger) => ledger.close({ timeout: 1000 })))),
    );
    return { first: ledgers[0], second: ledgers[1], store, read };
  }

  test('a record sleeps until its time or a wake, and then one of two workers goes on with it', async () => {
    const { first, second } = await twoLedgers();
    const [timed, woken, endless] = await Promise.all(
      ['timed', 'woken', 'endless'].map((key) => begin(first, key)),
    );
    await suspend(first.engine, woken, HOUR_MS);
    await suspend(first.engine, endless, Infinity);
    expect([await dueKeys(second), await begin(second, 'woken')]).toEqual([[], 'running']);
    await suspend(first.engine, timed, 50);
    expect(await wakeRecord(second.engine, woken.name.id)).toBe(true);
    await expect.poll(() => dueKeys(second)).toEqual(['timed', 'woken']);

    // Both have found both before either takes one.
    const [ran, found, allFound] = [[], [], gate()];
    const workers = [first, second].map((ledger) =>
      resumer(ledger, async (record) => {
        if (found.push(record) === 4) allFound.open();
        await allFound.opened;
        const attempt = await takeOver(ledger.engine, record, { repeatable: false });
        if (attempt) ran.push(attempt.notes.front.flow.input);
        await attempt?.complete(null);
      }),
    );
    await Promise.all(workers.map((worker) => worker.runNow()));
    expect([ran.sort(), await dueKeys(second)]).toEqual([['timed', 'woken'], []]);
    expect(await first.get(timed.name.id)).toMatchObject({ state: 'done', attempts: [{}] });
  });

  test('records with long leases are still found when the released store also writes them', async () => {
    const { dialect } = database;
    const storage = await database.fresh();
    const released = (await importReleased(`stores/${dialect}/index.js`))[`${dialect}Store`](
      storage.pool,
      storage.options,
    );
    await released.open();
    const store = storage.store();
    await store.open();
    const [old, removed, finished] = Array.from({ length: 3 }, () => insert({ dueInMs: HOUR_MS }));
    await released.write([old]);
    await store.write([removed, finished, update(old, { dueInMs: 0 })]);
    await released.write([remove(removed), update(finished, { state: 'done' })]);
    for (const due of [true, undefined])
      expect((await store.list({ done: false, due, limit: 10 })).records).toMatchObject([{ id: old.id }]);
  });

  test('sleeping records cost a search nothing', async () => {
    const { second, store, read } = await twoLedgers();
    const costWith = async (batches, size) => {
      for (let batch = 0; batch < batches; batch++)
        await store.write(Array.from({ length: size }, () => insert({ kind, dueInMs: HOUR_MS })));
      Object.assign(read, { queries: 0, records: 0 });
      await dueKeys(second);
      return { ...read };
    };
    expect([await costWith(1, 10), await costWith(8, 250)]).toEqual(
      Array(2).fill({ queries: 1, records: 0 }),
    );
  });
});

test('with a store that ignores `due`, the same records are found', async () => {
  const { ledger, store, clock } = await testLedger();
  const plain = await openLedger({
    store: { ...store, list: (query) => store.list({ ...query, due: undefined }) },
  });
  onTestFinished(() => plain.close());
  await suspend(ledger.engine, await begin(ledger, 'soon'), HOUR_MS);
  await suspend(ledger.engine, await begin(ledger, 'later'), 3 * HOUR_MS);
  clock.aheadMs = 2 * HOUR_MS;
  expect(await dueKeys(plain)).toEqual(['soon']);
});

test('an attempt whose lease ran out is in doubt, so only a repeatable operation is taken from it', async () => {
  const { ledger, another, clock } = await testLedger();
  const [stalled, other] = [await begin(ledger), await another()];
  clock.aheadMs = HOUR_MS;
  const [record] = await all(findDue(other.engine, kind));
  expect(await takeOver(other.engine, record, { repeatable: false })).toBeUndefined();
  const next = await takeOver(other.engine, record, { repeatable: true });
  expect(await suspend(ledger.engine, stalled, HOUR_MS)).toBe(false);
  // Its sleep does not clear the doubt about the earlier attempt.
  expect(await suspend(other.engine, next, 0)).toBe(true);
  expect((await other.get(record.id)).attempts).toMatchObject([{ attemptId: stalled.token }]);
});

test('a wake does nothing to a record that is being worked on, done or absent', async () => {
  const { ledger } = await testLedger();
  const attempt = await begin(ledger);
  const wake = () => wakeRecord(ledger.engine, attempt.name.id);
  expect([await wake(), await dueKeys(ledger)]).toEqual([false, []]);
  await attempt.complete(null);
  expect([await wake(), await wakeRecord(ledger.engine, insert().id)]).toEqual([false, false]);
});

test('no wake is lost, whether it comes before the sleep or while the sleeper looks', async () => {
  const { ledger } = await testLedger();
  const { engine } = ledger;
  const [before, during, never] = await Promise.all(
    ['before', 'during', 'never'].map((key) => begin(ledger, key)),
  );
  await wakeRecord(engine, before.name.id);
  await suspend(engine, before, HOUR_MS, async () => true);
  await suspend(engine, during, HOUR_MS, () => wakeRecord(engine, during.name.id).then(() => false));
  await suspend(engine, never, HOUR_MS, async () => false);
  expect(await dueKeys(ledger)).toEqual(['before', 'during']);
});

test('a sleeper that dies while it looks is due after a lease', async () => {
  const { ledger, clock } = await testLedger({ lease: '30s' });
  const dies = () => Promise.reject(new Error('killed'));
  await expect(suspend(ledger.engine, await begin(ledger, 'died'), HOUR_MS, dies)).rejects.toThrow('killed');
  await suspend(ledger.engine, await begin(ledger, 'lived'), HOUR_MS, async () => false);
  clock.aheadMs = 31_000;
  expect(await dueKeys(ledger)).toEqual(['died']);
});

test('a sleeper whose time has come is due, and not unknown', async () => {
  const { ledger, clock } = await testLedger();
  await suspend(ledger.engine, await begin(ledger), HOUR_MS);
  clock.aheadMs = 2 * HOUR_MS;
  expect(await ledger.get({ kind, key: 'order-1' })).toMatchObject({ state: 'running', error: undefined });
  expect(await dueKeys(ledger)).toEqual(['order-1']);
});

test('a sleeping record is not renewed, and does not hold up a close', async () => {
  const { ledger, batches } = await testLedger({ lease: 40 });
  await suspend(ledger.engine, await begin(ledger), HOUR_MS);
  const written = batches.length;
  await sleep(60);
  await ledger.close({ timeout: '1h' });
  expect(batches).toHaveLength(written);
});

test('a resumer keeps to its concurrency, offers no record twice at once, and goes on after a failure', async () => {
  const { ledger } = await testLedger();
  for (let n = 0; n < 10; n++) await suspend(ledger.engine, await begin(ledger, `order-${n}`), 0);
  const [active, release] = [new Set(), gate()];
  const seen = { most: 0, twice: 0, failures: 0 };
  const resume = async (record) => {
    seen.twice += Number(active.has(record.id));
    seen.most = Math.max(seen.most, active.add(record.id).size);
    await (record.key === 'order-0' ? release.opened : sleep(2));
    active.delete(record.id);
    if (record.key === 'order-1' && seen.failures++ === 0) throw new Error('a bug');
    await (await takeOver(ledger.engine, record, { repeatable: false }))?.complete(null);
  };
  const { errors } = resumer(ledger, resume, { everyMs: 1, concurrency: 3 });
  await expect.poll(() => dueKeys(ledger)).toEqual(['order-0']);
  release.open();
  await expect.poll(() => dueKeys(ledger)).toEqual([]);
  expect([seen.most, seen.twice, errors]).toEqual([3, 0, [new Error('a bug')]]);
});

test('a resumer that is stopped, or whose ledger closes, starts nothing more', async () => {
  for (const end of [(worker) => worker.stop(), (_, ledger) => ledger.close()]) {
    const { ledger } = await testLedger();
    for (const key of ['a', 'b']) await suspend(ledger.engine, await begin(ledger, key), 0);
    const [started, release] = [[], gate()];
    const worker = resumer(ledger, (record) => (started.push(record), release.opened), {
      everyMs: 1,
      concurrency: 1,
    });
    await expect.poll(() => started).toHaveLength(1);
    const ended = end(worker, ledger);
    release.open();
    await ended;
    await worker.runNow();
    expect(started).toHaveLength(1);
  }
});
