import { createPool } from 'mysql2';
import { expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { mysqlStore } from '../../src/stores/mysql/index.js';
import { connectForTest, describeOn } from '../support/databases.js';
import { all, charge, timeOut } from '../support/ledger.js';
import { openShop, order } from '../transactions/shop.js';

describeOn(['MySQL'], (kind) => {
  test("the pool's flags, row shapes, character set, SQL mode, language and time zone change nothing", async () => {
    const shapes = { rowsAsArray: true, nestTables: true, supportBigNumbers: true, bigNumberStrings: true };
    const { open, sql } = await kind.fresh({ size: 1, flags: ['-FOUND_ROWS'], charset: 'latin1', ...shapes });
    await sql.run(`SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI', lc_messages = 'de_DE', time_zone = '+09:00'`);
    const ledger = await open();
    let effects = 0;
    const keys = ['語', '話', "'\\"];
    for (const method of ['transaction', 'run', 'transaction']) {
      await Promise.all(
        keys
          .flatMap((key) => [key, `${key}${method}`])
          .map((key) => ledger[method](order(key), () => ++effects)),
      );
    }
    const records = await all(ledger.list());
    expect([effects, records.length, records.some(({ key }) => key === '語')]).toEqual([9, 9, true]);
    expect(Math.abs(records[0].createdAt - Date.now())).toBeLessThan(600_000);
  });

  test.for([
    ['casts no type', false],
    ['casts each value to text', (field) => field.string()],
  ])('a pool that %s runs an order once', async ([, typeCast]) => {
    const { ledger, insert, url } = await openShop(await kind.fresh({ typeCast }));
    for (const replayed of [false, true]) {
      expect(await ledger.transaction(order(), insert)).toEqual({ value: { placed: 'order-1' }, replayed });
      expect(await ledger.run(order('run'), () => 1)).toEqual({ value: 1, replayed });
    }
    expect(await connectForTest(url).count('orders')).toBe(1);
  });

  test('a pool of callbacks, one with autocommit off, and a read-only server are refused', async () => {
    const { open, sql, url } = await kind.fresh({ size: 1 });
    expect(() => mysqlStore(createPool(url))).toThrow('pool.promise()');
    await sql.run('SET autocommit = 0');
    await expect(open()).rejects.toThrow('autocommit off');
    await sql.run('SET GLOBAL read_only = 1');
    onTestFinished(() => sql.run('SET GLOBAL read_only = 0'));
    await expect(open()).rejects.toThrow('read-only');
  });

  test('a swallowed lock timeout, which undoes only its statement, undoes and retries it all', async () => {
    const { ledger, insert, sell, take, orders, sold } = await openShop(await kind.fresh());
    const rival = await take();
    await rival.query('BEGIN');
    await sell(rival, 1);
    await ledger.transaction(order(), async (tx, op) => {
      await tx.query('SET innodb_lock_wait_timeout = 1');
      await insert(tx, op);
      await sell(tx, 1).catch(() => rival.query('ROLLBACK'));
    });
    rival.release();
    expect([await orders(), await sold()]).toEqual([1, [1, 0]]);
  });

  test('DDL, which commits the transaction, makes a later throw unknown', async () => {
    const { ledger, insert, orders } = await openShop(await kind.fresh());
    const handler = (tx, op) =>
      insert(tx, op)
        .then(() => tx.query('CREATE TABLE t (a INT)'))
        .then(timeOut);
    await expect(ledger.transaction(order(), handler)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    await expect(ledger.transaction(order(), insert)).rejects.toMatchObject({ outcome: 'unknown' });
    expect(await orders()).toBe(1);
  });

  test("the claim takes no snapshot, so a read after the handler's own lock is fresh", async () => {
    const { ledger, sell, pool } = await openShop(await kind.fresh());
    const read = async (tx) => (
      await sell(pool, 1), (await tx.query('SELECT sold FROM stock WHERE id = 1'))[0]
    );
    expect((await ledger.transaction(order(), read)).value).toEqual([{ sold: 1 }]);
  });

  test('a pool that does not wait has its connection back when a transaction answers', async () => {
    const { open, count } = await kind.fresh({ size: 1, waitForConnections: false });
    await (await open()).transaction(charge, () => 1);
    expect(await count(`retrysafe_operations WHERE kind = 'charge'`)).toBe(1);
  });

  test('the pool can be ended as soon as a transaction has answered', async () => {
    const { url, count } = await kind.fresh();
    const pool = createPool(url).promise();
    const ledger = await openLedger({ store: mysqlStore(pool) });
    await ledger.transaction(charge, () => 1);
    await ledger.close();
    await pool.end();
    expect(await count(`retrysafe_operations WHERE kind = 'charge'`)).toBe(1);
  });

  test.for([timeOut, () => 1])(
    'a connection goes back to the pool in autocommit, and with no lock',
    async (handler) => {
      const { open, sql, url } = await kind.fresh({ size: 1 });
      const ledger = await open();
      await ledger.transaction(charge, handler).catch(() => {});
      expect(await sql.rows('SELECT @@autocommit AS commits, RELEASE_ALL_LOCKS() AS locks'), url).toEqual([
        { commits: 1, locks: 0 },
      ]);
    },
  );
});
