import { describe, expect, test } from 'vitest';
import { sqsLambda, sqsSource } from '../../src/messaging/inbox/index.js';
import { sqsPublisher } from '../../src/messaging/outbox/index.js';
import { startSqsStandIn } from '../servers/sqs.js';
import { describeOn } from '../support/databases.js';
import { all } from '../support/ledger.js';
import { brokerSuite } from './broker-suite.js';
import { HOLD_MS } from './brokers.js';
import { event, numbered, openShop, stopAtEnd, typesOf } from './shop.js';

describe("SQS's SDK, on a stand-in", () =>
  describeOn(['Postgres'], (kind) => {
    const start = brokerSuite(kind, startSqsStandIn, {
      slowMs: HOLD_MS + 1000,
      suffix: '.fifo',
      events: 1000,
    });

    test("on a standard queue, calls are batched, and another producer's MessageId is the id", async () => {
      const { broker, server, topic, outbox, add, inbox, credit, credits, left } = await start('standard');
      const ids = numbered('n', 95);
      await add(...ids.map((id) => ({ id, topic: broker.queueUrl, payload: 1 })));
      const { MessageId } = await broker.sqs.sendMessage({ QueueUrl: broker.queueUrl, MessageBody: '{}' });
      server.calls.length = 0;
      await outbox.relayOnce(await broker.publisher());
      expect(server.calls).toEqual(Array(10).fill('SendMessageBatch'));
      const topics = new Set();
      stopAtEnd(
        await inbox().consume(
          await broker.source(),
          (tx, each) => topics.add(each.topic) && credit(tx, each),
        ),
      );
      await expect.poll(left).toBe(0);
      expect([(await credits()).sort(), [...topics]]).toEqual([[...ids, MessageId].sort(), [topic]]);
    });

    test('an entry that fails inside a 200, and a queue that is missing, hold back only their own keys', async () => {
      const { broker, topic, outbox, add, left } = await start(undefined, { MaximumMessageSize: '1024' });
      await add(
        event('a1', topic),
        { ...event('b1', topic), payload: 'x'.repeat(2000) },
        event('c1', 'none'),
      );
      const report = await outbox.relayOnce(await broker.publisher(), { onEvent() {} });
      expect([report, await left()]).toEqual([{ published: 1, failed: 2, unsent: 2 }, 1]);
      expect((await all(outbox.stuck())).map(({ error }) => error).sort()).toEqual([
        expect.stringContaining('Message too long'),
        'The specified queue does not exist.',
      ]);
    });

    test('messages that deploys keep giving back are not left to the dead-letter queue', async () => {
      const redrive = { RedrivePolicy: JSON.stringify({ maxReceiveCount: 3 }) };
      const { broker, server, topic, outbox, add, inbox, credit, credits, events } = await start(
        undefined,
        redrive,
      );
      await add(...numbered('a', 3).map((id) => event(id, topic)));
      await outbox.relayOnce(await broker.publisher());
      const failing = () => Promise.reject(new Error('not now'));
      for (const deploys of [1, 2]) {
        const consumer = await inbox({ backoff: { first: '1h', max: '1h' } }).consume(
          await broker.source(),
          failing,
        );
        await expect.poll(() => typesOf(events)).toEqual(Array(deploys).fill('failed'));
        await consumer.stop();
      }
      const own = inbox();
      const last = await own.consume(await broker.source(), credit);
      await expect.poll(credits).toEqual(numbered('a', 3));
      await last.stop();
      expect([typesOf(events).slice(2, 5), server.queues.get(topic).dead]).toEqual([
        Array(3).fill('parked'),
        [],
      ]);
    });

    test('a wrong client, queue or visibility is refused', async () => {
      const { broker, inbox, credit } = await start();
      const { sqs, queueUrl } = broker;
      expect(() => sqsPublisher({ send() {} })).toThrow('not an SQSClient');
      expect(() => sqsSource(sqs, { queueUrl, visibility: '13h' })).toThrow('from 1 s to 12 h');
      const missing = sqsSource(sqs, { queueUrl: `${queueUrl}x` });
      await expect(inbox().consume(missing, credit)).rejects.toThrow('does not exist');
    });
  }));

describeOn(['SQLite'], (kind) => {
  /** A FIFO queue's batch, as Lambda gives it. */
  const batchOf = (...ids) => ({
    Records: ids.map((id) => ({
      messageId: `m-${id}`,
      body: '{}',
      attributes: { ApproximateReceiveCount: '1', MessageGroupId: id[0] },
      messageAttributes: { order: { stringValue: id, dataType: 'String' } },
      eventSourceARN: 'arn:aws:sqs:us-east-1:000000000000:orders.fifo',
    })),
  });

  async function start(options) {
    const shop = await openShop(kind);
    const [own, broken] = [shop.inbox({ id: ({ headers }) => headers.order, attempts: 2 }), new Set(['a2'])];
    const handler = (tx, each) =>
      broken.has(each.id) ? Promise.reject(new Error('no account')) : shop.credit(tx, each);
    return { ...shop, own, broken, lambda: sqsLambda(own, handler, options) };
  }

  test('a Lambda reports a failure and those behind it in its group, and later parks and replays it', async () => {
    const { lambda, own, broken, credits } = await start({ reportBatchItemFailures: true });
    expect(await lambda(batchOf('a1', 'a2', 'b1', 'a3', 'b2'))).toEqual({
      batchItemFailures: [{ itemIdentifier: 'm-a2' }, { itemIdentifier: 'm-a3' }],
    });
    expect(await lambda(batchOf('a2', 'a3'))).toEqual({ batchItemFailures: [] });
    broken.clear();
    await own.parked.replay((await all(own.parked.list()))[0].id);
    await lambda(batchOf('b2'));
    expect(await credits()).toEqual(['a1', 'b1', 'b2', 'a3', 'a2']);
    await expect(lambda({ Records: [{ Sns: {} }] })).rejects.toThrow('not from SQS');
  });

  test('unless told that its trigger reads the report, a Lambda throws, and repeats nothing', async () => {
    const { lambda, broken, credits } = await start();
    await expect(lambda(batchOf('a1', 'a2', 'b1'))).rejects.toThrow(
      '1 of 3 messages were not handled: no account',
    );
    broken.clear();
    await lambda(batchOf('a1', 'a2', 'b1'));
    expect(await credits()).toEqual(['a1', 'b1', 'a2']);
  });
});
