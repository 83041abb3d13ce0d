// What is particular to postgres.js. The suites that every store passes run on it too.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import postgres from 'postgres';
import { expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { createInbox, parkedMessages } from '../../src/messaging/inbox/index.js';
import { openOutbox } from '../../src/messaging/outbox/index.js';
import { insertOnce } from '../../src/sql/index.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { drizzlePostgresJs as drizzle } from '../orms/clients.js';
import { connectForTest, describeOn } from '../support/databases.js';
import { gate } from '../support/gate.js';
import { all, timeOut } from '../support/ledger.js';
import { scratch } from '../support/scratch.js';
import { startTcpProxy } from '../support/tcp-proxy.js';
import { openShop, order } from '../transactions/shop.js';

const place = (tx, no = 'a') => tx`INSERT INTO orders VALUES (${no}) RETURNING no`;
const socketTo = ({ host, port }) => connect(port[0], host[0]);
const placed = async (pool) => (await pool`SELECT no FROM orders ORDER BY no`).map(({ no }) => no);

describeOn(['postgres.js', 'postgres.js 3'], (kind) => {
  const isVersion3 = kind.name.endsWith('3');
  const shop = async (poolOptions, options) => openShop(await kind.fresh(poolOptions), options);

  test('fragments, helpers, files and streams run in the transaction, and only when awaited', async () => {
    const { ledger, pool } = await shop();
    const path = scratch('order.sql');
    writeFileSync(path, '\ufeffINSERT INTO orders VALUES ($1)');
    const handler = async (tx) => {
      void place(tx, 'never awaited');
      await tx`INSERT INTO ${tx('orders')} ${tx({ no: 'a' })} ${tx`RETURNING ${tx.unsafe('no')}`}`;
      await Promise.all([place(tx, 'b'), tx.file(path, ['c']), tx.notify('orders', 1)]);
      await (isVersion3 ? place(tx, 'd') : tx.batch([place(tx, 'd')]));
      const copied = await text(await tx`COPY orders TO STDOUT`.readable());
      return [copied, ...(await tx`SELECT ${tx.json({ a: 1 })}::jsonb`.values())];
    };
    await expect(ledger.transaction(order(), (tx) => handler(tx).then(timeOut))).rejects.toThrow('timed out');
    expect(await placed(pool)).toEqual([]);
    expect((await ledger.transaction(order(), handler)).value).toEqual(['a\nb\nc\nd\n', [{ a: 1 }]]);
    expect(await placed(pool)).toEqual(['a', 'b', 'c', 'd']);
  });

  test('rows are a result that is kept, and an array of queries that never ran is none', async () => {
    const { ledger, orders } = await shop();
    await expect(ledger.transaction(order(), (tx) => [place(tx)])).rejects.toThrow('cannot be stored');
    for (const replayed of [false, true])
      expect(await ledger.transaction(order(), (tx) => place(tx))).toEqual({
        value: [{ no: 'a' }],
        replayed,
      });
    expect(await orders()).toBe(1);
  });

  test('a query that is made in the handler and awaited after it runs nothing', async () => {
    const { ledger, orders } = await shop({ size: 1 });
    let late;
    await ledger.transaction(order(), (tx) => void (late = [place(tx)]));
    await expect(late[0]).rejects.toThrow('has ended');
    expect(await orders()).toBe(0);
  });

  test('a savepoint undoes its own part, and Drizzle can wrap the transaction', async () => {
    const { ledger, pool } = await shop();
    await ledger.transaction(order(), async (tx) => {
      await tx.savepoint((sql) => [place(sql, 'a'), place(sql, 'b')]);
      await expect(
        tx.savepoint('mine', (sql) => place(sql, 'x').then(() => sql`SELECT 1 / 0`)),
      ).rejects.toThrow('zero');
      await drizzle(tx).transaction((inner) => inner.execute(`INSERT INTO orders VALUES ('c')`));
    });
    expect(await placed(pool)).toEqual(['a', 'b', 'c']);
  });

  test.for([
    ['release', (tx) => tx.release(), 'Do not release'],
    ['rollback', (tx) => tx.rollback(), 'throw from the handler'],
    ['cursor', (tx) => tx`SELECT 1`.cursor()[Symbol.asyncIterator]().next(), 'forEach'],
  ])('%s is refused, and frees the key', async ([, call, message]) => {
    const { ledger, orders } = await shop();
    await expect(ledger.transaction(order(), (tx) => place(tx).then(() => call(tx)))).rejects.toThrow(
      message,
    );
    expect([await orders(), await all(ledger.list())]).toEqual([0, []]);
  });

  test.for([
    ['abort', (tx) => tx`abort`],
    ['a fragment', (tx) => tx`${tx`ROLLBACK`} AND NO CHAIN`],
    ['a second statement', (tx) => tx`SELECT 'it''s', E'\\''; /* a /* b */ */ ROLLBACK WORK`.simple()],
  ])('a handler that ends its transaction with %s, writes and throws is not run again', async ([, end]) => {
    const { ledger, orders } = await shop();
    const handler = (tx) =>
      end(tx)
        .then(() => place(tx))
        .then(timeOut);
    for (let call = 0; call < 2; call++)
      await expect(ledger.transaction(order(), handler)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    expect(await orders()).toBe(1);
  });

  test('words that only look like the end of a transaction leave the key free after a throw', async () => {
    const { ledger } = await shop();
    const sql = `DO $x$ BEGIN PERFORM 1; END $x$; SELECT '; commit', CASE WHEN true THEN 1 END AS "; end" -- ; abort`;
    const handler = (tx) =>
      tx
        .unsafe(sql)
        .then(() => tx`SELECT ${{ value: '; end' }}::json`)
        .then(timeOut);
    await expect(ledger.transaction(order(), handler)).rejects.toThrow(/^timed out/);
    expect(await all(ledger.list())).toEqual([]);
  });

  test('a handler whose connection has died writes nothing on the next one, and the pool stays whole', async () => {
    const { ledger, pool, url, orders } = await shop({ size: 1, backoff: 0 });
    const admin = connectForTest(url).pool;
    for (const isBusy of [false, true]) {
      const handler = async (tx) => {
        const [{ pid }] = await tx`SELECT pg_backend_pid() AS pid`;
        const sleeping = isBusy && tx`SELECT pg_sleep(30)`.catch(() => {});
        await admin`SELECT pg_terminate_backend(${pid}, 10000)`;
        await sleeping;
        // The pool's only place now holds a new connection, which is in no transaction.
        await expect.poll(() => pool`SELECT 1`.then(Boolean, () => false)).toBe(true);
        await place(tx);
      };
      await expect(ledger.transaction(order(), handler)).rejects.toThrow(/CONNECTION_|terminating/);
      expect(await orders()).toBe(0);
    }
    await expect(
      ledger.transaction(order(), (tx) => tx`SELECT pg_terminate_backend(pg_backend_pid())`),
    ).rejects.toThrow();
    await ledger.transaction(order(), (tx) => place(tx));
    expect(await orders()).toBe(1);
  });

  test.for([
    ['just before a statement', (tx, cut) => (cut(), place(tx))],
    [
      'with a statement out and one to come',
      (tx, cut) => (process.nextTick(cut), Promise.all([place(tx), place(tx)])),
    ],
  ])('a socket that fails %s leaves its place in the pool usable', async ([, write]) => {
    let socket;
    const { ledger, pool, orders } = await shop({
      size: 1,
      backoff: 0,
      socket: (options) => (socket = socketTo(options)),
    });
    const cut = () => socket.destroy(new Error('reset'));
    // A socket that fails in this phase of the event loop closes before the next round of immediates.
    const handler = (tx) => setImmediate().then(() => write(tx, cut));
    await expect(ledger.transaction(order(), handler)).rejects.toThrow();
    await ledger.transaction(order(), (tx) => place(tx));
    expect([await orders(), await placed(pool)]).toEqual([1, ['a']]);
  });

  test('requests for a connection that are never answered hold up no call', async () => {
    const [stuck, sockets] = [gate(), []];
    let toHoldUp = 0;
    const socket = async (options) => {
      if (toHoldUp > 0 && toHoldUp--) await stuck.opened;
      sockets.push(socketTo(options));
      return sockets.at(-1);
    };
    const { ledger } = await shop({ size: 5, backoff: 0, socket }, { storeTimeout: '30s' });
    onTestFinished(() => stuck.open());
    toHoldUp = 4;
    await Promise.all(sockets.map((open) => once(open.destroy(), 'close')));
    expect((await ledger.run(order(), () => 1)).value).toBe(1);
    expect(toHoldUp).toBe(0);
  });

  test('a server that has gone silent is refused in time, and used again when it answers', async () => {
    const proxy = await startTcpProxy(await kind.server.createDatabase());
    const ledger = await connectForTest(proxy.url, { size: 2 }).open({ storeTimeout: 1000 });
    proxy.silent = true;
    let effects = 0;
    const run = () => ledger.run(order(), () => ++effects).catch((error) => error.code);
    expect(await run()).toBe('STORE_UNAVAILABLE');
    proxy.silent = false;
    await expect.poll(run).toMatchObject({ value: 1 });
    expect(effects).toBe(1);
  });

  test("the app's own queries get a turn while transactions keep the pool busy", async () => {
    const { ledger, pool } = await shop({ size: 2 });
    const [busy, limit] = [gate(), 2000];
    let [count, isAnswered] = [0, false];
    const caller = async () => {
      while (!isAnswered && count < limit) {
        if (count === 20) busy.open();
        await ledger.transaction(order(String(count++)), (tx) => place(tx));
      }
    };
    const own = busy.opened.then(() => pool`SELECT 1`).then(() => (isAnswered = true));
    await Promise.all([own, ...Array.from({ length: 8 }, caller)]);
    expect(count).toBeLessThan(limit);
  });

  test('the pool can be ended as soon as the ledger is closed, having printed no notice', async () => {
    const notices = [];
    const { pool, store } = await kind.fresh({
      onnotice: (notice) => notices.push(notice),
      fetch_types: false,
    });
    const ledger = await openLedger({ store: store() });
    await openOutbox({ ledger });
    await ledger.transaction(order(), () => 1);
    await ledger.run(order('run'), () => 1);
    await ledger.close();
    await pool.end();
    expect(notices).toEqual([]);
  });

  test("the app's transforms and types do not reach the store, and still reach the handler", async () => {
    const marked = { to: 9999, from: [16, 17, 20, 21, 23, 114, 2950], parse: (text) => `<${text}>` };
    const transform = { ...postgres.pascal, value: { from: (value) => value ?? 'none' } };
    const { ledger, pool, adapt } = await shop({ transform, types: { marked } });
    const outbox = await openOutbox({ ledger });
    const handler = async (tx) => {
      await outbox.enqueue(tx, { topic: 'orders', payload: Buffer.of(0, 255) });
      return (await tx`SELECT true AS is_paid, NULL AS note`)[0];
    };
    const value = { IsPaid: '<t>', Note: 'none' };
    for (const replayed of [false, true]) {
      expect(await ledger.transaction(order(), handler)).toEqual({ value, replayed });
      const joined = await pool.begin((tx) =>
        ledger.transaction({ ...order('b'), within: adapt(tx) }, handler),
      );
      expect(joined).toEqual({ value, replayed });
    }
    const bodies = [];
    const relay = outbox.relay(async ({ body }) => bodies.push([...body]));
    onTestFinished(() => relay.stop());
    await expect.poll(() => bodies).toEqual(Array(2).fill([0, 255]));
    await createInbox({ ledger, consumer: 'c', attempts: 1, onEvent() {} }).handle(
      { id: 'm', payload: { a_b: 1 } },
      timeOut,
    );
    expect(await all(parkedMessages({ ledger }).list())).toMatchObject([{ messageId: 'm', attempts: 1 }]);
  });

  test("insertOnce knows a duplicate under a transform, and gives the row in the app's names", async () => {
    const { sql } = await kind.fresh({ transform: postgres.pascal });
    await sql.run('CREATE TABLE bills (bill_no text PRIMARY KEY, is_paid boolean, at timestamptz)');
    const values = { is_paid: 'true', at: '2020-01-01 00:00:00.000123+00' };
    for (const type of ['inserted', 'duplicate']) {
      expect(await insertOnce(sql, { table: 'bills', key: { bill_no: 'a' }, values })).toEqual({
        type,
        row: { BillNo: 'a', IsPaid: true, At: expect.any(Date) },
      });
    }
    expect(await sql.rows(`SELECT 1 FROM bills WHERE at = '${values.at}'`)).toHaveLength(1);
  });

  test('a row transform is left out, or on version 3 refused, as is one connection', async () => {
    const db = await kind.fresh({ transform: { row: (row) => ({ row }) } });
    const reserved = await db.take();
    reserved.release();
    expect(() => postgresStore(reserved)).toThrow('not one connection');
    if (isVersion3) expect(() => db.store()).toThrow('Use version 4');
    else expect((await (await db.open()).run(order(), () => 1)).value).toBe(1);
  });
});
