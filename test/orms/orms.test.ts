import { expect, onTestFinished, test } from 'vitest';
import { insertOnce, transition } from '../../src/sql/index.js';
import { isMariaDb } from '../servers/mysql.js';
import { describeOn } from '../support/databases.js';
import { all, timeOut } from '../support/ledger.js';
import { describeUnless } from '../support/programs.js';
import { openShop, order } from '../transactions/shop.js';
import { CLIENTS } from './clients.js';
import { SQLITE_OBSTACLE } from './compiled.js';

describeOn(['SQLite', 'Postgres', 'MySQL'], (kind) => {
  const { dialect } = kind;
  for (const [name, connect] of Object.entries(CLIENTS)) {
    // Its SQLite transactions are synchronous, and go through better-sqlite3's adapter.
    if (name === 'Drizzle' && dialect === 'sqlite') continue;

    async function start() {
      const shop = await openShop(await kind.fresh());
      const orm = await connect(dialect, shop);
      onTestFinished(() => orm.end());
      const insert = async (tx, { key }) => (await orm.insert(tx, key), { key, bytes: Buffer.of(0, 255) });
      const placeIn = (tx, key, handler = insert) =>
        shop.ledger.transaction({ ...order(key), within: orm.adapt(tx) }, handler);
      return {
        ...shop,
        orm,
        insert,
        placeIn,
        place: (key, handler) => orm.transaction((tx) => placeIn(tx, key, handler)),
      };
    }

    describeUnless(dialect === 'sqlite' && SQLITE_OBSTACLE, name, () => {
      test('racing retries write once, and are replayed', async () => {
        const { place, orders } = await start();
        const results = await Promise.allSettled(
          Array.from({ length: dialect === 'sqlite' ? 1 : 8 }, () => place("語'?")),
        );
        expect(results.filter(({ reason }) => reason && reason.code !== 'IN_PROGRESS')).toEqual([]);
        expect(await place("語'?")).toEqual({
          value: { key: "語'?", bytes: Buffer.of(0, 255) },
          replayed: true,
        });
        expect(await orders()).toBe(1);
      });

      test("a throw in the handler, or after it in the user's transaction, leaves no row and no record", async () => {
        const { orm, ledger, insert, place, placeIn, orders } = await start();
        await expect(place('a', (tx, op) => insert(tx, op).then(timeOut))).rejects.toThrow('timed out');
        await expect(orm.transaction((tx) => placeIn(tx, 'a').then(timeOut))).rejects.toThrow('timed out');
        expect([await orders(), await all(ledger.list())]).toEqual([0, []]);
        expect([(await place('a')).replayed, await orders()]).toEqual([false, 1]);
      });

      test('the root, and a transaction that has ended, are refused', async () => {
        const { orm, placeIn, orders } = await start();
        let ended;
        await orm.transaction(async (tx) => void (ended = tx));
        await expect(placeIn(orm.root, 'a')).rejects.toThrow('in no open transaction');
        await expect(placeIn(ended, 'a')).rejects.toThrow(/transaction/i);
        expect(await orders()).toBe(0);
      });

      test('a success after a swallowed error has written its row', async () => {
        const { orm, insert, place, orders } = await start();
        const swallow = (tx, op) =>
          insert(tx, op).then(() =>
            orm
              .adapt(tx)
              .run('INSERT INTO stock VALUES (1, 0)')
              .catch(() => {}),
          );
        const outcome = await place('a', swallow).then(
          () => 'applied',
          (error) => error.outcome,
        );
        expect([outcome, await orders()]).toEqual(
          dialect === 'postgres' ? ['not-applied', 0] : ['applied', 1],
        );
      });

      test('insertOnce and transition work on the root and in a transaction', async () => {
        const { orm, sql } = await start();
        await sql.run(
          'CREATE TABLE bills (ref VARCHAR(9) PRIMARY KEY, status VARCHAR(9), amount INTEGER, version INTEGER)',
        );
        const both = async (client, amount) => {
          const [on, bill] = [orm.adapt(client), { table: 'bills', key: { ref: 'a' } }];
          const values = { status: 'open', version: 1, amount };
          const inserted = await insertOnce(on, { ...bill, values, ignore: ['status', 'version'] });
          return [
            inserted.type,
            (await transition(on, { ...bill, from: 'open', to: 'paid', version: { expected: 1 } })).type,
          ];
        };
        expect(await both(orm.root, 1)).toEqual(['inserted', 'advanced']);
        expect(await orm.transaction((tx) => both(tx, 1))).toEqual(['duplicate', 'already-done']);
        expect(await both(orm.root, 2)).toEqual(['conflict', 'already-done']);
      });
    });
  }
});

describeOn(['MySQL'], (kind) => {
  test('Prisma with its own defaults writes once on MariaDB, and on MySQL is told what to set', async () => {
    const shop = await openShop(await kind.fresh());
    const orm = await CLIENTS.Prisma('mysql', shop, false);
    onTestFinished(() => orm.end());
    const placed = await orm
      .transaction((tx) =>
        shop.ledger.transaction({ ...order(), within: orm.adapt(tx) }, () => orm.insert(tx, 'a')),
      )
      .catch((error) => error.message);
    expect([placed, await shop.orders()]).toEqual(
      isMariaDb()
        ? [{ value: { count: 1 }, replayed: false }, 1]
        : [expect.stringContaining('useTextProtocol'), 0],
    );
  });
});
