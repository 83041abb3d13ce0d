// Effects that are in the store's own database, and so are lost with their records.
import { expect, onTestFinished, test } from 'vitest';
import { defineFlow, openFlows } from '../../src/flows/index.js';
import { notApplied } from '../../src/index.js';
import { createWebhooks } from '../../src/messaging/webhooks/index.js';
import { startPostgresPair, until } from '../servers/pairs.js';
import { serve } from '../support/api.js';
import { send } from '../support/client.js';
import { connectForTest } from '../support/databases.js';
import { gate } from '../support/gate.js';
import { describeWith } from '../support/programs.js';
import { startShop } from '../support/receipts.js';
import { SECRET, signed } from '../webhooks/providers.js';
import { behindOneAddress } from './fleet.js';

describeWith(['postgres'], 'Postgres', () => {
  test('a lost transaction runs again, but a flow that has gone on from one stops until a person says so', async () => {
    const pair = await behindOneAddress(startPostgresPair);
    const db = connectForTest(pair.url);
    await db.sql.run('CREATE TABLE reserved (name text)');
    const [alarms, outside, packed] = [[], [], gate()];
    const ledger = await db.open({ lease: '2s', onAlarm: (alarm) => alarms.push(alarm) });
    const reserve = (name) => (tx) => tx.query('INSERT INTO reserved VALUES ($1)', [name]).then(() => {});
    const checkout = defineFlow('checkout', async (flow, name: string) => {
      await flow.transaction('reserve', reserve(name));
      await flow.step('charge', () => void outside.push(`charge ${name}`));
      await flow.step('pack', () => (name === 'running' ? packed.opened : undefined));
      await flow.step('ship', () => void outside.push(`ship ${name}`));
    });
    const flows = await openFlows({ ledger, flows: [checkout], pollEvery: '100ms' });
    onTestFinished(() => flows.close());
    const request = (key) => ({ key, input: key });
    const statusOf = (key) => flows.status(checkout, { key });

    await pair.caughtUp();
    await pair.fallBehind();
    await ledger.transaction({ kind: 'order', key: 'plain' }, reserve('plain'));
    await flows.run(checkout, request('finished'));
    await flows.start(checkout, request('running'));
    await until('it is packing', async () => (await statusOf('running')).steps.length === 3);
    await pair.failOver();

    const rerun = () => ledger.transaction({ kind: 'order', key: 'plain' }, reserve('plain'));
    await until('the retry ran', () => rerun().catch(() => false));
    packed.open();
    for (const key of ['finished', 'running'])
      await expect.poll(async () => (await statusOf(key)).state).toBe('stuck');
    const before = ['charge finished', 'ship finished', 'charge running'];
    expect([outside, await db.count('reserved')]).toEqual([before, 1]);

    const losses = alarms.filter(({ code }) => code === 'RECORDS_LOST');
    expect(losses).toHaveLength(2);
    for (const { message } of losses) await ledger.resolve(/Resolve (\S+)/.exec(message)[1], notApplied());
    for (const key of ['finished', 'running']) await flows.run(checkout, request(key));
    expect([outside, await db.count('reserved')]).toEqual([[...before, 'ship running'], 3]);
  });

  test('a flow whose starting transaction was lost pauses, until it is started again or cancelled', async () => {
    const pair = await behindOneAddress(startPostgresPair);
    const db = connectForTest(pair.url);
    const [alarms, outside] = [[], []];
    const ledger = await db.open({ lease: '2s', onAlarm: ({ code }) => alarms.push(code) });
    const checkout = defineFlow('checkout', async (flow, name: string) => {
      const step = (what) =>
        flow.step(
          what,
          () => void outside.push(`${what} ${name}`),
          what === 'charge' ? { undo: () => step('refund') } : {},
        );
      await step('charge');
      await flow.waitFor('packed');
      await step('ship');
    });
    const flows = await openFlows({ ledger, flows: [checkout], pollEvery: '100ms' });
    onTestFinished(() => flows.close());
    const order = (key) =>
      ledger.transaction({ kind: 'order', key }, (tx) =>
        flows.start(checkout, { key, input: key, within: db.adapt(tx) }).then(() => {}),
      );
    const stateOf = (key) => flows.status(checkout, { key }).then(({ state }) => state, String);

    await pair.caughtUp();
    await pair.fallBehind();
    for (const key of ['again', 'cancelled']) {
      await order(key);
      await expect.poll(() => stateOf(key)).toBe('waiting');
    }
    await pair.failOver();
    for (const key of ['again', 'cancelled']) {
      await expect.poll(() => stateOf(key)).toBe('paused');
      await flows.send(checkout, { key }, 'packed');
    }
    expect([outside, alarms]).toEqual([
      ['charge again', 'charge cancelled'],
      expect.arrayContaining(['FLOW_PAUSED']),
    ]);

    await flows.cancel(checkout, { key: 'cancelled' });
    await expect.poll(() => stateOf('cancelled')).toBe('failed');
    await order('again');
    await expect.poll(() => stateOf('again')).toBe('done');
    expect(outside.slice(2)).toEqual(['refund cancelled', 'ship again']);
  });

  test('a queued webhook whose transaction was lost is handled again', async () => {
    const pair = await behindOneAddress(startPostgresPair);
    const db = connectForTest(pair.url);
    await db.sql.run('CREATE TABLE payments (ref text)');
    const ledger = await db.open({ lease: '2s', onAlarm() {} });
    const verify = { scheme: 'stripe', secret: SECRET };
    const webhooks = createWebhooks({ ledger, consumer: 'payments', verify, onEvent() {}, onError() {} });
    const consumer = await webhooks.consume((tx, { id }) =>
      tx.query('INSERT INTO payments VALUES ($1)', [id]),
    );
    onTestFinished(() => consumer.stop());
    const url = await serve((request, response) => void webhooks.handler(request, response));
    const handle = async (id) => {
      expect((await send(url, signed('stripe', id))).status).toBe(200);
      await until('it left the queue', async () => (await ledger.list({ state: 'running' }).next()).done);
    };

    await handle('kept');
    await pair.caughtUp();
    await pair.fallBehind();
    await handle('lost');
    await pair.failOver();
    await expect.poll(() => db.count('payments').catch(() => 0), { timeout: 20_000 }).toBe(2);
  });

  test('with receipts there, a response is restored only if its receipt has survived', async () => {
    const pair = await behindOneAddress(startPostgresPair);
    const shop = await startShop(connectForTest(pair.url), [], { store: pair.url });
    const other = await shop.start();
    const commit = shop.steps.commit();
    const kept = await shop.post('kept', [commit, () => pair.caughtUp().then(pair.fallBehind)]);
    const lost = await shop.post('lost', [commit]);
    expect([kept.status, lost.status]).toEqual([201, 201]);
    await pair.failOver();

    await until('it is replayed', async () => (await send(other.url, { key: 'kept' })).text === kept.text);
    expect(await send(other.url, { key: 'lost' })).toMatchObject({ status: 500, outcome: 'unknown' });
    expect([await shop.ordersOf('kept'), await shop.ordersOf('lost'), shop.api.effects.length]).toEqual([
      1, 0, 2,
    ]);
  });
});
