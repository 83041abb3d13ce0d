import { generateKeyPairSync } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { notApplied } from '../../src/index.js';
import { binanceSpot, createExchangeSender } from '../../src/senders/exchanges/index.js';
import { freePort, serve } from '../support/api.js';
import { startBinance } from '../support/exchanges.js';
import { faultProxy } from '../support/fault-proxy.js';
import { gate } from '../support/gate.js';
import { testLedger } from '../support/ledger.js';
import { senderBench } from '../support/senders.js';

const [apiKey, secret] = ['the-api-key-1234', 'the-hmac-secret-5678'];
const buy = { key: 'hedge-1', order: { symbol: 'BTCUSDT', side: 'BUY', type: 'MARKET', quantity: '0.5' } };

async function setUp() {
  const binance = await startBinance(apiKey, secret);
  const proxy = await faultProxy(binance.url);
  const venue = (own = {}) => binanceSpot({ url: proxy.url, apiKey, secret, recvWindow: '60s', ...own });
  const bench = await senderBench(createExchangeSender, {
    venue: venue(),
    pollEvery: 5,
    requestTimeout: '5s',
  });
  const open = (own = {}, options = {}) => bench.open({ venue: venue(own), ...options });
  const looks = () => proxy.exchanges.filter(({ request }) => request.method === 'GET').length;
  return { ...bench, binance, proxy, venue, open, looks, sender: await open() };
}

test('the stand-in fills the same bytes twice, as Binance does once the first order is no longer open', async () => {
  const { binance, proxy, sender } = await setUp();
  proxy.next('duplicate');
  await sender.send(buy);
  await proxy.idle();
  expect(binance.orders).toHaveLength(2);
});

test('calls from two processes place one order, under an id made from the operation, and store no secret', async () => {
  const { binance, sender, open, record } = await setUp();
  const other = await open();
  const respelt = { ...buy, order: { quantity: '0.50', type: 'MARKET', side: 'BUY', symbol: 'BTCUSDT' } };
  const results = await Promise.all([sender.send(buy), other.send(respelt), sender.send(buy)]);
  const stored = await record(buy.key);
  expect(results).toEqual(Array(3).fill({ ...binance.orders[0], clientOrderId: stored.id }));
  await expect(other.send({ ...buy, order: { ...buy.order, quantity: '5' } })).rejects.toMatchObject({
    code: 'KEY_REUSED',
  });
  expect(binance.posts).toHaveLength(1);
  expect(inspect(stored, { depth: 9 })).not.toMatch(/the-api-key|the-hmac/);
});

test.each([
  ['a lost answer', undefined],
  ['-1006', [400, { code: -1006, msg: 'Execution status unknown.' }]],
  ['-1007', [400, { code: -1007, msg: 'Send status unknown; execution status unknown.' }]],
  ['a 503', [503, {}]],
])('after %s, and while queries lag, the order is looked up and never sent again', async (_, override) => {
  const { binance, proxy, sender, open, record, looks } = await setUp();
  Object.assign(binance, { hidden: true, override });
  if (!override) proxy.next('drop-response');
  await expect(sender.send({ ...buy, timeout: 50 })).rejects.toMatchObject({ outcome: 'unknown' });
  await expect.poll(() => record(buy.key)).toMatchObject({ state: 'unknown' });
  await sender.close();
  const restarted = await open({}, { requestTimeout: 500 });
  const retry = restarted.send(buy);
  await expect.poll(looks).toBeGreaterThan(9);
  binance.hidden = false;
  expect(await retry).toMatchObject({ status: 'FILLED', orderId: 1 });
  expect(binance.posts).toHaveLength(1);
});

test('an order that runs long after its recvWindow is still found', async () => {
  const { binance, proxy, open, record, looks } = await setUp();
  const sender = await open({ recvWindow: 20 });
  proxy.next('drop-request');
  await expect(sender.send({ ...buy, timeout: 50 })).rejects.toMatchObject({ outcome: 'unknown' });
  await expect.poll(looks).toBeGreaterThan(7);
  const { id, state } = await record(buy.key);
  expect(state).toBe('unknown');
  binance.orders.push({ symbol: 'BTCUSDT', orderId: 9, clientOrderId: id, status: 'FILLED' });
  expect(await (await open()).send(buy)).toMatchObject({ orderId: 9 });
});

test('a lost request stays unknown until a person frees it; a duplicate is then found, not refused', async () => {
  const { binance, proxy, open, ledger, record } = await setUp();
  const sender = await open({ recvWindow: '2s' });
  const limit = { ...buy, order: { ...buy.order, type: 'LIMIT', price: '1', timeInForce: 'GTC' } };
  proxy.next({ type: 'drop-request' });
  await expect(sender.send({ ...limit, timeout: 50 })).rejects.toMatchObject({ outcome: 'unknown' });
  await expect.poll(() => record(buy.key)).toMatchObject({ state: 'unknown' });
  const { id } = await record(buy.key);
  await expect.poll(() => ledger.resolve(id, notApplied())).toBeUndefined();
  expect(Date.now()).toBeGreaterThan(
    Number(/timestamp=(\d+)/.exec(proxy.exchanges[0].request.body)[1]) + 2000,
  );
  await sender.drain();
  binance.orders.push({ symbol: 'BTCUSDT', orderId: 9, clientOrderId: id, status: 'NEW' });
  expect(await sender.send(limit)).toMatchObject({ orderId: 9 });
});

test('a rejection, a bad key or no connection is not applied, frees the key and shows no secret', async () => {
  const { binance, sender, open, record } = await setUp();
  const tooMuch = { ...buy, order: { ...buy.order, quantity: '500' } };
  const failures = [
    await sender.send(tooMuch).catch((error) => error),
    await (await open({ apiKey: 'the-api-key-wrong' })).send(buy).catch((error) => error),
    await (await open({ url: `http://127.0.0.1:${await freePort()}` })).send(buy).catch((error) => error),
  ];
  expect(failures).toMatchObject(Array(3).fill({ code: 'NOT_APPLIED' }));
  expect(failures[0].message).toContain('insufficient balance');
  expect(inspect(failures)).not.toContain('the-api-key');
  expect([await record(buy.key), binance.orders]).toEqual([undefined, []]);
});

test("the same account name on another URL is another venue, and the real exchange's hosts are one", async () => {
  const { binance, proxy, open, record } = await setUp();
  const other = await startBinance(apiKey, secret);
  const [first, second] = [await open({ account: 'desk' }), await open({ account: 'desk', url: other.url })];
  const result = await first.send(buy);
  await expect(second.send(buy)).rejects.toMatchObject({ code: 'KEY_REUSED' });
  expect(await (await open({ account: 'desk', url: binance.url, network: proxy.url })).send(buy)).toEqual(
    result,
  );

  binance.hidden = true;
  proxy.next('drop-response');
  await expect(first.send({ ...buy, key: 'lost', timeout: 50 })).rejects.toMatchObject({
    outcome: 'unknown',
  });
  await expect.poll(() => record('lost')).toMatchObject({ state: 'unknown' });
  expect([await second.reconcile(), other.orders]).toEqual([{ unfinished: 0 }, []]);

  // These venues are only asked for their names.
  const networkOf = (host) =>
    binanceSpot({ url: `https://${host}`, apiKey, secret, account: 'desk' }).network;
  const hosts = ['api.binance.com', 'api3.binance.com', 'api-gcp.binance.com', 'demo-api.binance.com'];
  expect(hosts.map((host) => networkOf(host) === networkOf(hosts[0]))).toEqual([true, true, true, false]);
});

test('an order takes two commits, and its bytes are in the first before they are sent', async () => {
  const { binance, open, ledger, store, link, batches, record, heard } = await setUp();
  const postsAtCommit = [];
  link.write = (writes) => store.write(writes).finally(() => postsAtCommit.push(binance.posts.length));
  await (await open({}, { ledger })).send(buy);
  expect(postsAtCommit).toEqual([0, 1]);
  const [{ bytes }] = (await record(buy.key)).saved.signed;
  expect(String(batches[0][0].notes)).toContain(bytes);
  expect(binance.posts).toEqual([Object.fromEntries(new URLSearchParams(bytes))]);
  expect(heard('signed')).toHaveLength(1);
});

test('a claim that lands after it was refused is withdrawn, and a retry places the order', async () => {
  const { binance, open } = await setUp();
  const { ledger, store, link } = await testLedger({ storeTimeout: 50 });
  const sender = await open({}, { ledger });
  const [stall, landed] = [gate(), gate()];
  link.write = async (writes) => {
    if (writes[0].type !== 'insert') return store.write(writes);
    await stall.opened;
    return store.write(writes).finally(landed.open);
  };
  await expect(sender.send(buy)).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
  stall.open();
  await landed.opened;
  await expect.poll(() => ledger.get({ kind: 'binance', key: buy.key })).toBeUndefined();
  expect(binance.posts).toEqual([]);
  expect(await sender.send(buy)).toMatchObject({ orderId: 1 });
});

test('a sender that is closed during a claim still sends the order that it has stored', async () => {
  const { binance, open, ledger, store, link } = await setUp();
  const sender = await open({}, { ledger });
  link.write = async (writes) => {
    void sender.close();
    await sleep(20);
    return store.write(writes);
  };
  expect(await sender.send(buy)).toMatchObject({ orderId: 1 });
  expect(binance.posts).toHaveLength(1);
});

test('a retry gets the first result even if it cannot be signed, and a new order is then not applied', async () => {
  const { sender, open, venue, record } = await setUp();
  const first = await sender.send(buy);
  const broken = await open({}, { venue: { ...venue(), sign: () => Promise.reject(new Error('no key')) } });
  expect(await broken.send(buy)).toEqual(first);
  await expect(broken.send({ ...buy, key: 'hedge-2' })).rejects.toMatchObject({ code: 'NOT_APPLIED' });
  expect(await record('hedge-2')).toBeUndefined();
});

test('after a 429 nothing is sent until the pause is over', async () => {
  const { proxy, sender } = await setUp();
  proxy.next({ type: 'refuse', retryAfter: 60 });
  for (let call = 0; call < 2; call++)
    await expect(sender.send(buy)).rejects.toMatchObject({ code: 'NOT_APPLIED' });
  expect(proxy.exchanges).toHaveLength(1);
});

test('a later 429 does not shorten the pause that an earlier one asked for', async () => {
  const { open } = await setUp();
  const waiting = [];
  const sender = await open({ url: await serve((_, response) => void waiting.push(response)) });
  const sends = ['a', 'b'].map((key) => sender.send({ ...buy, key }).catch((error) => error));
  await expect.poll(() => waiting).toHaveLength(2);
  waiting[0].writeHead(418, { 'Retry-After': '120' }).end();
  await Promise.race(sends);
  waiting[1].writeHead(429).end();
  await Promise.all(sends);
  await expect(sender.send({ ...buy, timeout: '10s' })).rejects.toThrow('asked for a pause');
  expect(waiting).toHaveLength(2);
});

test('a key that Binance could not use is refused at once', () => {
  const { publicKey } = generateKeyPairSync('ed25519');
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  for (const bad of [publicKey, publicKey.export({ type: 'spki', format: 'pem' }), privateKey, 7]) {
    expect(() => binanceSpot({ url: 'http://127.0.0.1:1', apiKey, secret: bad })).toThrow('secret must be');
  }
});

test.each(['ed25519', 'rsa'])('an %s key signs', async (type) => {
  const { privateKey, publicKey } = generateKeyPairSync(type, { modulusLength: 2048 });
  const [{ open }, { url }] = [await setUp(), await startBinance(apiKey, publicKey)];
  const sender = await open({ url, secret: privateKey.export({ type: 'pkcs8', format: 'pem' }) });
  expect(await sender.send(buy)).toMatchObject({ status: 'FILLED' });
});

test("bad orders are refused by name, and a user's text stays one parameter", async () => {
  const { binance, sender } = await setUp();
  const bad = [
    { quantity: 0.1 + 0.2 },
    { quantity: 1e-7 },
    { price: '1,5' },
    { symbol: undefined },
    { newClientOrderId: 'x' },
  ];
  for (const change of bad) {
    await expect(sender.send({ ...buy, order: { ...buy.order, ...change } })).rejects.toThrow(
      Object.keys(change)[0],
    );
  }
  await expect(sender.send({ ...buy, scope: undefined })).rejects.toThrow('scope is undefined');
  await sender.send({ ...buy, order: { ...buy.order, symbol: 'BTCUSDT&quantity=99' } });
  expect(binance.posts).toMatchObject([{ quantity: '0.5' }]);
});
