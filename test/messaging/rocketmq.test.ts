import { describe, expect, onTestFinished, test } from 'vitest';
import { rocketSource } from '../../src/messaging/inbox/index.js';
import { startRocketStandIn } from '../servers/rocketmq.js';
import { describeOn } from '../support/databases.js';
import { brokerSuite } from './broker-suite.js';
import { event, numbered, stopAtEnd, typesOf } from './shop.js';

describe("RocketMQ's client, on a stand-in", () =>
  describeOn(['Postgres'], (kind) => {
    const start = brokerSuite(kind, startRocketStandIn, { slowMs: 10_500 });

    test.for([
      ['normal1', true],
      ['normal2', false],
      ['fifo1', false],
    ])(
      'the topic %s takes events with and without keys, if the client checks is %s',
      async ([name, checks]) => {
        const { broker, server, topic, add, outbox, left } = await start(name);
        server.config.clientChecksType = checks;
        onTestFinished(() => void (server.config.clientChecksType = true));
        await add(event('a1', topic), event('a2', topic), { topic, payload: 1 });
        expect(await outbox.relayOnce(await broker.publisher())).toEqual({
          published: 3,
          failed: 0,
          unsent: 0,
        });
        expect(await left()).toBe(3);
      },
    );

    test('messages that are near the dead-letter queue are stored, and still handled in order', async () => {
      const { broker, server, topic, add, outbox, inbox, credit, credits, events } = await start();
      await add(...numbered('a', 3).map((id) => event(id, topic)));
      await outbox.relayOnce(await broker.publisher());
      for (const entry of server.stored) entry.deliveries = 16;
      stopAtEnd(await broker.consume(inbox(), credit));
      await expect.poll(credits).toEqual(numbered('a', 3));
      expect(typesOf(events).slice(0, 3)).toEqual(Array(3).fill('parked'));
    });

    test('an invisible time that a proxy would refuse is refused at once', () => {
      expect(() => rocketSource({ receive() {} }, { invisible: '9s' })).toThrow('under 10 s');
    });
  }));
