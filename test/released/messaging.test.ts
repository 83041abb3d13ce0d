// The released code fills an inbox and an outbox, and the current code then carries on with them.
import { expect, test } from 'vitest';
import { createInbox } from '../../src/messaging/inbox/index.js';
import { openOutbox } from '../../src/messaging/outbox/index.js';
import { message, stopAtEnd, typesOf } from '../messaging/shop.js';
import { describeOn } from '../support/databases.js';
import { all, timeOut } from '../support/ledger.js';
import { importReleased } from '../support/released.js';

const QUIET = { backoff: { first: 1, max: 1 }, onEvent() {} };

describeOn(['SQLite', 'Postgres', 'MySQL'], (kind) => {
  async function releasedLedger(db) {
    const makeStore = (await importReleased(`stores/${kind.dialect}/index.js`))[`${kind.dialect}Store`];
    return (await importReleased()).openLedger({ store: makeStore(db.pool) });
  }

  test('handled messages stay handled, a parked one can be replayed, and failures still count', async () => {
    const db = await kind.fresh();
    await db.sql.run('CREATE TABLE credits (name VARCHAR(10))');
    const credit = (tx, { id }) => db.adapt(tx).run('INSERT INTO credits VALUES (?)', [id]);
    const options = { consumer: 'balance', attempts: 2, ...QUIET };
    const released = await importReleased('messaging/inbox/index.js');
    const oldLedger = await releasedLedger(db);
    const old = released.createInbox({ ledger: oldLedger, ...options });
    await old.handle(message('a1'), credit);
    await old.handleBatch(['b1', 'c1'].map(message), credit);
    await old.handle(
      message('d1'),
      released.elsewhere(() => 'sent'),
    );
    for (const id of ['e1', 'e1', 'f1']) await old.handle(message(id), timeOut).catch(() => {});
    const parked = await all(old.parked.list());
    await oldLedger.close();

    const inbox = createInbox({ ledger: await db.open(), ...options, migrate: false });
    const again = await inbox.handleBatch(['a1', 'b1', 'c1', 'd1'].map(message), credit);
    expect(typesOf(again)).toEqual(Array(4).fill('duplicate'));
    expect(parked).toHaveLength(1);
    expect(await all(inbox.parked.list())).toEqual(parked);
    await inbox.parked.replay(parked[0].id);
    await inbox.runReplays(credit);
    expect((await inbox.handle(message('f1'), timeOut)).type).toBe('parked');
    const credits = await db.sql.rows('SELECT name FROM credits ORDER BY name');
    expect(credits.map(({ name }) => name)).toEqual(['a1', 'b1', 'c1', 'e1']);
  });

  test('unsent and stuck events go out whole and in order, and sent ones do not', async () => {
    const db = await kind.fresh();
    const oldLedger = await releasedLedger(db);
    const old = await (await importReleased('messaging/outbox/index.js')).openOutbox({ ledger: oldLedger });
    const enqueue = (...events) =>
      oldLedger.transaction({ kind: 'k', key: events[0].id }, (tx) => old.enqueue(tx, events));
    const stuck = {
      id: 'stuck',
      topic: 'orders',
      key: '語',
      type: 'placed',
      headers: { a: 'b' },
      payload: { text: '話' },
    };
    await enqueue({ id: 'sent', topic: 'orders', payload: 1 }, stuck);
    let offered;
    const publish = async (event) => event.id === 'sent' || ((offered = event), timeOut());
    const relay = old.relay(publish, { ...QUIET, backoff: { first: '1h', max: '1h' } });
    await expect.poll(() => old.status()).toMatchObject({ unsent: 1, stuck: 1 });
    await relay.stop();
    await enqueue({ id: 'behind', topic: 'orders', key: '語', payload: Buffer.of(0, 255) });
    const wasStuck = await all(old.stuck());
    await oldLedger.close();

    const outbox = await openOutbox({ ledger: await db.open(), migrate: false });
    expect(await all(outbox.stuck())).toEqual(wasStuck);
    await outbox.retry();
    const published = [];
    stopAtEnd(outbox.relay(async (event) => void published.push(event), QUIET));
    await expect.poll(() => outbox.status()).toMatchObject({ unsent: 0 });
    expect(published).toMatchObject([
      { ...offered, failures: 1 },
      { id: 'behind', key: '語', body: Buffer.of(0, 255) },
    ]);
  });
});
