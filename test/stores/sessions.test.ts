// Multi-tenant apps change their session in a handler. Each pool here has one connection, which keeps every change.
import { randomUUID } from 'node:crypto';
import { describe, expect, onTestFinished, test } from 'vitest';
import { qualifiedTables } from '../../src/sql/tables.js';
import { connectForTest, describeOn } from '../support/databases.js';
import { all } from '../support/ledger.js';
import { order } from '../transactions/shop.js';

/** What a handler sends, and an expression that shows whether that is in force. */
const CHANGES = {
  postgres: [
    ['SET LOCAL search_path = tenant', `current_setting('search_path')`],
    ['SET search_path = tenant', `current_setting('search_path')`],
    [`SELECT set_config('search_path', '', false)`, `current_setting('search_path')`],
    ['SET LOCAL ROLE tenant', 'current_user'],
    ['SET ROLE tenant', 'current_user'],
    [`SET client_encoding = 'LATIN1'`, `current_setting('client_encoding')`],
    [`SET bytea_output = 'escape'`, `current_setting('bytea_output')`],
    ['SET standard_conforming_strings = off', `current_setting('standard_conforming_strings')`],
    [`SET TIME ZONE 'Asia/Tokyo'`, `current_setting('timezone')`],
  ],
  mysql: [
    ['USE tenant', 'DATABASE()'],
    ['SET ROLE tenant', 'CURRENT_ROLE()'],
    [`SET sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH'`, '@@sql_mode'],
    [`SET time_zone = '+09:00'`, '@@time_zone'],
    ['SET NAMES latin1', '@@character_set_client'],
    ['SET sql_select_limit = 1', '@@sql_select_limit'],
    [`SET completion_type = 'CHAIN'`, '@@completion_type'],
  ],
};

/** The app may use everything. The tenant may use only its own schema, which has a decoy store beside its orders. */
async function tenantShop(kind) {
  const admin = await kind.fresh();
  const [app, tenant] = ['app', 'tenant'].map((name) => `${name}_${randomUUID().slice(0, 8)}`);
  const url = new URL(admin.url);
  const setUp =
    kind.dialect === 'postgres'
      ? `CREATE ROLE ${tenant}; CREATE SCHEMA ${tenant} AUTHORIZATION ${tenant}; REVOKE ALL ON SCHEMA public FROM PUBLIC`
      : `CREATE DATABASE ${tenant}; CREATE ROLE ${tenant}; GRANT ALL ON ${tenant}.* TO ${tenant};
        CREATE ROLE ${app}; GRANT ALL ON ${tenant}.* TO ${app}; GRANT ALL ON ${url.pathname.slice(1)}.* TO ${app};
        CREATE USER ${app}_user@'127.0.0.1'; GRANT ${app} TO ${app}_user@'127.0.0.1'; GRANT ${tenant} TO ${app}_user@'127.0.0.1';
        SET DEFAULT ROLE ${app} ${String((await admin.sql.rows('SELECT VERSION() v'))[0].v).includes('Maria') ? 'FOR' : 'TO'} ${app}_user@'127.0.0.1'`;
  for (const sql of setUp.split(';')) await admin.sql.run(sql);
  await admin.sql.run(`CREATE TABLE ${tenant}.orders (no INT)`);
  if (kind.dialect === 'postgres') await admin.sql.run(`GRANT ALL ON ${tenant}.orders TO ${tenant}`);
  else url.username = `${app}_user`;
  await admin.open({}, { table: `${tenant}.retrysafe_operations` });

  const db = connectForTest(url.href, { size: 1 });
  return {
    ...db,
    admin,
    tenant,
    ledger: await db.open(),
    send: (tx, sql) => db.adapt(tx).rows(sql.replace('tenant', tenant)),
    counts: () =>
      Promise.all(
        [`${tenant}.orders`, `${tenant}.retrysafe_operations WHERE kind NOT LIKE 'retrysafe:%'`].map(
          (table) => admin.count(table),
        ),
      ),
  };
}

describeOn(['Postgres', 'PgBouncer', 'postgres.js', 'MySQL'], (kind) => {
  // A change for the whole session has no meaning behind a pooler.
  const changes = CHANGES[kind.dialect].filter(
    ([sql]) => !kind.name.includes('PgBouncer') || sql.includes('LOCAL'),
  );

  describe.for(changes)('a handler that sends %s', ([change, shown]) => {
    const look = (shop, tx) => shop.send(tx, `SELECT ${shown} AS value`);
    const handlerOf = (shop) => async (tx) => {
      await shop.send(tx, change);
      await shop.send(tx, 'INSERT INTO tenant.orders VALUES (1)');
      return look(shop, tx);
    };

    test('runs once, and later calls on its connection find the same records', async () => {
      const shop = await tenantShop(kind);
      const { ledger } = shop;
      const first = await ledger.transaction(order('語é'), handlerOf(shop));
      // Also through a store that opens on the changed connection.
      for (const later of [ledger, await shop.open()])
        expect(await later.transaction(order('語é'), handlerOf(shop))).toEqual({ ...first, replayed: true });

      let effects = 0;
      const keys = ['話1', '話2', '話3'];
      for (let round = 0; round < 2; round++) {
        await Promise.all(keys.map((key) => ledger.run(order(key), () => ++effects)));
        await ledger.run({ ...order('brief'), window: 1 }, () => {});
        await expect.poll(() => ledger.sweep()).toEqual({ removed: 1 });
      }
      const second = await ledger.transaction(order('next'), (tx) => look(shop, tx));
      if (!change.includes('LOCAL')) expect(second.value).toEqual(first.value);

      for (const reader of [ledger, await shop.admin.open()]) {
        const records = await all(reader.list());
        expect(records.map(({ key }) => key).sort()).toEqual(['next', ...keys, '語é']);
        expect(Math.abs(records[0].createdAt - Date.now())).toBeLessThan(600_000);
      }
      expect(await all(ledger.list({ key: '語é' }))).toHaveLength(1);
      expect([effects, await shop.counts()]).toEqual([3, [1, 0]]);
    });

    test("runs once in the user's transaction, where the change stays in force", async () => {
      const shop = await tenantShop(kind);
      const client = await shop.take();
      onTestFinished(() => client.release());
      await shop.adapt(client).run('BEGIN');
      for (const replayed of [false, true]) {
        const result = await shop.ledger.transaction(
          { ...order('語é'), within: shop.adapt(client) },
          handlerOf(shop),
        );
        expect(result).toEqual({ value: await look(shop, client), replayed });
      }
      await shop.adapt(client).run('COMMIT AND NO CHAIN');
      expect((await (await shop.admin.open()).get(order('語é'))).key).toBe('語é');
      expect(await shop.counts()).toEqual([1, 0]);
    });

    test('does not move other tables of ours', async () => {
      const shop = await tenantShop(kind);
      const { transactions } = shop.ledger.engine;
      await shop.sql.run('CREATE TABLE events (no INT)');
      await shop.ledger.transaction(order('first'), handlerOf(shop));
      const { main } = await qualifiedTables(transactions, 'events');
      await transactions.connect((session) => session.run(`INSERT INTO ${main} VALUES (1)`));
      expect(await shop.admin.count('events')).toBe(1);
    });
  });

  test.runIf(kind.dialect === 'postgres')(
    "what the user sends beside a call runs under the user's own settings",
    async () => {
      const { ledger, take, adapt, send, tenant } = await tenantShop(kind);
      const client = await take();
      onTestFinished(() => client.release());
      for (const sql of ['BEGIN', 'SET LOCAL ROLE tenant', 'SET LOCAL search_path = tenant'])
        await send(client, sql);
      const call = ledger.transaction({ ...order(), within: adapt(client) }, () => 1);
      const seen = new Set();
      for (let look = 0; look < 20; look++)
        seen.add(
          (await send(client, `SELECT current_user || ' ' || current_setting('search_path') AS who`))[0].who,
        );
      await call;
      await send(client, 'COMMIT');
      expect([...seen]).toEqual([`${tenant} ${tenant}`]);
    },
  );

  test.runIf(kind.dialect === 'postgres')(
    "a deferred trigger runs under the handler's role and search path",
    async () => {
      const { ledger, admin, tenant, send } = await tenantShop(kind);
      await admin.sql.run(`CREATE TABLE ${tenant}.audit (who text); GRANT ALL ON ${tenant}.audit TO ${tenant};
      CREATE FUNCTION ${tenant}.note() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN INSERT INTO audit VALUES (current_user); RETURN NULL; END $$;
      CREATE CONSTRAINT TRIGGER note AFTER INSERT ON ${tenant}.orders INITIALLY DEFERRED
      FOR EACH ROW EXECUTE FUNCTION ${tenant}.note()`);
      await ledger.transaction(order(), async (tx) => {
        for (const sql of [
          'SET LOCAL ROLE tenant',
          'SET LOCAL search_path = tenant',
          'INSERT INTO orders VALUES (1)',
        ])
          await send(tx, sql);
      });
      expect(await admin.sql.rows(`SELECT who FROM ${tenant}.audit`)).toEqual([{ who: tenant }]);
    },
  );
});
