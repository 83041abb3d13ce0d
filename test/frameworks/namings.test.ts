// Two instances name one request differently, on a store that is slow at the worst moment.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startApp } from '../support/apps.js';
import { send } from '../support/client.js';
import { describeOn } from '../support/databases.js';
import { gate } from '../support/gate.js';
import { all, testLedger } from '../support/ledger.js';

/** Longer than an instance goes by the namings that it last read. */
const STALE_MS = 1100;
const DAY_MS = 86_400_000;

const pay = (app, order) => send(app.url, { path: `/orders/${order}` });
const isNamings = ({ kind }) => kind === 'retrysafe:namings';

async function startFleet() {
  const { ledger, store, link, another } = await testLedger();
  const runs = [];
  const start = async (param, own) => {
    const routes = [{ path: `/orders/:${param}`, key: { param } }];
    const app = await startApp('Express 5', { ledger: own ?? (await another()), routes });
    app.handle = ({ subject }) => (runs.push(subject.url), { status: 201 });
    return app;
  };
  return {
    start,
    startSlow: (param) => start(param, ledger),
    runsOf: (order) => runs.filter((url) => url === `/orders/${order}`).length,
    /** Holds back the slow instance's next write that `matches`. */
    hold(matches) {
      const [arrival, release] = [gate(), gate()];
      link.write = async (writes) => {
        if (writes.some(matches)) {
          link.write = (later) => store.write(later);
          arrival.open();
          await release.opened;
        }
        return store.write(writes);
      };
      return { arrived: arrival.opened, release: release.open };
    },
  };
}

test.for(['the instance that added it', 'another with the same routes'])(
  'a naming that is slow to commit is not used by %s until the others know of it',
  async (user) => {
    const { start, startSlow, hold, runsOf } = await startFleet();
    const [old, renamed] = [await start('id'), await startSlow('no')];
    const first = user.startsWith('another') ? await start('no') : renamed;
    await pay(old, 1);
    const naming = hold(() => true);
    const joined = pay(renamed, 2);
    await naming.arrived;
    await sleep(STALE_MS);
    // It reads the namings just before the commit.
    await pay(old, 3);
    naming.release();

    await pay(first, 4);
    expect([(await pay(old, 4)).replayed, runsOf(4), (await joined).status]).toEqual([true, 1, 201]);
  },
);

test('a claim that is slow to commit gives way to one under a naming that was added meanwhile', async () => {
  const { start, startSlow, hold, runsOf } = await startFleet();
  const [old, renamed] = [await startSlow('id'), await start('no')];
  const claim = hold((write) => !isNamings(write));
  const slow = pay(old, 1);
  await claim.arrived;
  await pay(renamed, 1);
  claim.release();
  expect([(await slow).status, (await pay(old, 1)).replayed, runsOf(1)]).toEqual([409, true, 1]);
});

test('a claim under the name of a record that was freed meanwhile gives way too', async () => {
  const { start, startSlow, hold, runsOf } = await startFleet();
  const [old, slowOld, renamed] = [await start('id'), await startSlow('id'), await start('no')];
  for (const app of [old, slowOld, renamed]) await pay(app, 1);
  const [running, refusal] = [gate(), gate()];
  renamed.handle = () => (running.open(), refusal.opened);
  const refused = pay(renamed, 2);
  await running.opened;
  const claim = hold(({ key }) => key === '2');
  const slow = pay(slowOld, 2);
  await claim.arrived;
  refusal.open({ status: 400, headers: { 'idempotency-outcome': 'not-applied' } });
  await refused;

  await pay(old, 2);
  claim.release();
  expect([(await slow).status, runsOf(2)]).toEqual([409, 1]);
});

test('an instance that was idle until its naming expired waits for the others again', async () => {
  const { start, runsOf } = await startFleet();
  const [idle, busy] = [await start('id'), await start('no')];
  for (const app of [idle, busy]) await pay(app, 1);
  const { now } = Date;
  const later = vi.spyOn(Date, 'now').mockImplementation(() => now() + 400 * DAY_MS);
  onTestFinished(() => later.mockRestore());
  await sleep(STALE_MS);
  await pay(busy, 2);

  await pay(idle, 3);
  expect([(await pay(busy, 3)).replayed, runsOf(3)]).toEqual([true, 1]);
});

test('an instance whose naming the others know already does not wait', async () => {
  const { start, startSlow } = await startFleet();
  const [old, renamed] = [await start('id'), await startSlow('no')];
  await pay(old, 1);
  await pay(renamed, 2);
  const restarted = await start('no');
  const timers = vi.spyOn(restarted.ledger.engine.clock, 'after');
  onTestFinished(() => timers.mockRestore());
  expect((await pay(restarted, 1)).replayed).toBe(true);
  expect(timers.mock.calls.filter(([ms, , mode]) => ms === 1000 && !mode)).toEqual([]);
});

describeOn(['SQLite', 'Postgres', 'MySQL'], (kind) => {
  /** Each instance has a ledger of its own on one database. */
  async function startShops() {
    const db = await kind.fresh();
    const runs = [];
    const start = async (param, transaction, store = db.store()) => {
      const routes = [{ path: `/orders/:${param}`, key: { param }, transaction }];
      const app = await startApp('Express 5', {
        ledger: await db.open({ store, storeTimeout: '20s' }),
        routes,
      });
      app.handle = async ({ subject }) => (runs.push(subject.url), await app.pause?.(), { status: 201 });
      return app;
    };
    return { db, start, runsOf: (order) => runs.filter((url) => url === `/orders/${order}`).length };
  }

  // On SQLite the second would only wait for the first one's transaction.
  test.runIf(kind.dialect !== 'sqlite').for([true, false])(
    'an open transaction under one name keeps out a request under another, whose "transaction" is %s',
    async (transaction) => {
      const { start, runsOf } = await startShops();
      const [old, renamed] = [await start('id', true), await start('no', transaction)];
      for (const app of [old, renamed, old]) await pay(app, 1);
      const [running, finish] = [gate(), gate()];
      old.pause = () => (running.open(), finish.opened);
      const first = pay(old, 2);
      await running.opened;
      const second = await pay(renamed, 2);
      finish.open();
      expect([(await first).status, second.status]).toEqual([201, 409]);
      expect([(await pay(renamed, 2)).replayed, runsOf(2)]).toEqual([true, 1]);
    },
  );

  test('a transaction that is slow to begin gives way to one under a naming that was added meanwhile', async () => {
    const { db, start, runsOf } = await startShops();
    const store = db.store();
    const [old, renamed] = [await start('id', true, store), await start('no', true)];
    const [arrival, release] = [gate(), gate()];
    const { begin } = store.transactions;
    store.transactions.begin = async (instance) => {
      arrival.open();
      await release.opened;
      return begin(instance);
    };
    const slow = pay(old, 1);
    await arrival.opened;
    await pay(renamed, 1);
    release.open();
    expect([(await slow).status, (await pay(old, 1)).replayed, runsOf(1)]).toEqual([409, true, 1]);
    expect(await all(old.ledger.list())).toHaveLength(1);
  });
});
