import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { rabbitPublisher } from '../../src/messaging/outbox/index.js';
import { startRabbit } from '../servers/rabbitmq.js';
import { describeOn } from '../support/databases.js';
import { all } from '../support/ledger.js';
import { launchScript } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { brokerSuite, supervised } from './broker-suite.js';
import { event, numbered, stopAtEnd } from './shop.js';

/** What RabbitMQ 4 gives a quorum queue by default. Past the limit, it drops the message. */
const QUORUM = { 'x-queue-type': 'quorum', 'x-delivery-limit': 20 };

describeWith(['rabbitmq-server'], 'RabbitMQ', () =>
  describeOn(['Postgres'], (kind) => {
    const start = brokerSuite(kind, startRabbit, { consumerKills: 4 });

    test('an event that no queue takes, or whose exchange is missing, stays until that is mended', async () => {
      const { broker, topic, outbox, add, relay, unsent, left } = await start();
      await add(event('a1', 'unbound'), event('b1', 'bound'));
      relay(rabbitPublisher(broker.connection, { exchange: 'shop' }));
      const errors = async () => (await all(outbox.stuck())).map(({ error }) => error);
      await expect.poll(errors).toContainEqual(expect.stringContaining("no exchange 'shop'"));
      const channel = await broker.connection.createChannel();
      await channel.assertExchange('shop', 'direct');
      await channel.bindQueue(topic, 'shop', 'bound');
      await expect.poll(errors).toEqual([expect.stringContaining('no queue is bound for "unbound"')]);
      await channel.bindQueue(topic, 'shop', 'unbound');
      await expect.poll(unsent).toBe(0);
      expect(await left()).toBe(2);
    });

    test.for([
      ['one message that kills the process loses', [7], {}],
      [
        'messages whose crashes outlast the limit lose',
        [7, 8, 9],
        { attempts: 1, source: { deliveryLimit: 4 } },
      ],
    ])('on a quorum queue, %s no other', { timeout: 180_000 }, async ([, fatal, options]) => {
      const queue = { ...QUORUM, 'x-delivery-limit': options.source?.deliveryLimit ?? 20 };
      const { db, url, broker, topic, outbox, add, inbox, credits, left } = await start(undefined, queue);
      const ids = numbered('a', 200).map((id, at) => (fatal.includes(at) ? `${id}!` : id));
      await add(...ids.map((id) => event(id, topic)));
      await outbox.relayOnce(await broker.publisher());
      const consumer = supervised(() =>
        launchScript('test/messaging/crasher.ts', [
          'broker',
          db.url,
          JSON.stringify({ url, topic, ...options }),
        ]),
      );
      const parked = async () => (await all(inbox().parked.list())).filter(({ replaying }) => !replaying);
      try {
        const ended = async () =>
          (await credits()).length + new Set((await parked()).map(({ messageId }) => messageId)).size;
        await expect.poll(ended, { timeout: 170_000, interval: 200 }).toBe(200);
        await expect.poll(left).toBe(0);
      } finally {
        await consumer.end();
      }
      expect(await credits()).toEqual(ids.filter((id) => !id.endsWith('!')));
    });

    test('an outage of the database uses up one delivery, however often the channel is closed', async () => {
      const limit = { ...QUORUM, 'x-delivery-limit': 2 };
      const { broker, topic, inbox, credit, credits, events } = await start(undefined, limit);
      const [source, sinks] = [await broker.source(), []];
      const open = (sink) => sinks.push(sink) && source.open(sink);
      stopAtEnd(await inbox().consume({ open }, credit));
      await kind.server.kill();
      const channel = await broker.connection.createConfirmChannel();
      for (const messageId of numbered('a', 50)) channel.sendToQueue(topic, Buffer.from('{}'), { messageId });
      await channel.waitForConfirms();
      await expect.poll(() => events.some(({ type }) => type === 'failed')).toBe(true);
      for (const _ of [1, 2, 3, 4]) {
        // The broker's consumer timeout, which takes half an hour, has the same effect.
        sinks.at(-1).broke(new Error('timed out'));
        const before = events.length;
        await expect.poll(() => events.length).toBeGreaterThan(before);
      }
      await kind.server.start();
      await expect.poll(credits).toEqual(numbered('a', 50));
      expect(sinks).toHaveLength(2);
    });

    test('the property contentEncoding is honoured', async () => {
      const { broker, topic, inbox } = await start();
      const [channel, payloads] = [await broker.connection.createChannel(), []];
      channel.sendToQueue(topic, gzipSync('[1]'), { messageId: 'a1', contentEncoding: 'gzip' });
      stopAtEnd(await inbox().consume(await broker.source(), (_, { payload }) => payloads.push(payload)));
      await expect.poll(() => payloads).toEqual([[1]]);
    });

    test("another producer's messageId is the id, and a message without one is parked", async () => {
      const { broker, topic, inbox, credit, credits } = await start();
      const channel = await broker.connection.createChannel();
      for (const messageId of ['a1', undefined, 'a1', 'a2'])
        channel.sendToQueue(topic, Buffer.from('{}'), { messageId });
      stopAtEnd(await inbox().consume(await broker.source(), credit));
      await expect.poll(credits).toEqual(['a1', 'a2']);
      await expect
        .poll(() => all(inbox().parked.list()))
        .toMatchObject([{ error: expect.stringContaining('has no id') }]);
    });
  }),
);
