import { expect, test } from 'vitest';
import { startNats } from '../servers/nats.js';
import { describeOn } from '../support/databases.js';
import { all } from '../support/ledger.js';
import { describeWith } from '../support/programs.js';
import { brokerSuite } from './broker-suite.js';
import { HOLD_MS } from './brokers.js';
import { event, numbered, stopAtEnd } from './shop.js';

describeWith(['nats-server'], 'NATS', () =>
  describeOn(['SQLite'], (kind) => {
    const start = brokerSuite(kind, startNats, { slowMs: HOLD_MS + 1000 });

    test.for([
      [{ ack_policy: 'all' }, /would lose messages/],
      [{ max_deliver: 5 }, /would give up/],
      [{ max_ack_pending: 100 }, /max_ack_pending to 1/],
    ])('a consumer with %j is refused', async ([config, words]) => {
      const { broker, inbox, credit } = await start(undefined, config);
      await expect(inbox().consume(await broker.source(), credit)).rejects.toThrow(words);
    });

    test('an event that no stream takes stays, and says why', async () => {
      const { broker, topic, outbox, add, relay } = await start();
      await add(event('a1', 'nowhere'), event('b1', `${topic} reply`));
      relay(await broker.publisher());
      const errors = async () => (await all(outbox.stuck())).map(({ error }) => error).sort();
      await expect
        .poll(errors)
        .toEqual([expect.stringContaining('space'), 'no stream takes the subject "nowhere"']);
    });

    test('events with one id all arrive, and only a second send of one is dropped', async () => {
      const { broker, add, outbox } = await start();
      const manager = await broker.js.jetstreamManager();
      await manager.streams.add({ name: 'shop', subjects: ['shop.*'] });
      const same = event('a1', 'shop.paid');
      await add(same, { ...same, topic: 'shop.packed' }, { ...same, payload: 2 }, same);
      await outbox.relayOnce(await broker.publisher());
      expect((await manager.streams.info('shop')).state.messages).toBe(3);
    });

    test('a consumer that is deleted is reported, and is used again once it is back', async () => {
      const { broker, topic, inbox, credit, credits, events } = await start();
      stopAtEnd(await inbox().consume(await broker.source(), credit));
      const manager = await broker.js.jetstreamManager();
      await expect.poll(async () => (await manager.consumers.info(topic, 'balance')).num_waiting).toBe(1);
      await manager.consumers.delete(topic, 'balance');
      const errors = () => events.map(({ error }) => error?.message).join();
      await expect.poll(errors).toMatch(/consumer deleted.*consumer not found/);
      await broker.declare();
      await broker.js.publish(topic, '{}', { msgID: 'a1' });
      await expect.poll(credits).toEqual(['a1']);
    });

    test("unordered, it takes batches, and another producer's Nats-Msg-Id is the id", async () => {
      const { broker, topic, inbox, credit, credits } = await start(undefined, { max_ack_pending: 100 });
      for (const msgID of numbered('a', 50)) await broker.js.publish(topic, '{}', { msgID });
      const transactions = new Set();
      const handler = (tx, each) => transactions.add(tx) && credit(tx, each);
      stopAtEnd(await inbox().consume(await broker.source({ ordered: false }), handler));
      await expect.poll(credits).toEqual(numbered('a', 50));
      expect(transactions.size).toBeLessThan(50);
    });
  }),
);
