import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { createInbox } from '../../src/messaging/inbox/index.js';
import { openOutbox } from '../../src/messaging/outbox/index.js';
import { connectBroker } from '../messaging/brokers.js';
import { startNats } from '../servers/nats.js';
import { startRedis } from '../servers/redis.js';
import { created } from '../support/api.js';
import { describeInBrowser } from '../support/browser.js';
import { send } from '../support/client.js';
import { describeOn } from '../support/databases.js';
import { describeWith } from '../support/programs.js';
import {
  confirm,
  follow,
  gatewayAfter,
  openRecord,
  press,
  review,
  shown,
  startConsole,
  visit,
} from './harness.js';

describeInBrowser('the console', (browser) => {
  async function expectIncidentSettled(store) {
    const refunds = [1, 2].map((at) => ({ key: `refund-${at}`, path: `/orders/${at}/refunds` }));
    const { link, gateway, api } = await gatewayAfter([{ key: 'order' }, ...refunds], { store });
    const [page, other] = [await visit(browser, link), await visit(browser, link)];
    await openRecord(other, 'refund-1');
    await follow(page, 'Unknown 3');
    await press(page, 'POST /orders/:id/refunds');
    await shown(page, '2 records.');
    await review(page, 'Resolve all as not applied');
    await confirm(page, 'the day shift');
    await shown(page, 'Resolved 2 records');
    await review(other, 'Resolve as applied');
    await shown(other, 'already resolved as not applied by the day shift');

    await openRecord(page, 'order');
    await review(page, 'Resolve as applied', { Status: '201', Body: '{"id":1}' });
    await confirm(page);
    await shown(page, 'The stored response, a 201.');
    await follow(page, 'Search');
    await page.getByLabel('Key or id').fill(' "refund-2" ');
    await page.keyboard.press('Enter');
    await page.getByRole('row', { name: /^refund-2 .* removed/ }).waitFor();

    api.answer = created;
    expect(await send(gateway.url, { key: 'order' })).toMatchObject({ text: '{"id":1}', replayed: true });
    expect(await send(gateway.url, refunds[0])).toMatchObject({ status: 201, replayed: false });
    expect(api.effects).toHaveLength(4);
  }

  describeWith(['redis-server'], 'Redis', () => {
    test('settles an incident', async () => {
      const redis = await startRedis();
      onTestFinished(() => redis.stop());
      await expectIncidentSettled(redis.url);
    });
  });

  describeWith(['nats-server'], 'with NATS', () => {
    let nats;
    beforeAll(async () => void (nats = await startNats()));
    afterAll(() => nats?.stop());

    describeOn(['Postgres', 'MySQL'], (kind) => {
      test('settles an incident', async () => expectIncidentSettled((await kind.fresh()).url));

      test('replays a stuck event through the broker, and then the message that its consumer parked', async () => {
        const db = await kind.fresh();
        const ledger = await db.open();
        await db.sql.rows('CREATE TABLE credits (amount integer)');
        const topic = `credits-${kind.dialect}`;
        const broker = await connectBroker(nats.url, topic);
        onTestFinished(() => broker.end());
        const outbox = await openOutbox({ ledger });
        await ledger.transaction({ kind: 'order', key: 'k' }, (tx) =>
          outbox.enqueue(tx, { topic, key: 'a', payload: { amount: 5 } }),
        );
        const relay = outbox.relay(await broker.publisher(), {
          backoff: { first: '1h', max: '1h' },
          onEvent() {},
        });
        onTestFinished(() => relay.stop());
        const page = await visit(browser, await startConsole(db.url));
        await follow(page, 'Messages');
        await shown(page, 'no stream takes the subject');

        await broker.declare();
        let isMended = false;
        const inbox = createInbox({ ledger, consumer: 'billing', attempts: 1, onEvent() {} });
        const consumer = await inbox.consume(await broker.source(), async (tx, { payload }) => {
          await db.adapt(tx).rows(`INSERT INTO credits VALUES (${payload.amount})`);
          if (!isMended) throw new Error('the account is closed');
        });
        onTestFinished(() => consumer.stop());
        await press(page, 'Replay');
        const parked = page.getByRole('row', { name: 'the account is closed' });
        await parked.getByRole('button', { name: 'Body' }).click();
        expect(await page.locator('pre').textContent()).toContain('{\n  "amount": 5\n}');
        expect(await db.count('credits')).toBe(0);

        isMended = true;
        await parked.getByRole('button', { name: 'Replay' }).click();
        await shown(page, 'No message or webhook is parked');
        expect([await db.count('credits'), await broker.left()]).toEqual([1, 0]);
      });
    });
  });
});
