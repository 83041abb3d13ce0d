// Multi-tenant handlers change their session. Each pool here has one connection, which keeps whatever is left on it.
import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { parkedMessages } from '../../src/messaging/inbox/index.js';
import { CLIENTS } from '../orms/clients.js';
import { describeOn } from '../support/databases.js';
import { event, message, numbered, openShop, typesOf } from './shop.js';

const TENANT = `coalesce(current_setting('app.tenant', true), '')`;

/** What a handler sends, and an expression that shows whether that is in force. */
const CHANGES = {
  postgres: [
    [`SELECT set_config('app.tenant', 'a', true)`, TENANT],
    [`SELECT set_config('app.tenant', 'a', false)`, TENANT],
    [`SELECT set_config('app.' || 'tenant', 'a', true)`, TENANT],
    [`/* traced */ SET LOCAL app.tenant = 'a'`, TENANT],
    [`SET LOCAL app.tenant = 'a'; SET app.other = 1; SET LOCAL app.tenant = 'b'`, TENANT],
    [`SET app.region = 'us'`, `current_setting('app.region')`],
    ['RESET app.region', `current_setting('app.region')`],
    [`SELECT enter('a')`, TENANT],
    ['INSERT INTO logins VALUES (1)', TENANT],
    ['SET LOCAL search_path = other', `current_setting('search_path')`],
    ['SET search_path = other', `current_setting('search_path')`],
    ['SET LOCAL ROLE other', 'current_user'],
    ['SET ROLE other', 'current_user'],
    [`SET TIME ZONE 'Asia/Tokyo'`, `current_setting('timezone')`],
  ],
  mysql: [
    ['USE other', 'DATABASE()'],
    ['SET ROLE other', 'CURRENT_ROLE()'],
    [`SET @tenant = 'a'`, '@tenant'],
    [`SET @x = 1, @region = 'us'`, '@region'],
    [`SELECT @tenant := 'a'`, '@tenant'],
    [`SELECT 'a' INTO @tenant`, '@tenant'],
    [`CALL enter('a')`, '@tenant'],
    ['INSERT INTO logins VALUES (1)', '@tenant'],
    [`SET time_zone = '+09:00'`, '@@time_zone'],
    ['SET @@session.foreign_key_checks = 0', '@@foreign_key_checks'],
    ['SET NAMES latin1', '@@character_set_client'],
  ],
};

/** A routine that calls the one which sets the tenant, a trigger that calls it, and a setting of the app's own. */
const SET_UP = {
  postgres: [
    'CREATE ROLE other',
    'CREATE SCHEMA other',
    `CREATE FUNCTION choose(name text) RETURNS text LANGUAGE sql AS $$ SELECT set_config('app.tenant', name, true) $$`,
    'CREATE FUNCTION enter(name text) RETURNS text LANGUAGE sql BEGIN ATOMIC SELECT choose(name); END',
    `CREATE FUNCTION on_login() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM enter('a'); RETURN NEW; END $$`,
    'CREATE TRIGGER login AFTER INSERT ON logins FOR EACH ROW EXECUTE FUNCTION on_login()',
    `SET app.region = 'eu'`,
  ],
  mysql: [
    'CREATE ROLE other',
    'GRANT other TO CURRENT_USER',
    'CREATE DATABASE other',
    'CREATE PROCEDURE choose(name TEXT) SET @tenant = name',
    'CREATE PROCEDURE enter(name TEXT) CALL choose(name)',
    `CREATE TRIGGER login AFTER INSERT ON logins FOR EACH ROW CALL enter('a')`,
    `SET @region = 'eu'`,
  ],
};

describeOn(['Postgres', 'postgres.js', 'postgres.js 3', 'MySQL'], (kind) => {
  async function tenantShop() {
    const shop = await openShop(kind, { pool: { size: 1 } });
    const other = `other_${randomUUID().slice(0, 8)}`;
    const send = (tx, sql) => shop.db.adapt(tx).run(sql.replace(/(?<= )other\b/, other));
    for (const sql of ['CREATE TABLE logins (n INT)', ...SET_UP[kind.dialect]]) await send(shop.db.pool, sql);
    const look = async (tx, shown) => (await shop.db.adapt(tx).rows(`SELECT ${shown} AS value`))[0].value;
    return { ...shop, send, look };
  }

  test.for(CHANGES[kind.dialect])(
    'after one message sends %s, the next is as it would be alone',
    async ([change, shown]) => {
      const { db, inbox, credit, credits, send, look } = await tenantShop();
      const usual = await look(db.pool, shown);
      const seen = [];
      const outcomes = await inbox().handleBatch(
        ['a1', 'b1', 'b1', 'c1', 'd1'].map(message),
        async (tx, each) => {
          seen.push(await look(tx, shown));
          await credit(tx, each);
          if (each.id !== 'b1' && each.id !== 'd1') return;
          await send(tx, change);
          expect(await look(tx, shown)).not.toEqual(usual);
        },
      );
      expect(typesOf(outcomes)).toEqual(['handled', 'handled', 'duplicate', 'handled', 'handled']);
      expect([...seen, await look(db.pool, shown)]).toEqual(Array(5).fill(usual));
      expect(await credits()).toEqual(['a1', 'b1', 'c1', 'd1']);
    },
  );

  test('a message that fails leaves nothing of its session behind', async () => {
    const { inbox, send, look } = await tenantShop();
    const [change, shown] = CHANGES[kind.dialect][kind.dialect === 'mysql' ? 2 : 1];
    const seen = [];
    await inbox().handleBatch(['a1', 'b1'].map(message), async (tx) => {
      seen.push((await look(tx, shown)) ?? '');
      await send(tx, change);
      await send(tx, 'SELECT missing');
    });
    expect(seen).toEqual(['', '']);
  });

  test('messages that leave the session alone share a transaction, though other routines change it', async () => {
    const { inbox, send } = await tenantShop();
    const transactions = new Set();
    await inbox().handleBatch(numbered('a', 5).map(message), async (tx) => {
      transactions.add(tx);
      await send(tx, `UPDATE credits\nSET name = 'to@example.test' WHERE n = 0`);
    });
    expect(transactions.size).toBe(1);
  });

  test("the inbox's and the outbox's tables are found on a connection that has moved to another schema", async () => {
    const { db, ledger, inbox, outbox: open, send, transaction } = await tenantShop();
    const { outbox, relay, unsent } = await open();
    const away = kind.dialect === 'mysql' ? 'USE other' : 'SET search_path = other';
    await transaction((tx) => send(tx, away).then(() => outbox.enqueue(tx, event('a1'))));
    const outcomes = await inbox({ attempts: 1 }).handleBatch(
      ['a2', 'b1'].map(message),
      async (tx, { id }) => {
        await outbox.enqueue(tx, event(id));
        if (id === 'b1') throw new Error('no account');
      },
    );
    const sent = [];
    relay(async ({ id }) => sent.push(id));
    await expect.poll(unsent).toBe(0);
    expect([typesOf(outcomes), sent]).toEqual([
      ['handled', 'parked'],
      ['a1', 'a2'],
    ]);
    expect(await parkedMessages({ ledger }).count()).toBe(1);
    await expect(db.count('retrysafe_inbox')).rejects.toThrow();
  });

  if (kind.dialect !== 'postgres') return;

  test.for([true, false])(
    'a deferred trigger runs as its own tenant, when that is local: %s',
    async (isLocal) => {
      const { db, inbox, credit } = await tenantShop();
      await db.sql.run(`CREATE TABLE audit (line text);
      CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO audit VALUES (NEW.name || ${TENANT}); RETURN NEW; END $$;
      CREATE CONSTRAINT TRIGGER note AFTER INSERT ON credits INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`);
      await inbox().handleBatch(['a1', 'b1'].map(message), async (tx, each) => {
        const values = ['app.tenant', each.key, isLocal];
        await (tx.query?.({ text: 'SELECT set_config($1, $2, $3)', values }) ??
          tx`SELECT ${tx`set_config(${values[0]}, ${values[1]}, ${isLocal})`}`);
        await credit(tx, each);
      });
      expect(await db.sql.rows(`SELECT line, ${TENANT} AS tenant FROM audit ORDER BY line`)).toEqual([
        { line: 'a1a', tenant: '' },
        { line: 'b1b', tenant: '' },
      ]);
    },
  );

  test("in an ORM's transaction, a local setting does not reach the next message", async () => {
    const shop = await openShop(kind);
    const orm = CLIENTS.Drizzle(kind.dialect, shop.db);
    onTestFinished(() => orm.end());
    const inbox = shop.inbox({ transaction: (work) => orm.transaction((tx) => work(orm.adapt(tx))) });
    const seen = [];
    const outcomes = await inbox.handleBatch(['a1', 'a1', 'b1'].map(message), async (tx, { key }) => {
      seen.push(...(await orm.adapt(tx).rows(`SELECT ${TENANT} AS tenant`)));
      await orm.adapt(tx).rows(`SELECT set_config('app.tenant', ?, true)`, [key]);
    });
    expect(typesOf(outcomes)).toEqual(['handled', 'duplicate', 'handled']);
    expect(seen).toEqual([{ tenant: '' }, { tenant: '' }]);
  });
});
