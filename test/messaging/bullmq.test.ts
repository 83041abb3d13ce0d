import { Queue, Worker } from 'bullmq';
import { expect, onTestFinished, test } from 'vitest';
import { bullmqProcessor } from '../../src/messaging/inbox/index.js';
import { startRedis } from '../servers/redis.js';
import { describeOn } from '../support/databases.js';
import { all } from '../support/ledger.js';
import { launchScript } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { brokerSuite, supervised } from './broker-suite.js';
import { HOLD_MS } from './brokers.js';
import { event, numbered } from './shop.js';

const startServer = () => startRedis().then((server) => ({ ...server, url: `bullmq+${server.url}` }));

describeWith(['redis-server'], 'BullMQ', () =>
  describeOn(['Postgres'], (kind) => {
    const start = brokerSuite(kind, startServer, { slowMs: HOLD_MS + 1000, events: 1000 });

    async function work({ broker, topic }, own, handler) {
      const processor = await bullmqProcessor(own, handler);
      const worker = new Worker(topic, processor, { connection: broker.connection, concurrency: 20 });
      onTestFinished(() => Promise.all([worker.close(), processor.stop()]));
    }

    test("an app's own job is retried though it has one attempt, and its jobId is its id", async () => {
      const shop = await start();
      const { queue } = shop.broker;
      const seen = [];
      await work(shop, shop.inbox(), (tx, each) => {
        if (seen.push(each) === 1) throw new Error('not now');
        return shop.credit(tx, each);
      });
      for (const _ of [1, 2]) {
        await queue.add(
          'charge',
          { cents: 5 },
          { jobId: 'order-1', removeOnComplete: true, removeOnFail: true },
        );
        await expect.poll(shop.left).toBe(0);
      }
      expect(await shop.credits()).toEqual(['order-1']);
      expect(seen[1]).toMatchObject({ type: 'charge', topic: shop.topic, payload: { cents: 5 } });
    });

    test('two queues may each have a job with one jobId', async () => {
      const { broker, topic, inbox, credit, credits } = await start();
      const [own, { connection }] = [inbox(), broker];
      const other = new Queue(`${topic}-refunds`, { connection });
      onTestFinished(() => other.close());
      for (const queue of [broker.queue, other]) {
        await work({ broker, topic: queue.name }, own, credit);
        await queue.add('settle', { cents: 5 }, { jobId: 'order-1' });
        await expect.poll(() => queue.getCompletedCount()).toBe(1);
      }
      expect(await credits()).toEqual(['order-1', 'order-1']);
    });

    test("a job is not taken for an earlier one when the queue's own ids start again", async () => {
      const shop = await start();
      await work(shop, shop.inbox(), shop.credit);
      for (const count of [1, 2]) {
        expect((await shop.broker.queue.add('charge', {})).id).toBe('1');
        await expect.poll(shop.left).toBe(0);
        expect(await shop.credits()).toHaveLength(count);
        await shop.broker.queue.obliterate();
      }
    });

    test("with BullMQ's limit of one stall, a job that kills its process fails no other", {
      timeout: 180_000,
    }, async () => {
      const { db, url, broker, topic, outbox, add, inbox, credits } = await start();
      await broker.queue.removeGlobalConcurrency();
      const ids = [...numbered('a', 10), 'b1!', ...numbered('c', 10)];
      await add(...ids.map((id) => ({ id, topic, payload: 1 })));
      await outbox.relayOnce(await broker.publisher());
      const options = JSON.stringify({ url, topic, source: { maxStalledCount: 1, concurrency: 30 } });
      const consumer = supervised(() =>
        launchScript('test/messaging/crasher.ts', ['broker', db.url, options]),
      );
      try {
        const patiently = { timeout: 150_000 };
        await expect
          .poll(() => all(inbox().parked.list()), patiently)
          .toMatchObject([{ messageId: 'b1!', replaying: false }]);
        await expect.poll(async () => (await credits()).sort()).toEqual(ids.toSpliced(10, 1).sort());
      } finally {
        await consumer.end();
      }
      expect(await broker.queue.getFailedCount()).toBe(0);
    });

    test('an event for a queue that the publisher lacks stays, and says why', async () => {
      const { broker, outbox, add } = await start();
      await add(event('a1', 'nowhere'));
      await outbox.relayOnce(await broker.publisher(), { onEvent() {} });
      expect(await all(outbox.stuck())).toMatchObject([
        { error: expect.stringContaining('no queue named "nowhere"') },
      ]);
    });
  }),
);
