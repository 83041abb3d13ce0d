import { expect, onTestFinished, test } from 'vitest';
import { applied, NotAppliedError, notApplied } from '../../src/index.js';
import { elsewhere, inBulk, parkedMessages } from '../../src/messaging/inbox/index.js';
import { createMetrics } from '../../src/signals/index.js';
import { connectForTest, describeOn } from '../support/databases.js';
import { all, timeOut } from '../support/ledger.js';
import { startTcpProxy } from '../support/tcp-proxy.js';
import { message, numbered, openShop, typesOf } from './shop.js';

describeOn(['SQLite', 'Postgres', 'postgres.js', 'postgres.js 3', 'MySQL'], (kind) => {
  /** Writes first, so that a failure has something to undo. */
  const failingFor =
    (credit, ...ids) =>
    async (tx, each) => {
      await credit(tx, each);
      if (ids.includes(each.id)) throw new Error(`no account for ${each.id}`);
    };

  test('a message is handled once for each consumer and scope, however many copies race', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    const outcomes = await Promise.all(numbered('a', 20).map(() => inbox().handle(message('a1'), credit)));
    expect(typesOf(outcomes).filter((type) => type !== 'duplicate')).toEqual(['handled']);
    await inbox({ consumer: 'mail' }).handle(message('a1'), credit);
    await inbox().handle({ ...message('a1'), scope: 'tenant-2' }, credit);
    expect(await credits()).toHaveLength(3);
  });

  test('a message that runs again is as it arrived, whatever its first run did to it', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    const deliveries = [
      { id: 'a', payload: { n: 100 } },
      { id: 'b', body: Buffer.from('{"n":100}') },
      { id: 'c', payload: { n: 100 } },
    ];
    const own = inbox({ attempts: 1 });
    await own.handleBatch(deliveries, async (tx, { id, payload }) => {
      await credit(tx, { id: String((payload.n -= 10)) });
      if (id === 'c') throw new Error('no account');
    });
    expect([await credits(), (await all(own.parked.list()))[0].message.payload]).toEqual([
      ['90', '90'],
      { n: 100 },
    ]);
    expect(() => inbox({ decode: async () => 1 })).toThrow('must be synchronous');
  });

  if (kind.dialect === 'sqlite')
    test('a full disk, on which SQLite rolls back by itself, parks nothing', async () => {
      const { db, inbox, credit, credits } = await openShop(kind);
      const own = inbox({ attempts: 1 });
      await own.handle(message('a0'), credit);
      const handler = (tx, { id }) => credit(tx, { id: id.padEnd(100_000) });
      db.pool.exec('PRAGMA max_page_count = 1');
      expect(typesOf(await own.handleBatch(numbered('a', 2).map(message), handler))).toEqual([
        'failed',
        'failed',
      ]);
      db.pool.exec('PRAGMA max_page_count = 100000');
      expect(typesOf(await own.handleBatch(numbered('a', 2).map(message), handler))).toEqual([
        'handled',
        'handled',
      ]);
      expect(await credits()).toHaveLength(3);
    });

  test('a failure undoes the writes, and the redelivery runs', async () => {
    const { db, inbox, credit, credits } = await openShop(kind);
    const own = inbox();
    await expect(own.handle(message('a1'), failingFor(credit, 'a1'))).rejects.toThrow('no account');
    expect(await credits()).toEqual([]);
    expect(await own.handle(message('a1'), credit)).toEqual({ type: 'handled' });
    expect(await credits()).toEqual(['a1']);
    expect(await db.count('retrysafe_inbox')).toBe(0);
  });

  test('failures back off and add up across processes, and then the message is parked, listed and replayed', async () => {
    const { ledger, inbox, credit, credits, events } = await openShop(kind);
    const fresh = () => inbox({ attempts: 3, backoff: { first: 40 } });
    const bad = { id: 'a1', payload: { cents: 12n, note: '😀\0' }, headers: { trace: 't' } };
    const start = performance.now();
    for (const _ of [1, 2])
      await expect(fresh().handle(bad, failingFor(credit, 'a1'))).rejects.toThrow('no account');
    expect(performance.now() - start).toBeGreaterThan(55);
    const { type, parkedId: id } = await fresh().handle(bad, failingFor(credit, 'a1'));
    expect([type, ...typesOf(events)]).toEqual(['parked', 'failed', 'failed', 'parked']);

    const tool = parkedMessages({ ledger });
    const parked = {
      id,
      consumer: 'balance',
      messageId: 'a1',
      message: bad,
      error: 'no account for a1',
      replaying: false,
    };
    expect(await all(tool.list())).toMatchObject([{ ...parked, attempts: 3 }]);
    expect(await fresh().runReplays(credit)).toEqual([]);
    await tool.replay(id);
    expect(await inbox({ consumer: 'mail' }).runReplays(credit)).toEqual([]);
    expect(typesOf(await fresh().runReplays(failingFor(credit, 'a1')))).toEqual(['parked']);
    expect(await tool.get(id)).toMatchObject({ ...parked, attempts: 4 });
    await tool.replay(id);
    await Promise.all([fresh().runReplays(credit), fresh().runReplays(credit)]);
    expect(await credits()).toEqual(['a1']);
    expect(await tool.count()).toBe(0);
    await expect(tool.replay(id)).rejects.toMatchObject({ code: 'NOT_FOUND' });
  });

  test('a message with no id is an error, or in a batch is parked, and never a guess', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    await expect(inbox().handle({ payload: { no: 'x' } }, credit)).rejects.toThrow(/has no id/);
    const nameless = numbered('n', 60).map((no) => ({ body: Buffer.from(JSON.stringify({ no })) }));
    const outcomes = await inbox().handleBatch([...nameless, message('a1')], credit);
    expect(typesOf(outcomes)).toEqual([...nameless.map(() => 'parked'), 'handled']);

    const named = inbox({ id: ({ payload }) => payload.no });
    const [dropped, ...rest] = await all(named.parked.list());
    await named.parked.discard(dropped.id);
    for (const { id } of rest) await named.parked.replay(id);
    await named.runReplays(credit);
    expect(new Set(await credits()).size).toBe(60);
    expect(await named.parked.count()).toBe(0);
  });

  test('a known id with another payload is neither run nor lost', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    const [first, other, third] = [1, 2, 3].map((cents) => ({ id: 'a1', payload: { cents } }));
    expect(typesOf(await inbox().handleBatch([first, other, first, third], credit))).toEqual([
      'handled',
      'parked',
      'duplicate',
      'parked',
    ]);
    await expect(inbox().handle({ id: 'a1', payload: 4 }, credit)).rejects.toMatchObject({
      code: 'KEY_REUSED',
    });
    expect(await inbox().parked.count()).toBe(2);
    const lax = inbox({ consumer: 'lax', comparePayloads: false });
    expect(typesOf(await lax.handleBatch([first, other], credit))).toEqual(['handled', 'duplicate']);
    expect(await credits()).toEqual(['a1', 'a1']);
  });

  test('a batch shares one transaction, and of new, seen and repeated messages runs the new ones', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    const own = inbox();
    await own.handleBatch(['s1', 's2'].map(message), credit);
    const transactions = new Set();
    const outcomes = await own.handleBatch(
      ['s1', 'a1', 's2', 'a2', 'a1', 'a2', 'a3'].map(message),
      (tx, each) => {
        transactions.add(tx);
        return credit(tx, each);
      },
    );
    expect(
      typesOf(outcomes)
        .map((type) => type[0])
        .join(''),
    ).toBe('dhdhddh');
    expect(typesOf(await own.handleBatch(['b1', 's1', 'b2'].map(message), credit))).toEqual([
      'handled',
      'duplicate',
      'handled',
    ]);
    expect(await credits()).toEqual(['s1', 's2', 'a1', 'a2', 'a3', 'b1', 'b2']);
    expect(transactions.size).toBe(1);
  });

  test('a bad message sinks no other, and is overtaken by none of its key', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    const outcomes = await inbox().handleBatch(
      ['a1', 'b1', 'b2', 'a2', 'b3', 'c1', 'a3'].map(message),
      failingFor(credit, 'b2', 'c1'),
    );
    expect(typesOf(outcomes)).toEqual([
      'handled',
      'handled',
      'failed',
      'handled',
      'deferred',
      'failed',
      'handled',
    ]);
    expect(outcomes[2]).toMatchObject({ attempts: 1, error: { message: 'no account for b2' } });
    expect(await credits()).toEqual(['a1', 'b1', 'a2', 'a3']);
  });

  test('a bulk handler gets the new messages at once, and its bad one is found by halving', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    const calls = [];
    const handler = inBulk(async (tx, messages) => {
      calls.push(messages.map(({ id }) => id).join());
      for (const each of messages) await failingFor(credit, 'b1')(tx, each);
    });
    await inbox().handleBatch(['a1', 'a2', 'a1'].map(message), handler);
    const outcomes = await inbox().handleBatch(['a3', 'a2', 'b1', 'c1', 'b2', 'a4'].map(message), handler);
    expect(typesOf(outcomes)).toEqual(['handled', 'duplicate', 'failed', 'handled', 'deferred', 'handled']);
    expect(calls.slice(0, 2)).toEqual(['a1,a2', 'a3,b1,c1,b2,a4']);
    expect(await credits()).toEqual(['a1', 'a2', 'a3', 'c1', 'a4']);
  });

  test('overlapping batches in several consumers run each message once, in order', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    const ids = numbered('a', 700);
    await Promise.all(
      [70, 130, 700].map(async (size) => {
        const own = inbox();
        for (let [left, tries] = [ids, 0]; left.length > 0 && tries < 5000; tries++) {
          const outcomes = await own.handleBatch(left.slice(0, size).map(message), credit);
          left = left.slice(typesOf(outcomes).filter((type) => /handled|duplicate/.test(type)).length);
        }
      }),
    );
    expect(await credits()).toEqual(ids);
  });

  test('an id whose window has ended runs again, in its place', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    await inbox({ window: 1 }).handle(message('a2'), credit);
    await new Promise((resolve) => setTimeout(resolve, 5));
    await inbox().handleBatch(numbered('a', 3).map(message), credit);
    expect(await credits()).toEqual(['a2', 'a1', 'a2', 'a3']);
  });

  if (kind.dialect === 'postgres')
    test('a swallowed error and a deferred constraint are blamed on their own messages', async () => {
      const { db, inbox, credit, credits } = await openShop(kind);
      await db.sql.run('CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)');
      const outcomes = await inbox({ attempts: 1 }).handleBatch(
        ['a1', 'b1', 'c1', 'd1', 'e1'].map(message),
        async (tx, each) => {
          await credit(tx, each);
          if (each.id === 'b1')
            await db
              .adapt(tx)
              .run('SELECT 1 / 0')
              .catch(() => {});
          if (each.id === 'd1') await db.adapt(tx).run('INSERT INTO once VALUES (1), (1)');
        },
      );
      expect(typesOf(outcomes)).toEqual(['handled', 'parked', 'handled', 'parked', 'handled']);
      expect(await credits()).toEqual(['a1', 'c1', 'e1']);
    });

  test.for(['COMMIT', 'ROLLBACK'])(
    'after a handler runs %s itself, nothing runs twice or passes for handled',
    async (sql) => {
      const { db, inbox, credit, credits } = await openShop(kind, { ledger: { lease: 300 } });
      const own = inbox({ attempts: 1 });
      const messages = ['a1', 'b1', 'c1', 'd1'].map(message);
      await own.handleBatch(messages, async (tx, each) => {
        if (each.id === 'b1') await db.adapt(tx).run(sql);
        await failingFor(credit, 'c1')(tx, each);
      });
      await expect.poll(async () => typesOf(await own.handleBatch(messages, credit))).not.toContain('failed');
      const [written, parked] = [
        await credits(),
        (await all(own.parked.list())).map(({ messageId }) => messageId),
      ];
      expect(written).toEqual([...new Set(written)]);
      expect(new Set([...written, ...parked]).size).toBe(4);
      expect(written).toContain('d1');
    },
  );

  test('an effect elsewhere runs again only when it is known not to have been applied', async () => {
    const { ledger, inbox } = await openShop(kind);
    const own = inbox({ attempts: 3 });
    const charges = [];
    const charge = elsewhere((op) => {
      if (charges.push(op.id) === 1) throw new NotAppliedError('the bank is closed');
      throw new Error('timed out');
    });
    for (const code of ['NOT_APPLIED', 'OUTCOME_UNKNOWN'])
      await expect(own.handle(message('a1'), charge)).rejects.toMatchObject({ code });
    const { parkedId, error } = await own.handle(message('a1'), charge);
    expect(error).toMatchObject({ code: 'OUTCOME_UNKNOWN', operationId: charges[0] });
    ledger.check('balance', () => applied());
    await own.parked.replay(parkedId);
    expect(typesOf(await own.runReplays(charge))).toEqual(['duplicate']);
    expect(charges).toHaveLength(2);
  });

  test('a check is asked about a message whose record is unknown, wherever it is in its batch', async () => {
    const { ledger, inbox, credit, credits } = await openShop(kind);
    const messages = ['a1', 'b1', 'c1', 'd1'].map(message);
    await inbox().handleBatch(messages.slice(1, 3), elsewhere(timeOut));
    ledger.check('balance', ({ key }) => (key === 'b1' ? applied() : notApplied()));
    const outcomes = await inbox().handleBatch(messages, credit);
    expect(typesOf(outcomes)).toEqual(['handled', 'duplicate', 'handled', 'handled']);
    expect(await credits()).toEqual(['a1', 'c1', 'd1']);
  });

  test('each message of a batch counts as one operation', async () => {
    const { inbox, credit } = await openShop(kind);
    const { registry, close } = createMetrics();
    onTestFinished(close);
    await inbox().handleBatch(numbered('a', 50).map(message), credit);
    await inbox().handleBatch(['a1', 'b1', 'c1', 'd1', 'd1'].map(message), failingFor(credit, 'c1'));
    await inbox().handleBatch(
      numbered('e', 10).map(message),
      inBulk(() => {}),
    );
    const { values } = await registry.getSingleMetric('retrysafe_operations_total').get();
    expect(Object.fromEntries(values.map(({ labels, value }) => [labels.result, value]))).toEqual({
      applied: 62,
      replayed: 2,
      'not-applied': 1,
    });
  });

  test('a message whose scope is given and missing never runs, also when it is replayed', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    const own = inbox();
    const messages = [undefined, null].map((scope) => ({ ...message('a1'), scope }));
    await expect(own.handle(messages[0], credit)).rejects.toThrow('scope is undefined');
    const outcomes = await own.handleBatch(messages, credit);
    for (const { parkedId } of outcomes) await own.parked.replay(parkedId);
    expect(typesOf([...outcomes, ...(await own.runReplays(credit))])).toEqual(Array(4).fill('parked'));
    expect(await credits()).toEqual([]);
  });

  test('a message with no scope can be passed on to another inbox as its handler got it', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    const got = [];
    await inbox().handle(message('a1'), (_, each) => got.push(each));
    await inbox({ consumer: 'mail' }).handle(got[0], credit);
    expect(await credits()).toEqual(['a1']);
  });

  if (kind.dialect !== 'sqlite')
    test.for([
      ['lands late', 100, 2],
      ['never arrives', undefined, 4],
    ])('a batch whose commit %s is handled once, and says so', async ([, delayMs, runs]) => {
      const { db, inbox, credit, credits } = await openShop(kind);
      const proxy = await startTcpProxy(db.url);
      const own = inbox({ ledger: await connectForTest(proxy.url).open() });
      await own.handle(message('a1'), credit);
      const ran = [];
      const outcomes = await own.handleBatch(['a1', 'b1', 'c1', 'b1'].map(message), (tx, each) => {
        if (ran.push(each.id) === 2) proxy.cutAt(/COMMIT/, delayMs);
        return credit(tx, each);
      });
      expect(typesOf(outcomes)).toEqual(['duplicate', 'handled', 'handled', 'duplicate']);
      expect([await credits(), ran.length]).toEqual([['a1', 'b1', 'c1'], runs]);
    });

  test('a tool and migrate: false create no tables', async () => {
    const { ledger, inbox, credit } = await openShop(kind);
    expect(await all(parkedMessages({ ledger }).list())).toEqual([]);
    await expect(inbox({ migrate: false }).handle(message('a1'), credit)).rejects.toThrow(
      /migrate --part inbox/,
    );
  });
});
