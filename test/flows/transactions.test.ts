import { expect, test } from 'vitest';
import { defineFlow } from '../../src/flows/index.js';
import { NotAppliedError, openLedger } from '../../src/index.js';
import { describeOn } from '../support/databases.js';
import { gate } from '../support/gate.js';
import { timeOut } from '../support/ledger.js';
import { flowsOn, order } from './support.js';

describeOn(['SQLite', 'Postgres', 'MySQL'], (database) => {
  /** A flow that reserves in a transaction, which then does `inside`. */
  async function shop(inside: (sql, flow) => unknown = () => {}) {
    const db = await database.fresh();
    await db.sql.run('CREATE TABLE reservations (n int)');
    const checkout = defineFlow('checkout', (flow) =>
      flow.transaction(
        'reserve',
        async (tx) => (
          await db.adapt(tx).run('INSERT INTO reservations VALUES (1)'), inside(db.adapt(tx), flow)
        ),
        { backoff: 1 },
      ),
    );
    const alarms = [];
    const flows = await flowsOn(await db.open({ onAlarm: ({ code }) => alarms.push(code) }), [checkout]);
    const state = async () => (await flows.runDue(), (await flows.status(checkout, order))?.state);
    return { db, checkout, flows, alarms, state, reserved: () => db.count('reservations') };
  }

  test("a start commits with the caller's transaction, or not at all", async () => {
    const { db, checkout, flows, state, reserved } = await shop();
    const client = await db.take();
    const within = db.adapt(client);
    for (const [ending, expected] of [
      ['ROLLBACK', [undefined, 0]],
      ['COMMIT', ['done', 1]],
    ]) {
      await within.run('BEGIN');
      expect((await flows.start(checkout, { ...order, within })).replayed).toBe(false);
      expect((await flows.start(checkout, { ...order, within })).replayed).toBe(true);
      await expect(flows.start(checkout, { ...order, input: 2, within })).rejects.toMatchObject({
        code: 'KEY_REUSED',
      });
      await within.run(ending);
      expect([await state(), await reserved()]).toEqual(expected);
    }
    await expect(flows.start(checkout, { key: 'outside', within })).rejects.toMatchObject({
      code: 'INVALID_ARGUMENT',
    });
    client.release();
  });

  test('a throw in a transaction rolls it back and pauses the flow, and the fixed code commits once', async () => {
    const code = { inside: timeOut };
    const { checkout, flows, state, reserved, alarms } = await shop(() => code.inside());
    await flows.start(checkout, order);
    expect([await state(), await reserved(), alarms]).toEqual(['paused', 0, ['FLOW_PAUSED']]);
    code.inside = () => 'reserved';
    await flows.wake(checkout, order);
    expect([(await flows.run(checkout, order)).value, await reserved()]).toEqual(['reserved', 1]);
  });

  test.skipIf(database.dialect === 'sqlite')(
    'a transaction that loses its connection does not pause the flow',
    async () => {
      const hangUp = {
        postgres: 'SELECT pg_terminate_backend(pg_backend_pid())',
        mysql: 'KILL CONNECTION_ID()',
      };
      let tries = 0;
      const { checkout, flows, reserved, alarms } = await shop(async (sql) => {
        if (++tries === 1) await sql.run(hangUp[database.dialect]);
      });
      await flows.run(checkout, order);
      expect([tries, await reserved(), alarms]).toEqual([2, 1, ['CHORE_FAILED']]);
    },
  );

  test('a transaction that refuses is tried up to its attempts, and then fails the flow', async () => {
    let tries = 0;
    const { checkout, flows, reserved } = await shop(
      () => (tries++, Promise.reject(new NotAppliedError('sold out'))),
    );
    await expect(flows.run(checkout, order)).rejects.toThrow('sold out');
    expect([tries, await reserved()]).toEqual([3, 0]);
  });

  test('flow.fail in a transaction rolls it back and fails the flow, with no alarm', async () => {
    const { checkout, flows, reserved, alarms } = await shop((_sql, flow) => flow.fail('Sold out.'));
    await expect(flows.run(checkout, order)).rejects.toMatchObject({ reason: 'Sold out.' });
    expect([await reserved(), alarms]).toEqual([0, []]);
  });

  test('a transaction that stalled before it began cannot commit after the flow was cancelled', async () => {
    const { db, checkout, flows, state, reserved } = await shop();
    const [stalled, goOn, store] = [gate(), gate(), db.store()];
    const begin = () => (stalled.open(), goOn.opened.then(() => store.transactions.begin()));
    const transactions = Object.create(store.transactions, { begin: { value: begin } });
    const ledger = await openLedger({ store: { ...store, transactions } });
    const caller = (await flowsOn(ledger, [checkout])).run(checkout, order).catch((error) => error.code);
    await stalled.opened;
    await flows.cancel(checkout, order);
    expect(await state()).toBe('failed');
    goOn.open();
    expect([await caller, await reserved()]).toEqual(['FLOW_FAILED', 0]);
    await ledger.close();
  });
});
