import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { describeOn } from '../support/databases.js';
import { delayedStoreTimeout } from '../support/held-clock.js';
import { all, timeOut } from '../support/ledger.js';
import { openShop, order } from './shop.js';

async function openTransaction({ ledger, take, adapt, insert }) {
  const client = await take();
  onTestFinished(() => client.release());
  const within = adapt(client);
  await within.run('BEGIN');
  const place = (key, handler = insert) => ledger.transaction({ ...order(key), within }, handler);
  return { within, place };
}

describeOn(['SQLite', 'Postgres', 'PgBouncer', 'postgres.js', 'postgres.js 3', 'MySQL'], (kind) => {
  test.for([
    ['COMMIT', 1],
    ['ROLLBACK', 0],
  ])("the record follows the user's %s", async ([ending, rows]) => {
    const shop = await openShop(await kind.fresh());
    const { within, place } = await openTransaction(shop);
    expect([(await place()).replayed, (await place()).replayed]).toEqual([false, true]);
    await within.run(ending);
    expect([await shop.orders(), (await all(shop.ledger.list())).length]).toEqual([rows, rows]);
    await shop.ledger.transaction(order(), shop.insert);
    expect(await shop.orders()).toBe(1);
  });

  test('a throw undoes the handler and the claim, even if the user catches it and commits', async () => {
    const shop = await openShop(await kind.fresh());
    const { within, place } = await openTransaction(shop);
    await place('kept');
    await expect(place('undone', (tx, op) => shop.insert(tx, op).then(timeOut))).rejects.toThrow('timed out');
    await within.run('COMMIT');
    expect([await shop.sql.rows('SELECT no FROM orders'), await all(shop.ledger.list())]).toMatchObject([
      [{ no: 'kept' }],
      [{ key: 'kept' }],
    ]);
  });

  test('a replay leaves alone what the user sends on the transaction meanwhile', async () => {
    const shop = await openShop(await kind.fresh());
    const { within, place } = await openTransaction(shop);
    const others = async () => {
      for (let count = 0; count < 8; count++) await within.run(`INSERT INTO orders VALUES ('other')`);
    };
    for (const _twice of [1, 2]) await Promise.all([place(), others()]);
    await within.run('COMMIT');
    expect(await shop.orders()).toBe(17);
  });

  test('a client that is in no transaction is refused, and nothing is written', async () => {
    const shop = await openShop(await kind.fresh());
    const { within, place } = await openTransaction(shop);
    await within.run('COMMIT');
    await expect(place()).rejects.toThrow('in no open transaction');
    await expect(shop.ledger.transaction({ ...order(), within: shop.sql }, shop.insert)).rejects.toThrow(
      'in no open',
    );
    await expect(shop.ledger.transaction({ ...order(), within: shop.pool }, shop.insert)).rejects.toThrow(
      'its adapter',
    );
    expect([await shop.orders(), await all(shop.ledger.list())]).toEqual([0, []]);
  });

  test('calls that overlap in one transaction are refused, since their savepoints would cross', async () => {
    const { within, place } = await openTransaction(await openShop(await kind.fresh()));
    expect(await Promise.allSettled([place('a'), place('b')])).toMatchObject([
      { status: 'fulfilled' },
      { reason: { message: expect.stringContaining('Await that first') } },
    ]);
    await within.run('ROLLBACK');
  });
});

describeOn(['Postgres', 'postgres.js', 'postgres.js 3', 'MySQL'], (kind) => {
  test("a deadlock surfaces in the user's transaction, and the retry runs", async () => {
    const shop = await openShop(await kind.fresh());
    const place = async (handler, at) => {
      const { within, place } = await openTransaction(shop);
      const failure = await place(String(at), handler).then(
        () => undefined,
        (error) => error,
      );
      await within.run(failure ? 'ROLLBACK' : 'COMMIT');
      return failure ? [failure.errno ?? failure.code] : [];
    };
    // Postgres frees the loser's locks at its savepoint.
    expect((await Promise.all(shop.crossed().map(place))).flat()).toEqual([
      kind.dialect === 'mysql' ? 1213 : '40P01',
    ]);
    expect(await shop.orders()).toBe(1);
    for (const key of ['0', '1']) await shop.ledger.transaction(order(key), shop.insert);
    expect(await shop.orders()).toBe(2);
  });

  test('a record that committed after the snapshot of a long transaction is never missed', async () => {
    const shop = await openShop(await kind.fresh());
    const { within, place } = await openTransaction(shop);
    if (kind.dialect === 'postgres') await within.run('SET TRANSACTION ISOLATION LEVEL REPEATABLE READ');
    await within.rows('SELECT * FROM orders');
    await shop.ledger.transaction(order(), shop.insert);
    if (kind.dialect === 'postgres') await expect(place()).rejects.toMatchObject({ code: '40001' });
    else expect((await place()).replayed).toBe(true);
    await within.run('COMMIT');
    expect(await shop.orders()).toBe(1);
  });

  test('a swallowed error that has undone the transaction is reported', async () => {
    const shop = await openShop(await kind.fresh());
    const place = async (handler, at) => {
      const { within, place } = await openTransaction(shop);
      return place(String(at), handler).finally(() => within.run('COMMIT'));
    };
    const results = await Promise.allSettled(
      shop.crossed((statement) => statement.catch(() => {})).map(place),
    );
    expect([results.filter(({ status }) => status === 'fulfilled').length, await shop.orders()]).toEqual([
      1, 1,
    ]);
  });

  test("a claim that waits past the store's timeout is not abandoned on the user's connection", async () => {
    const db = await kind.fresh();
    const timeout = delayedStoreTimeout(db.store(), 100);
    const shop = await openShop(db, timeout.options);
    const [first, second] = [await openTransaction(shop), await openTransaction(shop)];
    await (kind.dialect === 'mysql' ? first.place() : first.within.run('LOCK TABLE retrysafe_operations'));
    timeout.start();
    const [placed] = await Promise.all([second.place(), sleep(400).then(() => first.within.run('ROLLBACK'))]);
    await second.within.run('COMMIT');
    expect([placed.replayed, await shop.orders()]).toEqual([false, 1]);
  });

  test("neither a batch nor a sweep waits for the user's commit", async () => {
    const shop = await openShop(await kind.fresh(), { window: 1 });
    await shop.ledger.run(order('old'), () => 1);
    await expect.poll(async () => (await shop.ledger.get(order('old'))).expiresAt < Date.now()).toBe(true);
    const { within, place } = await openTransaction(shop);
    await place('new');
    await place('old');
    const calls = ['new', 'other'].map((key) => shop.ledger.run(order(key), () => 1));
    expect(await Promise.allSettled(calls)).toMatchObject([
      { reason: { code: 'IN_PROGRESS' } },
      { status: 'fulfilled' },
    ]);
    await shop.ledger.sweep();
    await within.run('COMMIT');
  });
});
