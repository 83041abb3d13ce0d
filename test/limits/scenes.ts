// Plays the scene that is named, on the SQLite file that is named, and prints what it saw. Needs --expose-gc.
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { connect } from 'node:net';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setImmediate } from 'node:timers/promises';
import { createFetch } from '../../src/fetch/index.js';
import { idempotency } from '../../src/frameworks/node/index.js';
import { openLedger } from '../../src/index.js';
import { createInbox } from '../../src/messaging/inbox/index.js';
import { openOutbox } from '../../src/messaging/outbox/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';

const MIB = 2 ** 20;
const HEAD = 'POST / HTTP/1.1\r\nHost: a\r\nIdempotency-Key: a\r\n';
const [scene, path] = process.argv.slice(2);
const ledger = await openLedger({ store: sqliteStore(path), onAlarm() {} });
let effects = 0;

const times = (length, make) => Array.from({ length }, (_, at) => make(at));
const refusal = ({ code, message }) => `${code}: ${message}`;
const keyed = (key, more = {}) => ({ method: 'POST', headers: { 'idempotency-key': key }, ...more });
const flood = (mib) => Readable.from(Array(mib * 16).fill(Buffer.alloc(MIB / 16)));
const mibOf = async (stream) =>
  (await Readable.from(stream).reduce((sum, { length }) => sum + length, 0)) / MIB;

async function serve(listener) {
  const server = createServer(listener);
  await once(server.listen({ host: '127.0.0.1', port: 0, backlog: 1024 }), 'listening');
  const { port } = server.address();
  return { server, port, url: `http://127.0.0.1:${port}/` };
}

function protect(answer = (response) => response.end()) {
  return serve(
    idempotency({ ledger, scope: 'shop' }, (_request, response) => {
      effects++;
      return answer(response);
    }),
  );
}

/** Finalizers run in a later turn than the collection that frees their objects. */
async function liveMib() {
  for (let round = 0; round < 4; round++) await setImmediate(globalThis.gc());
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return (heapUsed + arrayBuffers) / MIB;
}

/** What stays in memory after 640 callers, over what stayed after 64. Each makes two calls of 16 KiB. */
async function tenfold(call) {
  const load = async (callers) => {
    const caller = async (at) => {
      for (let turn = 0; turn < 2; turn++) {
        const key = `${callers}-${at}-${turn}`;
        await call(key, Buffer.alloc(16_384, key).toString());
      }
    };
    await Promise.all(times(callers, caller));
    return liveMib();
  };
  const usual = await load(64);
  return { grownMib: (await load(640)) - usual };
}

const SCENES = {
  async 'deep input'() {
    let input = [];
    for (let depth = 0; depth < 200_000; depth++) input = [input];
    const run = (request) => ledger.run({ kind: 'a', key: 'a', ...request }, () => effects++).catch(refusal);
    return { input: await run({ input }), key: await run({ key: 'k'.repeat(20 * MIB) }) };
  },

  async 'wide values'() {
    const input = Array(2_000_000).fill(1);
    const rows = () => (effects++, times(400_000, (id) => ({ id, name: 'book', cents: 100 })));
    const run = () =>
      ledger.run({ kind: 'a', key: 'a', input }, rows).then(({ value }) => value.length, refusal);
    return { first: await run(), retry: await run() };
  },

  async 'endless upload'() {
    // Node's own client would stop sending once it is refused.
    const socket = connect((await protect()).port, '127.0.0.1');
    const answer = once(socket, 'data');
    socket.write(`${HEAD}Transfer-Encoding: chunked\r\n\r\n${(600 * MIB).toString(16)}\r\n`);
    // And a slow machine may be cut off before it has sent all.
    await pipeline(flood(600), socket).catch(() => {});
    return { answer: String(await answer) };
  },

  async 'slow senders'() {
    const { url, port, server } = await protect();
    for (let count = 0; count < 200; count++) {
      connect(port, '127.0.0.1').write(`${HEAD}Content-Length: ${10 * MIB}\r\n\r\n{`);
      await once(server, 'request');
    }
    return { status: (await fetch(url, keyed('a'))).status, liveMib: await liveMib() };
  },

  async 'slow reader'() {
    const { url } = await protect((response) => pipeline(flood(600), response));
    const [unread] = await once(request(url, keyed('a')).end(), 'response');
    const retry = (await fetch(url, keyed('a'))).status;
    return { retry, liveMib: await liveMib(), mib: await mibOf(unread) };
  },

  async 'endless download'() {
    const { url } = await serve((_request, response) => (effects++, pipeline(flood(600), response)));
    const send = createFetch({ idempotencyKeys: true, ledger });
    const upload = await send(url, keyed('a', { body: 'x'.repeat(20 * MIB) })).catch(refusal);
    const mib = await mibOf((await send(url, keyed('a'))).body);
    return { upload, mib, retry: await send(url, keyed('a')).catch(refusal) };
  },

  async 'late reading'() {
    const { url } = await serve((_request, response) => response.end(`order ${++effects}`));
    const durable = await createFetch({ idempotencyKeys: true, ledger })(url, keyed('a'));
    const copied = await createFetch({ fetch: () => fetch(url) })(url);
    await liveMib();
    return { texts: [await durable.text(), await new Response(copied.body).text()] };
  },

  async 'large messages'() {
    const body = Buffer.from(JSON.stringify('x'.repeat(999_000)));
    let acks;
    const open = async (sink) => void (acks = times(200, (id) => sink.deliver({ id: `m${id}`, body })));
    await createInbox({ ledger, consumer: 'a' }).consume({ open }, () => effects++);
    return { acknowledged: (await Promise.all(acks)).filter(Boolean).length };
  },

  async 'large events'() {
    const outbox = await openOutbox({ ledger });
    const enqueue = (key, length) =>
      ledger.transaction({ kind: 'a', key }, (tx) =>
        outbox.enqueue(tx, { topic: 'a', payload: 'x'.repeat(length) }),
      );
    const tooLarge = await enqueue('a', 10 * MIB).catch(refusal);
    for (let at = 0; at < 150; at++) await enqueue(`e${at}`, 999_000);
    await new Promise((sent) => outbox.relay(async () => ++effects === 150 && sent()));
    return { tooLarge };
  },

  ledger: () => tenfold((key, input) => ledger.run({ kind: 'a', key, input }, () => (effects++, input))),

  async 'client and middleware'() {
    const { url } = await protect((response) => response.setHeader('Connection', 'close').end());
    const send = createFetch({ idempotencyKeys: true });
    return tenfold(async (key, body) => (await send(url, keyed(key, { body }))).text());
  },

  async 'outbox and inbox'() {
    const [outbox, inbox] = [await openOutbox({ ledger }), createInbox({ ledger, consumer: 'b' })];
    const waiting = new Map();
    let sink;
    await inbox.consume({ open: async (opened) => void (sink = opened) }, () => effects++);
    outbox.relay(async ({ id, body }) => {
      await sink.deliver({ id, body });
      waiting.get(id)();
      waiting.delete(id);
    });
    return tenfold(async (id, payload) => {
      const handled = new Promise((resolve) => waiting.set(id, resolve));
      await ledger.transaction({ kind: 'a', key: id }, (tx) =>
        outbox.enqueue(tx, { id, topic: 'a', payload }),
      );
      await handled;
    });
  },
};

const seen = await SCENES[scene]();
console.log(JSON.stringify({ ...seen, effects, peakMib: process.resourceUsage().maxRSS / 1024 }));
process.exit();
