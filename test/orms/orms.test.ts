import { Sequelize } from 'sequelize';
import { expect, onTestFinished, test } from 'vitest';
import { fromSequelize, insertOnce, transition } from '../../src/sql/index.js';
import { isMariaDb } from '../servers/mysql.js';
import { describeOn } from '../support/databases.js';
import { all, timeOut } from '../support/ledger.js';
import { describeUnless } from '../support/programs.js';
import { openShop, order } from '../transactions/shop.js';
import { CLIENTS, clientsOn } from './clients.js';
import { SQLITE_OBSTACLE } from './compiled.js';

describeOn(['SQLite', 'Postgres', 'postgres.js', 'postgres.js 3', 'MySQL'], (kind) => {
  const { dialect } = kind;
  for (const [name, connect] of clientsOn(kind)) {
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

      test("the database's refusal is known by its code", async () => {
        const { orm } = await start();
        await expect(insertOnce(orm.adapt(orm.root), { table: 'orders', key: { no: 'a' } })).rejects.toThrow(
          'no unique index',
        );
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

      test('insertOnce stores values of every kind as given, and knows them again', async () => {
        const { orm, sql, count } = await start();
        const [time, bytes, json] = {
          postgres: ['timestamptz', 'bytea', 'jsonb'],
          mysql: ['DATETIME(3)', 'BLOB', 'JSON'],
          sqlite: ['TEXT', 'BLOB', 'TEXT'],
        }[dialect];
        const name = dialect === 'postgres' ? '"$1"' : '`$1`';
        await sql.run(
          `CREATE TABLE facts (id BIGINT PRIMARY KEY, at ${time}, bytes ${bytes}, doc ${json}, yes BOOLEAN, none INTEGER, ${name} TEXT)`,
        );
        const values = {
          at: new Date(1e12 + 7),
          bytes: Buffer.of(0, 255),
          doc: { a: ['語'] },
          yes: true,
          none: null,
          $1: "$2 '?",
        };
        const add = async (more) =>
          (
            await insertOnce(orm.adapt(orm.root), {
              table: 'facts',
              key: { id: 2n ** 60n + 1n },
              values: { ...values, ...more },
            })
          ).type;
        expect([await add(), await add(), await add({ yes: false })]).toEqual([
          'inserted',
          'duplicate',
          'conflict',
        ]);
        const member = dialect === 'postgres' ? `doc->'a'->>0` : `json_extract(doc, '$.a[0]')`;
        const hex = dialect === 'postgres' ? `encode(bytes, 'hex')` : 'lower(hex(bytes))';
        expect(
          await count(
            `facts WHERE id = 1152921504606846977 AND ${member} = '語' AND ${hex} = '00ff' AND yes AND none IS NULL`,
          ),
        ).toBe(1);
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

test('Sequelize on SQLite is refused', () => {
  expect(() => fromSequelize(new Sequelize({ dialect: 'sqlite', dialectModule: {} }))).toThrow('locks');
});

describeOn(['Postgres'], (kind) => {
  test('Sequelize reads from the primary, and does not rewrite a key', async () => {
    const [primary, replica] = [await kind.fresh(), await kind.fresh()];
    await primary.sql.run('CREATE TABLE bills (ref text PRIMARY KEY)');
    const [write, read] = [primary, replica].map(({ url }) => {
      const { hostname, port, username, pathname } = new URL(url);
      return { host: hostname, port, username, database: pathname.slice(1) };
    });
    const root = new Sequelize({ dialect: 'postgres', logging: false, replication: { write, read: [read] } });
    onTestFinished(() => root.close());
    const add = (ref) => insertOnce(fromSequelize(root), { table: 'bills', key: { ref } });
    expect([(await add('a\\0')).type, (await add('a\\0')).type]).toEqual(['inserted', 'duplicate']);
    await expect(add('a\0')).rejects.toThrow('NUL');
  });
});
