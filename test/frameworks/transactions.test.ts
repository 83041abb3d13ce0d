import { Kysely, PostgresDialect } from 'kysely';
import { describe, expect, test } from 'vitest';
import { operationOf, transactionOf } from '../../src/frameworks/core/index.js';
import { fromKysely, fromPg } from '../../src/sql/index.js';
import { startApi } from '../support/api.js';
import { launchApp, startApp } from '../support/apps.js';
import { BRIEF, expectProblem, send } from '../support/client.js';
import { describeOn } from '../support/databases.js';
import { gate } from '../support/gate.js';
import { APPS } from './apps/index.js';

/** A transactional app whose handler inserts a payment, and then does what `shop.next` says. */
async function startShop(kind, name, { opener, ledgerOptions = {}, ...options } = {}) {
  const db = await kind.fresh();
  const deferred = kind.dialect === 'postgres' ? ', slot int UNIQUE DEFERRABLE INITIALLY DEFERRED' : '';
  await db.sql.run(`CREATE TABLE payments (ref varchar(40)${deferred})`);
  const ledger = await db.open(ledgerOptions);
  const transaction = opener?.(db);
  const app = await startApp(name, { ledger, transaction: transaction ?? true, ...options });
  const paid = () => ({ status: 201, body: 'paid' });
  const shop = Object.assign(app, { db, paid, next: paid, rows: () => db.count('payments') });
  shop.pay = async ({ subject }) => {
    const op = operationOf(subject);
    const sql = transaction
      ? fromKysely(transactionOf(subject, transaction))
      : db.adapt(transactionOf(subject, ledger));
    await sql.run('INSERT INTO payments (ref) VALUES (?)', [op.key]);
    return shop.next({ op, sql });
  };
  shop.handle = shop.pay;
  return shop;
}

const kyselyOn = (db) => new Kysely({ dialect: new PostgresDialect({ pool: db.pool }) });
const inKysely = (db) => (work) =>
  kyselyOn(db)
    .transaction()
    .execute((tx) => work(fromKysely(tx)));

function commitTests(start) {
  test('a redirect commits, and the request that follows it commits once too', async () => {
    const shop = await start();
    shop.next = () => ({ status: 307, headers: { location: '/thanks' } });
    for (const replayed of [false, true]) {
      expect(await send(shop.url, { key: 'k' })).toMatchObject({ status: 307, replayed });
      expect(await shop.rows()).toBe(1);
    }
    shop.next = shop.paid;
    for (const replayed of [false, true])
      expect(await send(shop.url, { key: 'k', path: '/thanks' })).toMatchObject({ text: 'paid', replayed });
    expect(await shop.rows()).toBe(2);
  });

  test('a throw, 4xx or 5xx rolls back and frees the key, and the corrected request commits once', async () => {
    const shop = await start();
    const failures = [
      () => Promise.reject(new Error('mailer down')),
      () => Promise.reject(Object.assign(new Error('shown as a success'), { answerWith: 200 })),
      () => ({ status: 400 }),
      () => ({ status: 503 }),
      ({ op }) => (op.keepWrites(), Promise.reject(new Error('after asking to keep'))),
      ({ op }) => (op.notApplied(), shop.paid()),
    ];
    for (shop.next of failures) {
      expect(await send(shop.url, { key: 'k' })).toMatchObject({ outcome: 'not-applied' });
      expect(await shop.rows()).toBe(0);
    }
    shop.next = shop.paid;
    for (const replayed of [false, true]) {
      expect(await send(shop.url, { key: 'k', body: '{}' })).toMatchObject({ text: 'paid', replayed });
      expect(await shop.rows()).toBe(1);
    }
    expectProblem(await send(shop.url, { key: 'k' }), 422, 'key-reused', 'unknown');
    expectProblem(await send(shop.url, { method: 'PUT' }), 400, 'key-missing', 'not-applied');

    shop.next = ({ op }) => (op.keepWrites(), { status: 402, body: 'declined' });
    for (const replayed of [false, true])
      expect(await send(shop.url, { key: 'declined' })).toMatchObject({
        status: 402,
        text: 'declined',
        replayed,
      });
    expect(await shop.rows()).toBe(2);
  });

  test('duplicates that race commit once', async () => {
    const shop = await start();
    const responses = await Promise.all(
      Array.from({ length: 24 }, (_, at) => send(shop.url, { key: at % 3 })),
    );
    expect(responses.filter(({ status }) => status !== 201 && status !== 409)).toEqual([]);
    expect([await shop.rows(), shop.effects.length]).toEqual([3, 3]);
  });
}

function failedCommitTests(start) {
  test('a commit that fails shows no success, nor any header of one', async () => {
    const shop = await start();
    const failures = [
      (sql) => sql.run('INSERT INTO payments (slot) VALUES (1), (1)'),
      (sql) => sql.run('SELECT 1 / 0').catch(() => {}),
    ];
    for (const fail of failures) {
      shop.next = async ({ sql }) => {
        await fail(sql);
        return { status: 201, headers: { location: '/payments/1', 'set-cookie': 'paid=1' }, body: 'paid' };
      };
      const { status, headers, outcome } = await send(shop.url, { key: 'k' });
      expect([status, headers.location, headers['set-cookie'], await shop.rows()]).toEqual([
        500,
        undefined,
        undefined,
        0,
      ]);
      expect(outcome).toMatch(/not-applied|unknown/);
    }
    expect(shop.errors).toHaveLength(2);
    shop.next = shop.paid;
    expect(await send(shop.url, { key: 'k' })).toMatchObject({ status: 201, replayed: false });
  });
}

describeOn(['SQLite', 'MySQL'], (kind) => commitTests(() => startShop(kind, 'Express 5')));

describeOn(['postgres.js 3'], (kind) => {
  commitTests(() => startShop(kind, 'Express 5'));

  test('a handler that goes on after the rollback of sql.begin cannot write', async () => {
    const db = await kind.fresh();
    await db.sql.run('CREATE TABLE payments (ref text)');
    const transaction = (work) => db.pool.begin((sql) => work(db.adapt(sql)));
    const app = await startApp('Express 5', { ledger: await db.open(), transaction });
    let tx;
    app.handle = ({ subject }) => ((tx = transactionOf(subject, transaction)), { status: 503 });
    expect(await send(app.url, { key: 'k' })).toMatchObject({ outcome: 'not-applied' });
    await expect(async () => tx`INSERT INTO payments VALUES ('late')`).rejects.toThrow('has ended');
    expect(await db.count('payments')).toBe(0);
  });
});

describeOn(['Postgres'], (kind) => {
  describe.for(Object.keys(APPS))('%s', (name) => {
    commitTests(() => startShop(kind, name));
    failedCommitTests(() => startShop(kind, name));
  });

  describe("in an ORM's transaction", () => {
    const start = (opener = inKysely, more = {}) => startShop(kind, 'Express 5', { opener, ...more });
    commitTests(start);
    failedCommitTests(start);

    test('a handler that goes on after its rollback cannot write through a handle that would let it', async () => {
      const db = await kind.fresh();
      await db.sql.run('CREATE TABLE payments (ref text)');
      const transaction = async (work) => {
        const client = await db.take();
        await client.query('BEGIN');
        await work(fromPg(client)).finally(() => client.query('ROLLBACK').then(() => client.release()));
      };
      const app = await startApp('Express 5', { ledger: await db.open(), transaction });
      let tx;
      app.handle = ({ subject }) => ((tx = transactionOf(subject, transaction)), { status: 503 });
      expect(await send(app.url, { key: 'k' })).toMatchObject({ outcome: 'not-applied' });
      await expect(tx.query(`INSERT INTO payments VALUES ('late')`)).rejects.toThrow('has ended');
      expect(await db.count('payments')).toBe(0);
    });

    test('an opener that tries again does not call the handler again', async () => {
      const shop = await start((db) => (work) => inKysely(db)(work).catch(() => inKysely(db)(work)));
      shop.next = () => ({ status: 400 });
      expect(await send(shop.url, { key: 'k' })).toMatchObject({ status: 400, outcome: 'not-applied' });
      expect([shop.effects.length, await shop.rows()]).toEqual([1, 0]);
    });

    test('an opener that gives no transaction, or does not wait for it, shows no success', async () => {
      const openers = [
        (db) => (work) => work(fromKysely(kyselyOn(db))),
        () => async () => {},
        () => (work) => work(),
        (db) => async (work) => void inKysely(db)(work).catch(() => {}),
      ];
      for (const opener of openers) {
        const shop = await start(opener);
        expect([(await send(shop.url, { key: 'k' })).status, shop.effects.length]).toEqual([500, 0]);
      }
    });

    test('an opener that hangs gives 503, and the handler does not run when it wakes', async () => {
      const [awake, ended] = [gate(), gate()];
      const opener = (db) => (work) => awake.opened.then(() => inKysely(db)(work)).finally(ended.open);
      const shop = await start(opener, { ledgerOptions: { storeTimeout: BRIEF } });
      expectProblem(await send(shop.url, { key: 'k' }), 503, 'unavailable', 'unknown');
      awake.open();
      await ended.opened;
      expect([shop.effects.length, await shop.rows()]).toEqual([0, 0]);
    });
  });

  test('a serialization failure at the commit is a 503, and the handler is not called twice', async () => {
    const shop = await startShop(kind, 'Express 5');
    await shop.db.pool.query(`
      CREATE FUNCTION clash() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE serialization_failure; END $$;
      CREATE CONSTRAINT TRIGGER clash AFTER INSERT ON payments INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION clash()`);
    expectProblem(await send(shop.url, { key: 'k' }), 503, 'not-applied', 'not-applied');
    expect([shop.effects.length, await shop.rows()]).toEqual([1, 0]);
  });

  test('a response too large to keep rolls back, and steps are refused', async () => {
    const shop = await startShop(kind, 'Express 5');
    shop.next = async ({ op }) => {
      await expect(op.step('charge', () => 1)).rejects.toThrow('no steps');
      return { status: 200, body: Buffer.alloc(10 * 2 ** 20 + 1) };
    };
    expectProblem(await send(shop.url, { key: 'k' }), 500, 'not-applied', 'not-applied');
    expect(await shop.rows()).toBe(0);
  });

  test('an abandoned handler is rolled back, is told so, and can write no more', async () => {
    const shop = await startShop(kind, 'Express 5', { abandonAfter: 200 });
    const [hangUp, late] = [new AbortController(), gate()];
    shop.next = async ({ op, sql }) => {
      hangUp.abort();
      await expect.poll(() => op.signal.aborted).toBe(true);
      late.open(await sql.run("INSERT INTO payments (ref) VALUES ('late')").catch((error) => error));
      return shop.paid();
    };
    await send(shop.url, { key: 'k', signal: hangUp.signal }).catch(() => {});
    await late.opened;
    shop.next = shop.paid;
    await expect.poll(() => send(shop.url, { key: 'k' })).toMatchObject({ status: 201, replayed: false });
    expect(await shop.db.sql.rows('SELECT ref FROM payments')).toEqual([{ ref: 'k' }]);
  });

  test.for(['Express 5', 'Fastify', 'Hono'])(
    '%s, killed again and again, leaves exactly one row per key',
    async (name) => {
      const db = await kind.fresh();
      await db.sql.run('CREATE TABLE payments (id serial, ref text)');
      const api = await startApi();
      const keys = Array.from({ length: 120 }, (_, at) => `key-${at}`);
      const told = new Map();
      const pay = async (url, key) => {
        const response = await send(url, { key }).catch(() => undefined);
        if (response?.status === 201) told.set(key, Number(response.text));
        return response?.status;
      };

      // Each kill comes while one handler has inserted and not committed, and finds the others wherever they are.
      for (const killAt of [1, 20, 30]) {
        const app = await launchApp('./paying-app.js', 'payingApp', { name, database: db.url, api: api.url });
        let inserts = 0;
        api.answer = (response) => (++inserts === killAt ? app.kill() : response.end());
        await Promise.all(keys.filter((key) => !told.has(key)).map((key) => pay(app.url, key)));
        await app.exited;
      }
      api.answer = (response) => response.end();
      const before = new Map(told);
      const { url } = await launchApp('./paying-app.js', 'payingApp', {
        name,
        database: db.url,
        api: api.url,
      });
      for (const key of keys) await expect.poll(() => pay(url, key)).toBe(201);

      const rows = await db.sql.rows('SELECT ref, id FROM payments');
      expect(rows).toHaveLength(keys.length);
      expect(new Map(rows.map(({ ref, id }) => [ref, id]))).toEqual(new Map([...told, ...before]));
      expect(api.effects.length).toBeGreaterThanOrEqual(keys.length + 3);
    },
  );
});
