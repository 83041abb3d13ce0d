import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { kafkaSource } from '../../src/messaging/inbox/index.js';
import { kafkaPublisher } from '../../src/messaging/outbox/index.js';
import { CONFLUENT_OBSTACLE, installWithConfluent } from '../confluent/client.js';
import { startKafkaMock } from '../servers/kafka.js';
import { serverFolder } from '../servers/server.js';
import { describeOn } from '../support/databases.js';
import { all } from '../support/ledger.js';
import { describeUnless, describeWith } from '../support/programs.js';
import { brokerSuite } from './broker-suite.js';
import { connectBroker } from './brokers.js';
import { event, stopAtEnd } from './shop.js';

/** Sends a batch that is worth compressing, as a producer in another language would. */
function sendCompressed(url, topic, codec) {
  const args = ['-P', '-b', new URL(url).host, '-t', topic, '-z', codec, '-H', `retrysafe-id=${codec}`];
  execFileSync('kcat', args, { input: `"${'a'.repeat(5000)}"\n` });
}

async function startForConfluent() {
  const [server, folder] = [await startKafkaMock(), serverFolder()];
  return {
    url: server.url.replace('kafka', 'confluent'),
    relay: { to: server.url, command: installWithConfluent(folder) },
    stop: () => server.stop().then(() => rmSync(folder, { recursive: true })),
  };
}

function testNewGroup(start) {
  test('a new group gets what was sent before it joined, and what was sent while it was down', async () => {
    const { url, broker, topic, outbox, add, inbox, credit, credits } = await start();
    const publisher = await broker.publisher();
    const send = (...ids) =>
      add(...ids.map((id) => event(id, topic))).then(() => outbox.relayOnce(publisher));
    await send('a1');
    const first = await broker.consume(inbox(), credit);
    await expect.poll(credits).toEqual(['a1']);
    await first.stop();

    // These keys also reach partitions that have had no delivery, and so have no offset.
    const later = [...'abcdefgh'].map((key) => `${key}2`);
    await send(...later);
    await broker.end();
    const restarted = await connectBroker(url, topic);
    onTestFinished(() => restarted.end());
    stopAtEnd(await restarted.consume(inbox(), credit));
    await expect.poll(async () => (await credits()).sort()).toEqual(['a1', ...later]);
  });
}

describeUnless(CONFLUENT_OBSTACLE, "Confluent's client", () =>
  describeWith(['kcat'], "on librdkafka's mock cluster", () =>
    describeOn(['SQLite'], (kind) => {
      const start = brokerSuite(kind, startForConfluent, {
        consumerKills: 2,
        slowMs: 3500,
        rebalances: true,
        events: 1000,
      });
      testNewGroup(start);

      test.for([{}, { fromBeginning: false }])('a consumer made with %j is refused', async (settings) => {
        const { broker, inbox, credit } = await start();
        await expect(broker.consume(inbox(), credit, settings)).rejects.toMatchObject({
          code: 'INVALID_ARGUMENT',
          message: expect.stringContaining('fromBeginning: true'),
        });
      });

      test('Snappy and LZ4 batches are read', async () => {
        const { url, broker, topic, inbox, credit, credits } = await start();
        for (const codec of ['lz4', 'snappy']) sendCompressed(url, topic, codec);
        stopAtEnd(await broker.consume(inbox(), credit));
        await expect.poll(async () => (await credits()).sort()).toEqual(['lz4', 'snappy']);
      });
    }),
  ),
);

describeWith(['kcat'], "kafkajs, on librdkafka's mock cluster", () =>
  describeOn(['MySQL'], (kind) => {
    const start = brokerSuite(kind, startKafkaMock, { consumerKills: 2, slowMs: 3500, rebalances: true });

    testNewGroup(start);

    test('a source with no topics is refused, and says where it would start', async () => {
      const { broker } = await start();
      expect(() => kafkaSource(broker.consumer)).toThrow(/needs \{ topics \}.*from its beginning/);
      for (const topics of [undefined, [], '', [7]])
        expect(() => kafkaSource(broker.consumer, { topics })).toThrow('topics');
    });

    test('a group whose offsets were committed beforehand skips older messages', async () => {
      const { broker, topic, outbox, add, inbox, credit, credits } = await start();
      const publisher = await broker.publisher();
      const send = (id) => add(event(id, topic)).then(() => outbox.relayOnce(publisher));
      await send('a1');
      await broker.skipAll();
      await send('a2');
      stopAtEnd(await broker.consume(inbox(), credit));
      await expect.poll(credits).toEqual(['a2']);
    });

    test('a batch that kafkajs cannot decompress is explained', async () => {
      const { url, broker, topic, inbox, credit, events } = await start();
      sendCompressed(url, topic, 'snappy');
      stopAtEnd(await broker.consume(inbox(), credit));
      await expect.poll(() => events[0]?.error.message).toMatch(/Snappy.*CompressionCodecs.*@confluentinc/);
    });

    test('events share a request, and one that has it refused holds back only itself', async () => {
      const { broker, topic, outbox, add, relay, unsent } = await start();
      await broker.producer.connect();
      await add(...['a1', 'b1', 'c1'].map((id) => event(id, topic)));
      const requests = [];
      // The mock takes any message, so the refusal is the test's.
      const send = async (record) => {
        requests.push(record);
        if (record.messages.some(({ key }) => key === 'b')) throw new Error('too large');
        return broker.producer.send(record);
      };
      relay(kafkaPublisher({ send }));
      await expect.poll(unsent).toBe(1);
      await expect.poll(() => all(outbox.stuck())).toMatchObject([{ id: 'b1' }]);
      expect(requests[0]).toMatchObject({ acks: -1, messages: { length: 3 } });
    });
  }),
);
