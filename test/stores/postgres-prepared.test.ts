import { expect, test } from 'vitest';
import { connectForTest, describeOn } from '../support/databases.js';
import { timeOut } from '../support/ledger.js';
import { openShop, order } from '../transactions/shop.js';

/** A shop with one connection, which has been busy, and `records` in its table from before. */
async function busyShop(kind, { records = 1500, ...poolOptions } = {}) {
  const shop = await openShop(await kind.fresh({ size: 1, ...poolOptions }));
  await Promise.all(Array.from({ length: records }, (_, at) => shop.ledger.run(order(`old-${at}`), () => 1)));
  for (let at = 0; at < 60; at++) await shop.ledger.transaction(order(`busy-${at}`), shop.insert);
  const executions = async () => {
    const [{ count }] = await shop.sql.rows(
      'SELECT sum(generic_plans + custom_plans) AS count FROM pg_prepared_statements',
    );
    return Number(count);
  };
  return { ...shop, executions };
}

describeOn(['Postgres'], (kind) => {
  test('prepared writes run an order once, keep odd keys apart, and roll back with a throw', async () => {
    const { ledger, insert, orders, executions } = await busyShop(kind);
    const before = await executions();
    await expect(ledger.transaction(order(), (tx, op) => insert(tx, op).then(timeOut))).rejects.toThrow(
      'timed out',
    );
    for (const replayed of [false, true]) {
      for (const key of ['order-1', "語'\\", '\\x41', 'A']) {
        expect(await ledger.transaction(order(key), insert)).toEqual({ value: { placed: key }, replayed });
        expect(await ledger.run(order(`run ${key}`), () => key)).toEqual({ value: key, replayed });
        expect(await ledger.get(order(key))).toMatchObject({ key, state: 'done' });
      }
    }
    expect([await orders(), (await executions()) - before]).toEqual([64, 17]);
  });

  test('a duplicate on another connection does not wait for a prepared claim', async () => {
    const { begin, insert, url } = await busyShop(kind);
    const other = await connectForTest(url).open();
    const first = await begin();
    await expect(other.transaction(order(), insert)).rejects.toMatchObject({ code: 'IN_PROGRESS' });
    first.finish();
    await first.result;
  });

  test('a prepared claim commits synchronously where the pool would not', async () => {
    const { ledger } = await busyShop(kind, { options: '-c synchronous_commit=off' });
    const { value } = await ledger.transaction(
      order(),
      async (tx) => (await tx.query('SHOW synchronous_commit')).rows,
    );
    expect(value).toEqual([{ synchronous_commit: 'on' }]);
  });

  test.for(['run', 'transaction'])('%s carries on after DISCARD ALL', async (method) => {
    const { ledger, sql } = await busyShop(kind);
    await sql.run('DISCARD ALL');
    await ledger[method](order(), () => 'paid');
    expect(await ledger.get(order())).toMatchObject({ state: 'done', result: { value: 'paid' } });
  });

  test('a second store on the connection uses the same statements', async () => {
    const { open, insert, executions } = await busyShop(kind);
    const [second, before] = [await open(), await executions()];
    for (let at = 0; at < 60; at++) await second.transaction(order(String(at)), insert);
    expect(await executions()).toBeGreaterThan(before);
  });

  test('nothing is prepared while a plan might scan the table', async () => {
    expect(await (await busyShop(kind, { records: 0 })).executions()).toBe(0);
  });
});

describeOn(['PgBouncer'], (kind) => {
  test('nothing is prepared behind a pooler', async () => {
    const { orders, executions } = await busyShop(kind);
    expect([await orders(), await executions()]).toEqual([60, 0]);
  });
});
