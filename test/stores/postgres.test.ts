import { Socket } from 'node:net';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { systemClock } from '../../src/base/system-clock.js';
import { Records } from '../../src/ledger/store/records.js';
import { openOutbox } from '../../src/messaging/outbox/index.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { insert } from '../../src/testing/store-contract/samples.js';
import { startStandby } from '../servers/postgres.js';
import { connectForTest, describeOn } from '../support/databases.js';
import { all, charge } from '../support/ledger.js';
import { openShop, order } from '../transactions/shop.js';

describeOn(['Postgres'], (kind) => {
  test('a standby is refused', async () => {
    const { url } = await kind.fresh();
    const standby = await startStandby(kind.server);
    onTestFinished(() => standby.stop());
    await expect(connectForTest(url.replace(/:\d+/, `:${standby.port}`)).open()).rejects.toThrow(
      'is a standby',
    );
  });

  test('a connection that the server ends in the packet that completes it is refused, and the process lives', async () => {
    const { url } = await kind.fresh();
    const ready = Buffer.from('Z\0\0\0\x05I');
    const fields = 'SFATAL\0C57P01\0Mterminating connection\0\0';
    const fatal = Buffer.concat([Buffer.of(69, 0, 0, 0, fields.length + 4), Buffer.from(fields)]);
    let isEnding = true;
    class EndedSocket extends Socket {
      emit(event, bytes, ...rest) {
        if (event !== 'data' || !isEnding || !bytes.includes(ready)) return super.emit(event, bytes, ...rest);
        isEnding = false;
        return super.emit(event, Buffer.concat([bytes, fatal]));
      }
    }
    const db = connectForTest(url, { stream: () => new EndedSocket() });
    await expect(db.open()).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    expect((await (await db.open()).run(charge, () => 1)).value).toBe(1);
  });

  test('a Client or a URL is refused, since transactions would share its connection', () => {
    for (const wrong of [new pg.Client(), 'postgres://127.0.0.1/'])
      expect(() => postgresStore(wrong)).toThrow('needs a Pool');
  });

  test('a pool in binary mode is refused', async () => {
    const { open } = await kind.fresh({ binary: true });
    await expect(open()).rejects.toThrow('"binary"');
  });

  test('a pool in pipeline mode runs an order once', async () => {
    const { ledger, insert } = await openShop(await kind.fresh({ pipeline: true }));
    for (const replayed of [false, true])
      expect(await ledger.transaction(order(), insert)).toEqual({ value: { placed: 'order-1' }, replayed });
  });

  test.for([
    ['is killed', {}, 'PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(10)'],
    ['outlasts query_timeout', { query_timeout: 3000 }, 'PERFORM pg_sleep(3.5)'],
    ['meets a conflict', {}, 'RAISE serialization_failure'],
  ])('a commit that %s leaves one order', async ([, options, fault]) => {
    const { ledger, insert, orders, sql } = await openShop(await kind.fresh(options));
    await sql.run(`CREATE SEQUENCE commits;
      CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN IF nextval('commits') = 1 THEN ${fault}; END IF; RETURN NULL; END $$;
      CREATE CONSTRAINT TRIGGER fault AFTER INSERT ON orders INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fault()`);
    expect(await ledger.transaction(order(), insert)).toMatchObject({ replayed: false });
    expect(await orders()).toBe(1);
  });

  test('a connection whose result got no answer is not used again', async () => {
    const { ledger, sql } = await openShop(await kind.fresh({ size: 1, query_timeout: 3000 }));
    await sql.run(`CREATE SEQUENCE updates;
      CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN IF nextval('updates') = 1 THEN PERFORM pg_sleep(3.5); END IF; RETURN NEW; END $$;
      CREATE TRIGGER stall BEFORE UPDATE ON retrysafe_operations FOR EACH ROW WHEN (OLD.state = 'running') EXECUTE FUNCTION stall()`);
    const backend = () => sql.rows('SELECT pg_backend_pid()');
    const before = await backend();
    expect((await ledger.run(order(), () => 'paid')).value).toBe('paid');
    expect(await backend()).not.toEqual(before);
  });

  test('a removal that loses to another is answered only once that has committed', async () => {
    const { store, take } = await kind.fresh();
    const [opened, record, rival] = [store(), insert({ state: 'unknown' }), await take()];
    await opened.open();
    await opened.write([record]);
    await rival.query('BEGIN; DELETE FROM retrysafe_operations');
    const records = new Records(opened, systemClock, 5000);
    const found = records.remove(record).then(() => opened.read([record.id]));
    await rival.query('SELECT pg_sleep(0.2); COMMIT').finally(() => rival.release());
    expect(await found).toEqual([]);
  });

  test("the app's type parsers do not reach the store, and still reach the handler", async () => {
    const types = { getTypeParser: () => (text) => ({ parsed: text }) };
    const { ledger, insert, url } = await openShop(await kind.fresh({ types }));
    const outbox = await openOutbox({ ledger });
    const handler = async (tx, op) => {
      await insert(tx, op);
      await outbox.enqueue(tx, { topic: 'orders', payload: Buffer.of(0, 255) });
      return (await tx.query('SELECT true AS yes')).rows[0];
    };
    for (const replayed of [false, true]) {
      expect(await ledger.transaction(order(), handler)).toEqual({
        value: { yes: { parsed: 't' } },
        replayed,
      });
      expect(await ledger.run(order('run'), () => 1)).toEqual({ value: 1, replayed });
    }
    expect([(await all(ledger.list())).length, (await outbox.status()).unsent]).toEqual([2, 1]);
    expect(await connectForTest(url).count('orders')).toBe(1);
  });

  test("parsers for booleans and bytea change nothing in the user's own transaction", async () => {
    const types = { getTypeParser: (oid) => ([16, 17].includes(oid) ? String : pg.types.getTypeParser(oid)) };
    const { ledger, insert, orders, adapt, take } = await openShop(await kind.fresh({ types }));
    const client = await take();
    onTestFinished(() => client.release());
    for (const replayed of [false, true]) {
      await client.query('BEGIN');
      const result = await ledger.transaction({ ...order(), within: adapt(client) }, insert);
      await client.query('COMMIT');
      expect(result).toEqual({ value: { placed: 'order-1' }, replayed });
    }
    expect(await orders()).toBe(1);
  });

  test('on a pool that defaults to SERIALIZABLE, racing calls still each run once', async () => {
    const db = await kind.fresh({ options: '-c default_transaction_isolation=serializable' });
    const { ledger, insert, sell, orders, sold } = await openShop(db, { wait: '30s' });
    const other = await db.open({ wait: '30s' });
    let effects = 0;
    const keys = Array.from({ length: 100 }, (_, at) => `run-${at}`);
    await Promise.all(
      [ledger, other].flatMap((each) => keys.map((key) => each.run(order(key), () => ++effects))),
    );
    const place = (at) =>
      ledger.transaction(order(String(at >> 1)), (tx, op) => sell(tx, 1).then(() => insert(tx, op)));
    await Promise.all([0, 1, 2, 3, 4, 5].map(place));
    expect([effects, await orders(), (await sold()).toSorted((a, b) => a - b)]).toEqual([100, 3, [0, 3]]);
  });

  test('a commit that a deferred constraint refuses is not applied', async () => {
    const { ledger, insert, sql, orders } = await openShop(await kind.fresh());
    await sql.run('ALTER TABLE orders ADD UNIQUE (no) DEFERRABLE INITIALLY DEFERRED');
    const twice = (tx, op) => insert(tx, op).then(() => insert(tx, op));
    await expect(ledger.transaction(order(), twice)).rejects.toMatchObject({
      code: 'NOT_APPLIED',
      cause: { code: '23505' },
    });
    expect([await orders(), await ledger.get(order())]).toEqual([0, undefined]);
  });

  test("records commit synchronously whatever the pool's setting, and no setting or lock stays behind", async () => {
    const { sql, open } = await kind.fresh({ size: 1, options: '-c synchronous_commit=off' });
    const settings = () => sql.rows('SELECT name, setting FROM pg_settings');
    const ledger = await open();
    await ledger.run(order('first'), () => 1);
    const before = await settings();
    const { value } = await ledger.transaction(
      charge,
      async (tx) => (await tx.query('SHOW synchronous_commit')).rows[0],
    );
    expect(value).toEqual({ synchronous_commit: 'on' });
    expect(await settings()).toEqual(before);
    expect(await sql.rows(`SELECT * FROM pg_locks WHERE locktype = 'advisory'`)).toEqual([]);
  });

  test('plans that were made on the empty table use its index', async () => {
    const { sql, open } = await kind.fresh({ size: 1 });
    const ledger = await open();
    await sql.run('ANALYZE retrysafe_operations');
    const keys = Array.from({ length: 3000 }, (_, at) => String(at));
    for (let round = 0; round < 2; round++)
      await Promise.all(keys.map((key) => ledger.run(order(key), () => 1)));
    await sql.run('SELECT pg_stat_force_next_flush()');
    const [scans] = await sql.rows(
      `SELECT seq_tup_read, idx_scan FROM pg_stat_user_tables WHERE relname = 'retrysafe_operations'`,
    );
    // A statement that is planned anew may scan while the table is small. A plan that was kept would read millions of rows.
    expect([Number(scans.seq_tup_read) < 10_000, Number(scans.idx_scan) > 3000]).toEqual([true, true]);
  });
});
