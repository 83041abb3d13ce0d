// A lock, a silent app and a wrong clock.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Expiry } from '../../src/ledger/store/expiry.js';
import { until } from '../servers/pairs.js';
import { startSwitchboard } from '../servers/switchboard.js';
import { cli } from '../support/cli.js';
import { connectForTest, describeOn } from '../support/databases.js';
import { delayedStoreTimeout } from '../support/held-clock.js';
import { charge } from '../support/ledger.js';
import { scratch } from '../support/scratch.js';
import { openShop, order } from '../transactions/shop.js';
import { startFleet, stopping } from './fleet.js';

const DAY_MS = 86_400_000;

describeOn(['Postgres', 'MySQL'], (kind) => {
  test('a lock on one running record holds up only its key', async () => {
    const db = await kind.fresh();
    const fleet = await startFleet(db.url, ['--lease', '5s']);
    const usual = fleet.api.answer;
    const { arrived, release } = fleet.api.hold();
    const locked = fleet.post(0, 'locked');
    await arrived;
    fleet.api.answer = usual;

    const [{ id }] = await db.sql.rows(`SELECT id FROM retrysafe_operations WHERE state = 'running'`);
    const client = await db.take();
    onTestFinished(() => client.release());
    const locker = db.adapt(client);
    await locker.run('BEGIN');
    await locker.rows('SELECT 1 FROM retrysafe_operations WHERE id = ? FOR UPDATE', [id]);
    release();
    const statuses = [];
    for (let count = 0; count < 40; count++) statuses.push((await fleet.post(0)).status);
    await locker.run('ROLLBACK');
    expect([new Set(statuses), (await locked).status]).toEqual([new Set([201]), 201]);
    await fleet.expectEachOnce();
  });

  test('the key of an app whose link goes silent before COMMIT is free after the lease', async () => {
    const db = await kind.fresh();
    const { ledger, insert, orders } = await openShop(db);
    const board = await stopping(startSwitchboard(kind.server.port));
    const remote = connectForTest(board.before(db.url));
    const timeout = delayedStoreTimeout(remote.store(), 1000);
    const cutOff = await remote.open({ lease: '3s', ...timeout.options });
    const first = cutOff.transaction(order(), async (tx, op) => {
      await insert(tx, op);
      board.fallSilent();
      timeout.start();
    });
    await expect(first).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    await until('the retry ran', () => ledger.transaction(order(), insert).catch(() => false));
    expect(await orders()).toBe(1);
    board.stop();
  });

  test("a handler may be idle for longer than the lease, and the connection's own limit is put back", async () => {
    const { ledger, insert, orders, sql } = await openShop(await kind.fresh({ size: 1 }), { lease: '3s' });
    const limit = () =>
      sql.rows(
        kind.dialect === 'mysql' ? 'SELECT @@wait_timeout' : 'SHOW idle_in_transaction_session_timeout',
      );
    const before = await limit();
    await ledger.transaction(order(), (tx, op) => sleep(3500).then(() => insert(tx, op)));
    expect([await orders(), await limit()]).toEqual([1, before]);
  });

  test('a gateway names its store without the password', async () => {
    const { url } = await kind.fresh();
    const secret =
      kind.dialect === 'mysql' ? `${url}?passwordSha1=` : `${url.replace('@', ':hunter2@')}?password=hunter2`;
    const { gateways } = await startFleet(secret, ['--table', 'shop']);
    expect(gateways[0].output.stdout).toContain(`\nStore: ${url}, table shop (new`);
  });
});

describeOn(['Postgres'], (kind) => {
  test("a long lock on the whole table does not use up the server's sessions", async () => {
    const db = await kind.fresh();
    const app = connectForTest(db.url, { size: 4 });
    const timeout = delayedStoreTimeout(app.store(), 100);
    const ledger = await app.open(timeout.options);
    const locker = await db.take();
    onTestFinished(() => locker.release());
    await locker.query('BEGIN; LOCK TABLE retrysafe_operations');
    timeout.start();
    for (let round = 0; round < 20; round++)
      await Promise.allSettled(
        [0, 1, 2, 3].map((key) => ledger.transaction(order(`${round}-${key}`), () => 1)),
      );
    const waiting = await db.count(`pg_stat_activity WHERE wait_event_type = 'Lock'`);
    await locker.query('ROLLBACK');
    await until('it runs', () => ledger.run(charge, () => 1).catch(() => false));
    expect(waiting).toBeLessThan(25);
  });

  // A function that the search path finds first stands in for the server's own clock.
  test("nothing expires while the store's clock is 40 days ahead", async () => {
    const { url, sql } = await kind.fresh();
    const setClock = (days: number) =>
      sql.run(`CREATE OR REPLACE FUNCTION public.statement_timestamp() RETURNS timestamptz STABLE LANGUAGE sql
        AS $$ SELECT pg_catalog.statement_timestamp() + interval '${days} days' $$`);
    await setClock(0);
    await sql.run(`ALTER DATABASE ${new URL(url).pathname.slice(1)} SET search_path = public, pg_catalog`);
    const fleet = await startFleet(url);
    for (let count = 0; count < 20; count++) await fleet.post(count % 2);
    const ledger = await connectForTest(url).open({ onAlarm() {} });
    await ledger.transaction(charge, () => 1);

    await setClock(40);
    expect((await cli('sweep', '--store', url)).stderr).toContain('CLOCK_AHEAD');
    await fleet.expectEachOnce();
    expect(await ledger.transaction(charge, () => 2)).toEqual({ value: 1, replayed: true });
    expect(fleet.codes()).toEqual(['CLOCK_AHEAD', 'CLOCK_AHEAD']);
  });
});

test("on SQLite, nothing expires while the machine's clock is 40 days ahead", async () => {
  const ledger = await connectForTest(scratch('app.db')).open({ onAlarm() {} });
  await ledger.run(charge, () => 1);
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 40 * DAY_MS);
  onTestFinished(() => clock.mockRestore());
  expect([await ledger.sweep(), await ledger.run(charge, () => 2)]).toEqual([
    { removed: 0 },
    { value: 1, replayed: true },
  ]);
});

test("a jump is believed after an hour, but only if this machine's clock has made it too", () => {
  const start = Date.now();
  const wall = vi.spyOn(Date, 'now');
  onTestFinished(() => wall.mockRestore());
  const minutesUntilExpired = (wallLeadMs: number) => {
    let elapsed = 0;
    wall.mockReturnValue(start);
    const expiry = new Expiry({ now: () => elapsed }, () => {});
    for (let minute = 0; minute < 120; minute++, elapsed += 60_000) {
      wall.mockReturnValue(start + elapsed + wallLeadMs);
      const record = { state: 'done', dueAt: start + 30 * DAY_MS, readAt: start + elapsed + 40 * DAY_MS };
      if (expiry.vet(record).readAt >= record.dueAt) return minute;
    }
  };
  expect([minutesUntilExpired(0), minutesUntilExpired(40 * DAY_MS)]).toEqual([undefined, 61]);
});
