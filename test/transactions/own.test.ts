import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { connectForTest, describeOn } from '../support/databases.js';
import { all, timeOut } from '../support/ledger.js';
import { Money } from '../support/money.js';
import { openShop, order } from './shop.js';

describeOn(
  ['SQLite', 'Postgres', 'PgBouncer', 'postgres.js', 'postgres.js on PgBouncer', 'postgres.js 3', 'MySQL'],
  (kind) => {
    const shop = async (options) => openShop(await kind.fresh(), options);

    test('a retry gets the first result and writes nothing, and other input is refused', async () => {
      const { ledger, insert, orders } = await shop();
      for (const replayed of [false, true]) {
        expect(await ledger.transaction(order(), insert)).toEqual({ value: { placed: 'order-1' }, replayed });
      }
      await expect(ledger.transaction({ ...order(), input: 2 }, insert)).rejects.toMatchObject({
        code: 'KEY_REUSED',
      });
      expect((await ledger.run(order(), timeOut)).replayed).toBe(true);
      expect(await orders()).toBe(1);
    });

    test('a result with private state commits, and reaches the first caller whole', async () => {
      const { ledger, insert, orders } = await openShop(await kind.fresh(), { onAlarm() {} });
      const place = () => ledger.transaction(order(), (tx, op) => insert(tx, op).then(() => new Money(100)));
      expect((await place()).value.cents).toBe(100);
      await expect(place()).rejects.toMatchObject({ code: 'RESULT_NOT_KEPT' });
      expect(await orders()).toBe(1);
    });

    test("the driver's own answer to a write is a result that is kept", async () => {
      const { ledger, orders } = await shop();
      const sql = "INSERT INTO orders VALUES ('a')";
      const place = () =>
        ledger.transaction(order(), (tx) => (tx.query ?? tx.unsafe)?.(sql) ?? tx.prepare(sql).run());
      const { value } = await place();
      expect([await place(), await orders()]).toEqual([{ value, replayed: true }, 1]);
    });

    test("the driver's own answer to a query is kept, without its parsers and buffers", async () => {
      const { ledger } = await shop();
      const sql = 'SELECT id FROM stock ORDER BY id';
      const read = () =>
        ledger.transaction(order(), (tx) => (tx.query ?? tx.unsafe)?.(sql) ?? tx.prepare(sql).all());
      const { value } = await read();
      expect(await read()).toEqual({ value, replayed: true });
      const rows = value.rows ?? (kind.dialect === 'mysql' ? value[0] : value);
      expect(rows).toEqual([{ id: 1 }, { id: 2 }]);
      expect(JSON.stringify(value)).not.toContain('"_');
    });

    test('a scope that is undefined writes nothing', async () => {
      const { ledger, insert, orders } = await shop();
      await expect(ledger.transaction({ ...order(), scope: undefined }, insert)).rejects.toThrow(
        'scope is undefined',
      );
      expect(await orders()).toBe(0);
    });

    test.for([
      ['a throw', timeOut, 'timed out'],
      ['a result that cannot be stored', () => Symbol(), 'cannot be stored'],
    ])('%s rolls back the row and the record, and the retry runs', async ([, fail, message]) => {
      const { ledger, insert, orders } = await shop();
      await expect(ledger.transaction(order(), (tx, op) => insert(tx, op).then(fail))).rejects.toThrow(
        message,
      );
      expect([await orders(), await all(ledger.list())]).toEqual([0, []]);
      expect((await ledger.transaction(order(), insert)).replayed).toBe(false);
      expect(await orders()).toBe(1);
    });

    test('duplicates that race through two pools write once, and none sees an error of the driver', async () => {
      const { ledger, insert, orders, url } = await shop({ wait: '30s' });
      const other = kind.dialect === 'sqlite' ? ledger : await connectForTest(url).open();
      const calls = Array.from({ length: 400 }, (_, at) =>
        (at % 2 ? ledger : other).transaction(order(`o${at >> 3}`), insert),
      );
      const failures = (await Promise.allSettled(calls)).filter(({ status }) => status === 'rejected');
      expect(failures.filter(({ reason }) => reason.code !== 'IN_PROGRESS')).toEqual([]);
      expect(await orders()).toBe(50);
    });

    test('overlapping transactions are apart: one that fails takes no other with it', async () => {
      const { ledger, insert, sql } = await shop();
      const place = (at) =>
        ledger.transaction(order(String(at)), async (tx, op) => {
          await insert(tx, op);
          await sleep(2);
          if (at % 2) timeOut();
        });
      await Promise.allSettled([0, 1, 2, 3, 4, 5].map(place));
      expect((await sql.rows('SELECT no FROM orders ORDER BY no')).map(({ no }) => no)).toEqual([
        '0',
        '2',
        '4',
      ]);
    });

    test('a swallowed error never ends in a success that wrote nothing', async () => {
      const { ledger, insert, adapt, orders } = await shop();
      const call = ledger.transaction(order(), async (tx, op) => {
        await insert(tx, op);
        await adapt(tx)
          .run('INSERT INTO stock VALUES (1, 0)')
          .catch(() => {});
      });
      // Elsewhere the failed statement alone is undone.
      if (kind.dialect === 'postgres')
        await expect(call).rejects.toMatchObject({ code: 'NOT_APPLIED', cause: { code: '23505' } });
      else await call;
      expect([await orders(), (await all(ledger.list())).length]).toEqual(
        kind.dialect === 'postgres' ? [0, 0] : [1, 1],
      );
    });

    test.for(['COMMIT', 'ROLLBACK'])(
      'a handler that sends %s and goes on is not run again',
      async (ending) => {
        const { ledger, insert, adapt, orders } = await shop();
        const handler = async (tx, op) => {
          await adapt(tx).run(ending);
          await insert(tx, op);
          if (kind.dialect === 'mysql') await adapt(tx).run('COMMIT');
          if (ending === 'COMMIT') timeOut();
        };
        await expect(ledger.transaction(order(), handler)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
        await expect(ledger.transaction(order(), handler)).rejects.toMatchObject({ outcome: 'unknown' });
        expect(await orders()).toBe(1);
      },
    );

    test('a handler that commits, begins again and swallows an error is not called not applied', async () => {
      const { ledger, insert, adapt, orders } = await shop();
      const handler = async (tx, op) => {
        await insert(tx, op);
        for (const sql of ['COMMIT', 'BEGIN', 'SELECT * FROM missing'])
          await adapt(tx)
            .run(sql)
            .catch(() => {});
      };
      const ending = await ledger.transaction(order(), handler).catch((error) => error);
      expect([ending.code, await orders()]).toEqual([
        kind.dialect === 'postgres' ? 'OUTCOME_UNKNOWN' : undefined,
        1,
      ]);
    });

    test('a handle that outlives its transaction runs nothing', async () => {
      const { ledger, insert, orders } = await shop();
      let kept;
      await ledger.transaction(order(), (tx) => void (kept = tx));
      await expect(insert(kept, order())).rejects.toThrow('has ended');
      expect(await orders()).toBe(0);
    });

    test('a key past its window runs again, and its first record goes to the archive', async () => {
      const { ledger, insert, orders } = await shop({ window: 1, archive: true });
      await ledger.transaction(order(), insert);
      await sleep(5);
      expect((await ledger.transaction(order(), insert)).replayed).toBe(false);
      expect([await orders(), (await all(ledger.list({ archived: true }))).length]).toEqual([2, 1]);
    });

    test('results keep NUL and every digit, and a key with half a surrogate pair is refused', async () => {
      const { ledger } = await shop();
      const value = { text: 'a\0b', amount: 2n ** 64n, rate: 1e-7 };
      await ledger.transaction(order(), () => value);
      expect((await ledger.transaction(order(), timeOut)).value).toEqual(value);
      await expect(ledger.transaction(order('\ud800'), timeOut)).rejects.toMatchObject({
        code: 'INVALID_ARGUMENT',
      });
    });

    test('keys that a collation would merge are different operations', async () => {
      const { ledger, insert, orders } = await shop();
      for (const key of ['e', 'E', 'é', 'e ']) await ledger.transaction(order(key), insert);
      expect(await orders()).toBe(4);
    });
  },
);
