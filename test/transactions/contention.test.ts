import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { connectForTest, describeOn } from '../support/databases.js';
import { delayedStoreTimeout } from '../support/held-clock.js';
import { all, startRun, timeOut } from '../support/ledger.js';
import { startTcpProxy } from '../support/tcp-proxy.js';
import { openShop, order } from './shop.js';

describeOn(['Postgres', 'PgBouncer', 'postgres.js', 'postgres.js 3', 'MySQL'], (kind) => {
  const shop = async (options, pool) => openShop(await kind.fresh(pool), options);

  test('duplicates of an open transaction hold no connection', async () => {
    const { ledger, insert, begin, orders } = await shop({}, { size: 2 });
    const first = await begin();
    await expect(ledger.transaction(order(), insert)).rejects.toMatchObject({ code: 'IN_PROGRESS' });
    const waiting = Array.from({ length: 20 }, () => ledger.transaction({ ...order(), wait: '30s' }, insert));
    expect((await ledger.transaction(order('other'), insert)).replayed).toBe(false);
    first.finish();
    await first.result;
    expect((await Promise.all(waiting)).filter(({ replayed }) => !replayed)).toEqual([]);
    expect(await orders()).toBe(2);
  });

  test('when the first of three rolls back, one of the others runs', async () => {
    const { ledger, insert, begin, orders } = await shop({ wait: '30s' });
    const first = await begin();
    const others = [ledger.transaction(order(), insert), ledger.transaction(order(), insert)];
    first.finish(sleep(50).then(timeOut));
    await expect(first.result).rejects.toThrow('timed out');
    expect((await Promise.all(others)).filter(({ replayed }) => replayed)).toHaveLength(1);
    expect(await orders()).toBe(1);
  });

  test('a batch does not wait for a key that an open transaction holds', async () => {
    const { ledger, begin } = await shop();
    const first = await begin();
    const results = await Promise.allSettled(
      ['a', 'order-1', 'b'].map((key) => ledger.run(order(key), () => key)),
    );
    expect(results).toMatchObject([
      { status: 'fulfilled' },
      { reason: { code: 'IN_PROGRESS' } },
      { status: 'fulfilled' },
    ]);
    first.finish();
    await first.result;
  });

  test("a lease is renewed while the app's own work has taken the rest of the pool", async () => {
    const { ledger, take, url } = await shop({ lease: '1s' }, { size: 2 });
    const running = await startRun(ledger, order());
    const [mine, queued] = [await take(), take()];
    const observer = await connectForTest(url).open();
    const updatedAt = async () => (await observer.get(order())).updatedAt.getTime();
    const start = await updatedAt();
    await expect.poll(updatedAt).toBeGreaterThan(start + 1000);
    running.finish(1);
    await running.result;
    for (const client of [mine, await queued]) client.release();
  });

  test.for([
    ['thrown', (statement) => statement],
    ['swallowed', (statement) => statement.catch(() => {})],
  ])('a deadlock that is %s retries the whole transaction', async ([, react]) => {
    const { ledger, crossed, orders, sold } = await shop();
    await Promise.all(crossed(react).map((handler, at) => ledger.transaction(order(String(at)), handler)));
    expect([await orders(), await sold()]).toEqual([2, [2, 2]]);
  });

  test('a statement that was queued behind a deadlock does not commit on its own', async () => {
    const { ledger, crossed, insert, orders } = await shop();
    const handlers = crossed((statement, tx, op) => Promise.all([statement, insert(tx, op)]));
    await Promise.all(handlers.map((handler, at) => ledger.transaction(order(String(at)), handler)));
    expect(await orders()).toBe(4);
  });

  test('conflicts that never end are given up after ten tries', async () => {
    const { ledger, adapt } = await shop();
    const conflict = {
      postgres: `DO $$ BEGIN RAISE serialization_failure; END $$`,
      mysql: `SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213`,
    };
    let tries = 0;
    const call = ledger.transaction(order(), (tx) => (++tries, adapt(tx).run(conflict[kind.dialect])));
    await expect(call).rejects.toMatchObject(kind.dialect === 'mysql' ? { errno: 1213 } : { code: '40001' });
    expect([tries, await all(ledger.list())]).toEqual([10, []]);
  });
});

describeOn(['Postgres', 'postgres.js', 'postgres.js 3', 'MySQL'], (kind) => {
  /** `storeTimeoutMs` applies once the test calls `startTimeout`. */
  async function behindProxy(storeTimeoutMs?: number) {
    const proxy = await startTcpProxy(await kind.server.createDatabase());
    const db = connectForTest(proxy.url);
    const timeout = storeTimeoutMs && delayedStoreTimeout(db.store(), storeTimeoutMs);
    return { proxy, startTimeout: timeout?.start, ...(await openShop(db, timeout?.options)) };
  }

  test.for([
    ['landed', 0, 1],
    ['lands late', 300, 1],
    ['never arrived', undefined, 2],
  ])(
    'a COMMIT that got no reply and %s leaves one row, and the caller hears so',
    async ([, delayMs, tries]) => {
      const { proxy, ledger, insert, orders } = await behindProxy();
      let calls = 0;
      proxy.cutAt(/COMMIT/, delayMs);
      const result = await ledger.transaction(order(), (tx, op) => (++calls, insert(tx, op)));
      expect([result, calls, await orders()]).toEqual([
        { value: { placed: 'order-1' }, replayed: false },
        tries,
        1,
      ]);
    },
  );

  test('a COMMIT that cannot be settled is unknown', async () => {
    const { proxy, ledger, insert, startTimeout } = await behindProxy(500);
    const call = ledger.transaction(order(), async (tx, op) => {
      await insert(tx, op);
      proxy.silent = true;
      startTimeout();
    });
    // MySQL's last write goes ahead of its COMMIT, but the caller cannot know which got no answer.
    await expect(call).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    proxy.silent = false;
    proxy.cutAll();
  });

  test('a COMMIT that landed unanswered is unknown, if every claim after it meets a deadlock', async () => {
    const { proxy, ledger, insert, orders, startTimeout } = await behindProxy(2500);
    // A stand-in, since a real database cannot be made to deadlock that often. It has both databases' codes.
    const deadlock = Object.assign(new Error('deadlock'), { code: '40P01', errno: 1213 });
    proxy.cutAt(/COMMIT/, 0);
    const call = ledger.transaction(order(), (tx, op) => {
      vi.spyOn(ledger.engine.transactions, 'begin').mockRejectedValue(deadlock);
      return insert(tx, op).finally(startTimeout);
    });
    await expect(call).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    await expect.poll(orders).toBe(1);
  });

  test('a silent network refuses calls within the timeout, and their effects never start', async () => {
    const { proxy, ledger, startTimeout } = await behindProxy(500);
    let effects = 0;
    proxy.silent = true;
    startTimeout();
    for (const method of ['run', 'transaction']) {
      await expect(ledger[method](order(), () => ++effects)).rejects.toMatchObject({
        code: 'STORE_UNAVAILABLE',
      });
    }
    proxy.silent = false;
    proxy.cutAll();
    await expect
      .poll(() => ledger.run(order('next'), () => 'ran').catch(String))
      .toMatchObject({ value: 'ran' });
    expect(effects).toBe(0);
  });
});
