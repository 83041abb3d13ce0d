import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { laneOf } from '../../src/messaging/outbox/event.js';
import { inspectOutbox, openOutbox } from '../../src/messaging/outbox/index.js';
import { describeOn } from '../support/databases.js';
import { gate } from '../support/gate.js';
import { all, testLedger } from '../support/ledger.js';
import { event, message, numbered, ofKey, openShop, stopAtEnd } from './shop.js';

test('lanes keep their stored form', () => {
  // From: printf account-1 | sha256sum
  expect(laneOf('account-1')).toBe(1 + 0x07e998012c11);
});

test('a store without transactions is refused', async () => {
  await expect(openOutbox({ ledger: (await testLedger()).ledger })).rejects.toThrow(
    /SQLite, Postgres or MySQL/,
  );
});

describeOn(['SQLite', 'Postgres', 'PgBouncer', 'postgres.js', 'postgres.js 3', 'MySQL'], (kind) => {
  async function start(options?) {
    const shop = await openShop(kind);
    const sent = [];
    return { ...shop, ...(await shop.outbox(options)), sent, record: async ({ id }) => void sent.push(id) };
  }

  test('an event is published if its transaction commits, and only then', async () => {
    const { outbox, transaction, add, relay, record, sent, unsent } = await start();
    relay(record);
    const failing = transaction(async (tx) => {
      await outbox.enqueue(tx, event('a1'));
      throw new Error('no stock');
    });
    await expect(failing).rejects.toThrow('no stock');
    await add(event('a2'));
    await expect.poll(unsent).toBe(0);
    expect(sent).toEqual(['a2']);
  });

  test("it joins an inbox handler's transaction, and the user's own, but nothing that is not one", async () => {
    const { db, outbox, inbox, relay, record, sent, unsent } = await start();
    for (const _ of [1, 2]) await inbox().handle(message('m1'), (tx) => outbox.enqueue(tx, event('a1')));
    const client = await db.take();
    onTestFinished(() => client.release());
    for (const outside of [client, db.adapt(client), db.pool, db.sql, undefined])
      await expect(async () => outbox.enqueue(outside, event('x1'))).rejects.toThrow(/transaction/);
    await db.adapt(client).run('BEGIN');
    await Promise.all([outbox.enqueue(client, event('a2')), outbox.enqueue(db.adapt(client), event('a3'))]);
    await db.adapt(client).run('COMMIT');
    relay(record);
    await expect.poll(unsent).toBe(0);
    expect(sent).toEqual(['a1', 'a2', 'a3']);
  });

  test("payloads, keys and headers arrive as given, and Debezium's columns hold them", async () => {
    const { db, add, relay, unsent } = await start();
    const payload = { note: `'); DROP TABLE credits; -- \\ ? $1 \0 \ud800 😀`, amount: 1e21, z: 1, a: 2 };
    const [bytes, large] = [Buffer.from([0, 255, 39]), 'é'.repeat(499_000)];
    await add(
      { topic: 'orders', key: "Zoë 😀'? ", type: 'order.placed', payload, headers: { Traceparent: '00-ab' } },
      ...[bytes, Buffer.alloc(0), null, large].map((each) => ({ topic: 'files', key: 'f', payload: each })),
    );
    const [row] = await db.sql.rows(
      'SELECT id, aggregatetype, aggregateid, type, payload FROM retrysafe_outbox ORDER BY position',
    );
    expect(row).toMatchObject({ aggregatetype: 'orders', aggregateid: "Zoë 😀'? ", type: 'order.placed' });
    const got = [];
    relay(async (each) => got.push(each));
    await expect.poll(unsent).toBe(0);
    expect(got[0].body.toString()).toBe(JSON.stringify(payload));
    expect(got[0].headers).toEqual({
      traceparent: '00-ab',
      'content-type': 'application/json',
      'retrysafe-id': row.id,
      'retrysafe-key': "Zo%C3%AB%20%F0%9F%98%80'%3F%20",
      'retrysafe-type': 'order.placed',
    });
    expect(got.slice(1).map(({ body }) => body.toString('hex'))).toEqual(
      [bytes, '', 'null', `"${large}"`].map((each) => Buffer.from(each).toString('hex')),
    );
  });

  test('a bad event is refused, and says why', async () => {
    const { add, unsent } = await start();
    const refusals = [
      [{ topic: '' }, /topic/],
      [{ key: 42 }, /key must be a string/],
      [{ kye: 'a' }, /no option "kye"/],
      [{ payload: undefined }, /it is undefined/],
      [{ payload: { amount: Number.NaN } }, /holds NaN/],
      [{ payload: { items: new Map() } }, /holds a Map/],
      [{ payload: 'x'.repeat(1e6) }, /may take 1000000 bytes/],
      [{ headers: { note: 'a\r\nb: c' } }, /"note" must be/],
      [{ headers: { 'Retrysafe-Id': 'a' } }, /header named/],
    ];
    for (const [fault, words] of refusals)
      await expect(add(event('a1'), { ...event('a2'), ...fault })).rejects.toThrow(words);
    expect(await unsent()).toBe(0);
  });

  test('three relays publish each event once, and never two of a key at once', async () => {
    const { add, relay, sent, unsent } = await start();
    const keys = 'abcdefghij'.split('');
    const [busy, overlaps, workers] = [new Set(), [], new Set()];
    for (const worker of [1, 2, 3]) {
      const publish = async ({ id, key }) => {
        if (busy.has(key)) overlaps.push(id);
        busy.add(key);
        workers.add(worker);
        await new Promise((resolve) => setTimeout(resolve, Number(id.slice(1)) % 3));
        sent.push(id);
        busy.delete(key);
      };
      relay(publish, { batch: 2 });
    }
    await Promise.all(keys.map(async (key) => add(...numbered(key, 30).map((id) => event(id)))));
    await expect.poll(unsent).toBe(0);
    for (const key of keys) expect(ofKey(sent, key)).toEqual(numbered(key, 30));
    expect(overlaps).toEqual([]);
    expect(workers.size).toBeGreaterThan(1);
  });

  test('an event that keeps failing stays visible, and holds back only its own key', async () => {
    const { ledger, add, relay, sent, unsent, db } = await start();
    let isBroken = true;
    // More of the stuck key than one look of the relay takes in.
    await add(...[...numbered('a', 250), 'b1'].map((id) => event(id)));
    const publish = async ({ id }) => {
      if (id === 'a2' && isBroken) throw new Error('too large \0 😀');
      sent.push(id);
    };
    for (const _ of [1, 2]) relay(publish, { batch: 10 });
    const tool = inspectOutbox({ ledger });
    await expect.poll(async () => (await all(tool.stuck()))[0]?.attempts).toBeGreaterThan(3);
    await add(event('a251'), event('b2'));
    await expect.poll(unsent).toBe(250);
    await expect
      .poll(() => all(tool.stuck()))
      .toMatchObject([{ id: 'a2', key: 'a', error: 'too large   😀', behind: 249 }]);
    expect(sent.toSorted()).toEqual(['a1', 'b1', 'b2']);
    expect(await tool.status()).toMatchObject({ stuck: 1, lagMs: expect.toSatisfy((ms) => ms > 0) });

    isBroken = false;
    await add(event('a252'));
    await expect.poll(unsent).toBe(0);
    expect(ofKey(sent, 'a')).toEqual(numbered('a', 252));
    await expect.poll(() => db.count('retrysafe_outbox_holds')).toBe(0);
  });

  test('an operator can hurry a stuck event, or discard it', async () => {
    const { outbox, add, relay, sent, unsent } = await start();
    await add(event('a1'), event('a2'));
    relay(async ({ id }) => (id === 'a1' ? Promise.reject(new Error('refused')) : sent.push(id)), {
      backoff: { first: '1h', max: '1h' },
    });
    const attempts = async () => (await all(outbox.stuck()))[0]?.attempts;
    await expect.poll(attempts).toBe(1);
    await outbox.retry('a1');
    await expect.poll(attempts).toBe(2);
    await expect(outbox.discard('a2')).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await outbox.discard('a1');
    await expect.poll(unsent).toBe(0);
    expect(sent).toEqual(['a2']);
  });

  test('a broker that is silent for one key delays no other, and the event is tried again', async () => {
    const { add, relay, sent, unsent, events } = await start();
    await add(...[...numbered('a', 50), 'b1'].map((id) => event(id)));
    const silent = gate();
    const first = relay(async ({ id }) => (id === 'a1' ? silent.opened : sent.push(id)), {
      batch: 2,
      lease: 600,
    });
    await expect.poll(() => sent).toEqual(['b1']);
    // A relay that is cut off before it has written b1 down leaves it to be sent again.
    await expect.poll(unsent).toBe(50);
    await first.stop({ timeout: 1 });

    relay(async ({ id, failures }) => (id === 'a1' && failures === 0 ? silent.opened : sent.push(id)), {
      timeout: 20,
    });
    await expect.poll(unsent).toBe(0);
    expect(ofKey(sent, 'a')).toEqual(numbered('a', 50));
    expect(events.find(({ type }) => type === 'failed').error.message).toMatch(/no confirmation/);
    silent.open();
    await new Promise(setImmediate);
    expect(sent).toHaveLength(51);
  });

  test('a relay that outlives its lease publishes no more', async () => {
    const { db, add, relay, record, sent, unsent } = await start();
    await add(event('a1'), event('a2'));
    const [begun, confirmed] = [gate(), gate()];
    const own = await db.open();
    const frozen = (await openOutbox({ ledger: own })).relay(
      async ({ id }) => (id === 'a1' ? (begun.open() ?? confirmed.opened) : sent.push(`stale ${id}`)),
      { lease: 200, onEvent() {} },
    );
    await begun.opened;
    // Cut off from the database, it can neither renew its lease nor hear that it has ended.
    own.use = () => Promise.reject(new Error('unreachable'));
    relay(record);
    await expect.poll(unsent).toBe(0);
    confirmed.open();
    await new Promise(setImmediate);
    await frozen.stop({ timeout: 1 });
    expect(sent).toEqual(['a1', 'a2']);
  });

  test('stopping waits for the confirmation under way, and hands the rest over at once', async () => {
    const { add, relay, record, sent, unsent } = await start();
    await add(event('a1'), event('a2'));
    const [begun, confirmed] = [gate(), gate()];
    const publish = (each) => {
      begun.open();
      return confirmed.opened.then(() => record(each));
    };
    const first = relay(publish, {
      lease: '1h',
      onEvent: () => Promise.reject(new Error('a broken listener')),
    });
    await begun.opened;
    const stopped = first.stop();
    confirmed.open();
    await stopped;
    expect(await unsent()).toBe(1);
    relay(record);
    await expect.poll(unsent).toBe(0);
    expect(sent).toEqual(['a1', 'a2']);
  });

  test('an enqueue in this process does not wait for the poll', async () => {
    const { add, relay, record, sent } = await start();
    relay(record, { poll: '1h' });
    // A commit that the loaded machine delays is picked up with the next.
    await expect.poll(() => add(event('a1')).then(() => sent.length), { interval: 200 }).toBeGreaterThan(2);
  });

  test('one pass publishes what was waiting, tries a failing event once, sweeps and ends', async () => {
    const { db, outbox, add, sent, record } = await start({ keep: 1 });
    await add(...[...numbered('a', 30), ...numbered('b', 30), ...numbered('c', 3)].map((id) => event(id)));
    const options = { batch: 1, backoff: { first: 1, max: 1 }, onEvent() {} };
    const publish = async (each) => {
      if (each.id === 'b2') throw new Error('refused');
      if (each.id === 'a1') await add(event('a31'));
      await record(each);
    };
    expect(await outbox.relayOnce(publish, options)).toEqual({ published: 34, failed: 1, unsent: 30 });
    expect(await db.count('retrysafe_outbox')).toBeLessThan(64);
    expect(await outbox.relayOnce(record, options)).toEqual({ published: 30, failed: 0, unsent: 0 });
    expect([ofKey(sent, 'a'), ofKey(sent, 'b')]).toEqual([numbered('a', 31), numbered('b', 30)]);
    expect(await outbox.relayOnce(record)).toEqual({ published: 0, failed: 0, unsent: 0 });
  });

  if (kind.dialect === 'sqlite') {
    test('one pass rejects if the database fails', async () => {
      const { db, outbox, add } = await start();
      await add(event('a1'));
      const publish = () => db.sql.run('DROP TABLE retrysafe_outbox_claims');
      await expect(outbox.relayOnce(publish)).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    });

    test('an idle relay slows to four queries a second, and still finds what another process enqueues', async () => {
      const { db, add, record, sent } = await start();
      const ledger = await db.open();
      const outbox = await openOutbox({ ledger });
      const [use, times] = [ledger.use.bind(ledger), []];
      ledger.use = (work) => times.push(performance.now()) && use(work);
      stopAtEnd(outbox.relay(record));
      const lastFive = () => times.at(-1) - times.at(-5);
      await expect.poll(lastFive).toBeGreaterThan(990);
      expect(times.length).toBeLessThan(50);
      await add(event('a1'));
      await expect.poll(() => sent).toEqual(['a1']);
    });
  }

  if (kind.dialect !== 'sqlite')
    test('an event that commits after a later one is not skipped', async () => {
      const { outbox, transaction, add, relay, record, sent } = await start();
      relay(record);
      const [written, proceed] = [gate(), gate()];
      const slow = transaction((tx) =>
        outbox.enqueue(tx, event('a1')).then(() => written.open() ?? proceed.opened),
      );
      await written.opened;
      await add(event('b1'));
      await expect.poll(() => sent).toEqual(['b1']);
      proceed.open();
      await slow;
      await expect.poll(() => sent).toEqual(['b1', 'a1']);
    });

  if (kind.dialect === 'sqlite')
    test("no statement slips into a transaction on the user's handle", async () => {
      const { db, outbox } = await start();
      for (let ticks = 0; ticks < 12; ticks++) {
        const status = outbox.status();
        for (let tick = 0; tick < ticks; tick++) await Promise.resolve();
        db.pool.exec('BEGIN');
        await outbox.enqueue(db.pool, event('a1'));
        await new Promise(setImmediate);
        db.pool.exec('ROLLBACK');
        expect((await status).unsent).toBe(0);
      }
    });

  test('a payload that JSON would empty is refused, and an ArrayBuffer goes as bytes', async () => {
    const { add, relay } = await start();
    for (const value of [new Error('why'), new Date(Number.NaN), new ArrayBuffer(1)]) {
      await expect(add({ topic: 't', payload: { value } })).rejects.toThrow('cannot be sent as JSON');
    }
    await add({ topic: 't', payload: Uint8Array.of(1, 2).buffer });
    const bodies = [];
    relay(async ({ body }) => void bodies.push([...body]));
    await expect.poll(() => bodies).toEqual([[1, 2]]);
  });

  test('keys that hang on their retries leave slots for a healthy one', async () => {
    const { add, relay, sent, record } = await start();
    const [tried, hung] = [new Set(), gate()];
    let hanging = 0;
    const publish = async (each) => {
      if (each.key === 'z') return record(each);
      if (!tried.has(each.id) && tried.add(each.id)) throw new Error('refused');
      hanging++;
      await hung.opened;
    };
    await add(...['a1', 'b1', 'c1', 'd1'].map((id) => event(id)));
    relay({ publish, concurrency: 2 }, { timeout: '1m' });
    await expect.poll(() => [tried.size, hanging > 0]).toEqual([4, true]);
    await new Promise((resolve) => setTimeout(resolve, 200));
    await add(event('z1'));
    await expect.poll(() => sent).toEqual(['z1']);
    hung.open();
  });

  if (kind.dialect === 'sqlite')
    test('a failed insert throws at once, for a synchronous transaction to roll back', async () => {
      const { db, outbox } = await start();
      db.pool.exec(
        `CREATE TRIGGER refuse BEFORE INSERT ON retrysafe_outbox BEGIN SELECT RAISE(ABORT, 'no room'); END; BEGIN`,
      );
      expect(() => outbox.enqueue(db.pool, event('a1'))).toThrow('no room');
      db.pool.exec('ROLLBACK');
    });

  test('a sweep removes what was sent long enough ago, and nothing unsent', async () => {
    const { db, ledger, outbox, add, relay, unsent } = await start();
    await add(...[...numbered('a', 1200), 'b1', 'b2'].map((id) => event(id)));
    const running = relay(async ({ key }) =>
      key === 'b' ? Promise.reject(new Error('refused')) : undefined,
    );
    await expect.poll(unsent).toBe(2);
    await running.stop();
    await add(event('c1'));
    expect(await outbox.sweep()).toBe(0);
    // The last rows must be older than the millisecond for which they are kept.
    await new Promise((resolve) => setTimeout(resolve, 5));
    expect(await (await openOutbox({ ledger, keep: 1 })).sweep()).toBe(1200);
    expect(await db.count('retrysafe_outbox')).toBe(3);
  });

  test('a sweep finds held rows whose hold was lost', async () => {
    const { db, outbox, add, relay, record, sent } = await start();
    await add(event('a1'), event('a2'));
    await db.sql.run("UPDATE retrysafe_outbox SET queue = lane WHERE id = 'a1'");
    await db.sql.run('DELETE FROM retrysafe_outbox_claims');
    relay(record);
    await outbox.sweep();
    await expect.poll(() => sent).toEqual(['a1', 'a2']);
  });

  test("with the manual's settings for Debezium, a handler gets an event as it would from a relay", async () => {
    const { db, add, inbox } = await start({ cdc: true });
    const given = [
      { id: 'a', topic: 'orders', key: 'Zoë', type: 'placed', payload: { n: 1 }, headers: { trace: 't' } },
      { id: 'b', topic: 'files', key: undefined, type: undefined, payload: Buffer.of(0, 255) },
      { id: 'c', topic: 'orders', payload: 'text' },
    ];
    await add(...given);
    const manual = readFileSync(new URL('../../docs/brokers.md', import.meta.url), 'utf8');
    const setting = (name) => new RegExp(`^transforms.outbox.${name}=(.*)`, 'm').exec(manual)[1];
    const asText = (value) => (typeof value === 'object' ? JSON.stringify(value) : value);
    const seen = [];
    // This stands in for the router, which copies columns to a record's topic, key, value and headers.
    const columns = `*, ${setting('table.field.event.payload')} AS body`;
    for (const row of await db.sql.rows(`SELECT ${columns} FROM retrysafe_outbox ORDER BY position`)) {
      const placed = setting('table.fields.additional.placement')
        .split(',')
        .map((each) => each.split(':header:'));
      const headers = placed
        .filter(([column]) => row[column])
        .map(([column, name]) => [name, asText(row[column])]);
      const record = {
        topic: setting('route.topic.replacement').replace(/\$\{routedByValue\}/, row.aggregatetype),
        key: row.aggregateid,
        body: row.body,
        headers: Object.fromEntries(headers),
      };
      await inbox().handle(record, (_, each) => seen.push(each));
    }
    expect(seen).toMatchObject(given);
  });

  test('with cdc, rows are only inserted, and are swept without a relay', async () => {
    const { db, add, relay, record } = await start({ cdc: true, keep: 1, sweepEvery: 20 });
    expect(() => relay(record)).toThrow(/cdc/);
    await add(event('a1'));
    await expect.poll(() => db.count('retrysafe_outbox')).toBe(0);
  });

  test('a tool and migrate: false create no tables', async () => {
    const { ledger } = await openShop(kind);
    expect(await inspectOutbox({ ledger }).status()).toEqual({ unsent: 0, stuck: 0, lagMs: 0 });
    expect(await all(inspectOutbox({ ledger }).stuck())).toEqual([]);
    await expect(openOutbox({ ledger, migrate: false })).rejects.toThrow(/retrysafe migrate --part outbox/);
  });
});
