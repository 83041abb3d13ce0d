// A rollback frees the key only if it has undone everything.
import { expect, test } from 'vitest';
import { describeOn } from '../support/databases.js';
import { timeOut } from '../support/ledger.js';
import { openShop, order } from '../transactions/shop.js';

const UNKNOWN = { code: 'OUTCOME_UNKNOWN' };

/** Calls `ledger.transaction` in a transaction of the user's, which then commits. */
async function joining({ ledger, take, adapt }, request, handler) {
  const client = await take();
  await adapt(client).run('BEGIN');
  try {
    return await ledger.transaction({ ...request, within: adapt(client) }, handler);
  } finally {
    await adapt(client)
      .run('COMMIT')
      .finally(() => client.release());
  }
}

const WAYS = [
  ["the ledger's", ({ ledger }, request, handler) => ledger.transaction(request, handler)],
  ["the user's", joining],
];

describeOn(['Postgres', 'postgres.js', 'postgres.js 3', 'MySQL'], (kind) => {
  const conflict = () => Object.assign(new Error('deadlock'), { code: '40P01', errno: 1213 });

  test.for([
    ['COMMIT', timeOut],
    ['COMMIT, BEGIN', timeOut],
    ['BEGIN', timeOut],
    ['COMMIT', () => Promise.reject(conflict())],
  ])('a handler that rolls back, writes, sends %s and throws is not run again', async ([later, fail]) => {
    const { ledger, insert, orders, adapt } = await openShop(await kind.fresh());
    const handler = async (tx, op) => {
      await adapt(tx).run('ROLLBACK');
      await insert(tx, op);
      for (const sql of later.split(', ')) await adapt(tx).run(sql);
      await fail();
    };
    for (let call = 0; call < 2; call++)
      await expect(ledger.transaction(order(), handler)).rejects.toMatchObject(UNKNOWN);
    expect(await orders()).toBe(1);
  });

  test('a handler that rolls back to a savepoint of its own and throws frees the key', async () => {
    const { ledger, insert, orders, adapt } = await openShop(await kind.fresh());
    const handler = async (tx, op) => {
      await adapt(tx).run('SAVEPOINT mine');
      await adapt(tx).run('ROLLBACK TO SAVEPOINT mine');
      await insert(tx, op).then(timeOut);
    };
    await expect(ledger.transaction(order(), handler)).rejects.toThrow('timed out');
    await ledger.transaction(order(), insert);
    expect(await orders()).toBe(1);
  });
});

describeOn(['MySQL'], (kind) => {
  async function myisamShop() {
    const shop = await openShop(await kind.fresh());
    await shop.sql.run('ALTER TABLE orders ENGINE = MyISAM');
    return shop;
  }

  test.for(WAYS)('in %s transaction, a throw after a write to MyISAM is unknown', async ([, transact]) => {
    const shop = await myisamShop();
    const failing = (tx, op) => shop.insert(tx, op).then(timeOut);
    for (const handler of [failing, shop.insert])
      await expect(transact(shop, order(), handler)).rejects.toMatchObject(UNKNOWN);
    expect(await shop.orders()).toBe(1);

    // The warning is not taken for that of a later rollback.
    const clean = (tx) => shop.sell(tx, 1).then(timeOut);
    await expect(transact(shop, order('other'), clean)).rejects.toThrow(/^timed out/);
  });

  test.for(WAYS)('in %s transaction, a deadlock after a write to MyISAM is unknown', async ([, transact]) => {
    const shop = await myisamShop();
    const calls = shop.crossed().map((handler, at) => transact(shop, order(String(at)), handler));
    const endings = await Promise.allSettled(calls);
    expect(endings.flatMap(({ reason }) => reason?.code ?? [])).toEqual(['OUTCOME_UNKNOWN']);
    for (const key of ['0', '1']) await transact(shop, order(key), shop.insert).catch(() => {});
    expect(await shop.orders()).toBe(2);
  });

  test("a handler's own rollback that could not undo its write to MyISAM is unknown", async () => {
    const { ledger, insert, orders } = await myisamShop();
    const failing = (tx, op) =>
      insert(tx, op)
        .then(() => tx.query('ROLLBACK'))
        .then(timeOut);
    for (const handler of [failing, insert])
      await expect(ledger.transaction(order(), handler)).rejects.toMatchObject(UNKNOWN);
    expect(await orders()).toBe(1);
  });
});
