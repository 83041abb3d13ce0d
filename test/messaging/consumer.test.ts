import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { elsewhere } from '../../src/messaging/inbox/index.js';
import { connectForTest, describeOn } from '../support/databases.js';
import { gate } from '../support/gate.js';
import { all } from '../support/ledger.js';
import { startTcpProxy } from '../support/tcp-proxy.js';
import { message, numbered, ofKey, openShop, stopAtEnd, typesOf } from './shop.js';

/** A source that the test feeds. */
function handFed() {
  const source = {
    sinks: [],
    closed: 0,
    async open(sink) {
      source.sinks.push(sink);
      return { close: async () => source.closed++ };
    },
    send: (id) => source.sinks.at(-1).deliver(message(id)),
  };
  return source;
}

describeOn(['SQLite'], (kind) => {
  test.for([
    ['\ufeff{"cents": 5}\r\n', undefined, { cents: 5 }],
    ['{"rate": 0.30000000000000004}', 'application/cloudevents+json; charset=utf-8', { rate: 0.1 + 0.2 }],
    ['héllo', 'text/plain', 'héllo'],
    ['{}', 'application/x-protobuf', Buffer.from('{}')],
    [null, undefined, null],
    ['{"id": 9007199254740993}', undefined, /would be rounded/],
    ['{"cents":', undefined, /"decode" function/],
    [[0x22, 0xe9, 0x22], undefined, /cannot be read/],
  ])('the body %j of type %s', async ([text, type, expected]) => {
    const { inbox } = await openShop(kind);
    const [body, headers] = [text && Buffer.from(text), type ? { 'content-type': type } : {}];
    const payloads = [];
    const handled = inbox().handle({ id: 'a1', body, headers }, (_, { payload }) => payloads.push(payload));
    if (expected instanceof RegExp) await expect(handled).rejects.toThrow(expected);
    else expect(await handled.then(() => payloads)).toEqual([expected]);
  });

  const JSON_TEXT = '{"name":"Zoë"}';
  const utf16 = () => Buffer.from(`\ufeff${JSON_TEXT}`, 'utf16le');
  test.for([
    [{ 'content-encoding': 'gzip' }, gzipSync(JSON_TEXT)],
    [{ 'content-encoding': 'Deflate, br' }, brotliCompressSync(deflateSync(JSON_TEXT))],
    [{ 'content-encoding': 'gzip:UTF-8' }, gzipSync(JSON_TEXT)],
    [{ 'content-encoding': 'utf8' }, JSON_TEXT],
    [{ 'content-encoding': 'identity' }, JSON_TEXT],
    [{ 'content-encoding': 'ISO-8859-1' }, Buffer.from(JSON_TEXT, 'latin1')],
    [{ 'content-type': 'application/json; charset="windows-1252"' }, Buffer.from(JSON_TEXT, 'latin1')],
    [{ 'content-type': 'application/json;charset=UTF-16' }, utf16()],
    [{ 'content-type': 'application/json;charset=UTF-16' }, utf16().swap16()],
    [{ 'content-transfer-encoding': 'base64' }, Buffer.from(JSON_TEXT).toString('base64')],
    [{ 'content-type': 'text/plain; charset=gbk' }, [0xc4, 0xe3], '你'],
    [{ 'content-type': 'application/gzip', 'content-encoding': 'gzip' }, [1], Buffer.of(1)],
    // These labels are wrong, and 0.1.0 read past them.
    ...['8bit', 'application/json', 'gzip', 'utf_8', 'us-ascii'].map((label) => [
      { 'content-encoding': label },
      JSON_TEXT,
    ]),
    [{ 'content-type': 'text/plain', 'content-encoding': '8bit' }, 'Zoë', 'Zoë'],
    [{ 'content-encoding': 'snappy' }, [2, 4, 0x7b, 0x7d], /content-encoding is "snappy"/],
    [{ 'content-encoding': 'gzip' }, gzipSync(Buffer.alloc(17e6)), /expands to over/],
    [{ 'content-type': 'text/plain; charset=klingon' }, 'a', /"klingon" encoding/],
  ])('a body is read as its headers say: %j', async ([headers, bytes, expected = { name: 'Zoë' }]) => {
    const { inbox } = await openShop(kind);
    const payloads = [];
    const delivery = { id: 'a1', body: Buffer.from(bytes), headers };
    const handled = inbox().handle(delivery, (_, { payload }) => payloads.push(payload));
    if (expected instanceof RegExp) await expect(handled).rejects.toThrow(expected);
    else expect(await handled.then(() => payloads)).toEqual([expected]);
  });

  test('the ids of parked messages keep their stored form', async () => {
    const { inbox } = await openShop(kind);
    const outcome = await inbox({ attempts: 1 }).handle(message('a1'), () => Promise.reject(new Error('no')));
    expect(outcome.parkedId).toMatchInlineSnapshot(`"2d026cdb-6c42-8d76-ad67-6f5426f7dfa8"`);
  });

  test('bad options are refused', async () => {
    const { inbox, credit } = await openShop(kind);
    expect(() => inbox({ consumer: '' })).toThrow(/consumer must not be empty/);
    expect(() => inbox({ ledger: Promise.resolve() })).toThrow(/await/);
    expect(() => inbox({ maxAttempts: 3 })).toThrow(/no option "maxAttempts"/);
    expect(() => inbox({ attempts: 0 })).toThrow(/attempts must be/);
    const own = inbox();
    stopAtEnd(await own.consume(handFed(), credit));
    await expect(own.consume(handFed(), () => {})).rejects.toThrow(/another handler/);
  });

  test('a failing message holds back its key until it is parked, and a replay reaches the running consumer', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    const own = inbox({ attempts: 4, onEvent: () => Promise.reject(new Error('a broken listener')) });
    const source = handFed();
    let isBroken = true;
    const handler = (tx, each) =>
      each.id === 'a1' && isBroken ? Promise.reject(new Error('no')) : credit(tx, each);
    stopAtEnd(await own.consume(source, handler, { batch: 2 }));
    expect(await Promise.all(['a1', 'a2', 'a3', 'b1', 'b2'].map(source.send))).not.toContain(false);
    expect(await credits()).toEqual(['b1', 'b2', 'a2', 'a3']);
    isBroken = false;
    const [{ id, attempts }] = await all(own.parked.list());
    expect(attempts).toBe(4);
    await own.parked.replay(id);
    await expect.poll(credits).toContain('a1');
  });

  test('effects elsewhere run side by side, but in order for each key', async () => {
    const { inbox } = await openShop(kind);
    const [source, started, others] = [handFed(), [], gate()];
    const effect = elsewhere(async (_, { id }) => {
      if (id === 'a1') await others.opened;
      if (id === 'b5') others.open();
      started.push(id);
    });
    stopAtEnd(await inbox().consume(source, effect));
    await Promise.all([...numbered('a', 5), ...numbered('b', 5)].map(source.send));
    expect([ofKey(started, 'a'), started[0]]).toEqual([numbered('a', 5), 'b1']);
  });

  test('stopping drains what is in hand, gives back what is pausing, and takes no more', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    const [source, begun, proceed] = [handFed(), gate(), gate()];
    const handler = async (tx, each) => {
      if (each.id === 'a1') throw new Error('no');
      begun.open();
      await proceed.opened.then(() => credit(tx, each));
    };
    const consumer = await inbox({ backoff: { first: '1h', max: '1h' } }).consume(source, handler, {
      batch: 1,
    });
    const answers = ['a1', 'a2', 'b1', 'b2'].map(source.send);
    await begun.opened;
    const stopped = consumer.stop();
    answers.push(source.send('b3'));
    expect(source.closed).toBe(0);
    proceed.open();
    await stopped;
    expect(await Promise.all(answers)).toEqual([false, false, true, true, false]);
    expect([await credits(), source.closed]).toEqual([['b1', 'b2'], 1]);
  });

  test('a subscription that breaks is opened again', async () => {
    const { inbox, credit, credits, events } = await openShop(kind);
    const source = handFed();
    stopAtEnd(await inbox().consume(source, credit));
    const dropped = source.send('a1');
    source.sinks[0].broke(new Error('gone'));
    await expect.poll(() => source.sinks).toHaveLength(2);
    expect([await dropped, await source.send('a1'), await credits()]).toEqual([false, true, ['a1']]);
    expect(events[0]).toMatchObject({ type: 'error', error: { message: 'gone' } });
  });
});

describeOn(['Postgres', 'MySQL'], (kind) => {
  test('a connection that dies under a handler, or before the commit, counts against no message', async () => {
    const { db, inbox, credit, credits } = await openShop(kind);
    const [own, source] = [inbox({ attempts: 1 }), handFed()];
    const faults = ['wrapped', 'quiet'];
    const [mine, end] =
      kind.dialect === 'mysql'
        ? ['SELECT CONNECTION_ID() AS id', (id) => `KILL ${id}`]
        : ['SELECT pg_backend_pid() AS id', (id) => `SELECT pg_terminate_backend(${id}, 20000)`];
    const handler = async (tx, each) => {
      await credit(tx, each);
      const fault = faults.shift();
      if (fault) await db.sql.run(end((await db.adapt(tx).rows(mine))[0].id));
      if (fault === 'wrapped')
        await credit(tx, each).catch(() => Promise.reject(new Error('could not save')));
    };
    stopAtEnd(await own.consume(source, handler));
    await source.send('a1');
    expect([await credits(), await own.parked.count()]).toEqual([['a1'], 0]);
  });

  test.for([
    ['landed', 0],
    ['lands late', 300],
    ['never arrived', undefined],
  ])('a batch whose COMMIT got no reply and %s is written once', async ([, delayMs]) => {
    const { db, inbox, credit, credits } = await openShop(kind);
    const proxy = await startTcpProxy(db.url);
    const own = inbox({ ledger: await connectForTest(proxy.url).open(), attempts: 1 });
    await own.handle(message('a1'), credit);
    proxy.cutAt(/COMMIT/, delayMs);
    expect(typesOf(await own.handleBatch(['a2', 'a3'].map(message), credit))).toEqual(['handled', 'handled']);
    expect(await credits()).toEqual(numbered('a', 3));
  });

  test('an outage parks nothing and acknowledges nothing, and both halves go on after it', async () => {
    const shop = await openShop(kind);
    const { add, relay, unsent } = await shop.outbox();
    const [own, source, begun, down] = [shop.inbox({ attempts: 1 }), handFed(), gate(), gate()];
    const handler = async (tx, each) => {
      if (each.id === 'a3') await (begun.open() ?? down.opened);
      await shop.credit(tx, each);
    };
    stopAtEnd(await own.consume(source, handler));
    relay(({ id }) => source.send(id));
    await add(...numbered('a', 5).map((id) => ({ id, topic: 't', key: 'a', payload: 1 })));
    await begun.opened;
    await kind.server.kill();
    down.open();
    await expect.poll(() => shop.events.filter(({ type }) => type === 'failed').length).toBeGreaterThan(3);
    expect(shop.events.filter(({ type }) => type === 'published')).toHaveLength(2);
    await kind.server.start();
    await expect.poll(unsent).toBe(0);
    expect([await shop.credits(), await own.parked.count()]).toEqual([numbered('a', 5), 0]);
  });

  test('a deadlock between two batches costs neither a message nor an attempt', async () => {
    const { db, inbox, credit, credits } = await openShop(kind);
    await db.sql.run("INSERT INTO credits VALUES (101, 'x'), (102, 'y')");
    const locked = { a1: gate(), b1: gate() };
    const handler = async (tx, each) => {
      await db.adapt(tx).run(`UPDATE credits SET name = 'z' WHERE n = ${/a1|b2/.test(each.id) ? 101 : 102}`);
      locked[each.id]?.open();
      await Promise.all([locked.a1.opened, locked.b1.opened]);
      await credit(tx, each);
    };
    await Promise.all(
      ['a', 'b'].map((key) => inbox({ attempts: 1 }).handleBatch(numbered(key, 2).map(message), handler)),
    );
    expect((await credits()).sort()).toEqual(['a1', 'a2', 'b1', 'b2', 'z', 'z']);
  });
});
