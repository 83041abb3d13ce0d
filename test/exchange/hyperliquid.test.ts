import { Wallet } from 'ethers';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { expect, onTestFinished, test, vi } from 'vitest';
import { hyperliquid } from '../../src/senders/exchanges/hyperliquid.js';
import { createExchangeSender } from '../../src/senders/exchanges/index.js';
import { serve } from '../support/api.js';
import { startHyperliquid } from '../support/exchanges.js';
import { faultProxy } from '../support/fault-proxy.js';
import { testLedger } from '../support/ledger.js';
import { nextMonth, senderBench } from '../support/senders.js';

const USER = `0x${'ab'.repeat(20)}`;
const buy = {
  key: 'hedge-1',
  order: { asset: 0, side: 'buy', price: '30000.50', size: '0.5', timeInForce: 'Ioc' },
};
const isAction = (type: string) => (request) => request.body.includes(`"type":"${type}"`);

async function setUp(defaults = {}) {
  const privateKey = generatePrivateKey();
  const wallet = privateKeyToAccount(privateKey);
  const exchange = await startHyperliquid(wallet.address, USER);
  const proxy = await faultProxy(exchange.url);
  const venue = (own = {}) =>
    hyperliquid({ url: proxy.url, wallet, user: USER, testnet: true, ...defaults, ...own });
  const bench = await senderBench(createExchangeSender, { venue: venue(), pollEvery: 5 });
  const open = (own = {}, options = {}) => bench.open({ venue: venue(own), ...options });
  const sent = (type: string) => exchange.posts.filter((post) => post.action.type === type);
  return { ...bench, exchange, proxy, venue, open, sent, privateKey, sender: await open() };
}

test('the stand-in fills a reused cloid twice, when two ledgers do not know of each other', async () => {
  const { exchange, sender, open } = await setUp();
  const { cloid } = await sender.send(buy);
  await (await open({}, { ledger: (await testLedger()).ledger })).send(buy);
  expect(exchange.orders).toMatchObject([{ cloid }, { cloid }]);
});

test('orders from two processes, with viem and with ethers, each get a nonce of their own', async () => {
  const { exchange, sender, open, privateKey } = await setUp();
  // Every order is signed in the same millisecond.
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now());
  onTestFinished(() => clock.mockRestore());
  const senders = [sender, await open({ wallet: new Wallet(privateKey) })];
  const stop = {
    ...buy.order,
    timeInForce: undefined,
    trigger: { price: '29000', isMarket: true, kind: 'sl' },
  };
  const results = await Promise.all(
    Array.from({ length: 30 }, (_, n) =>
      senders[n % 2].send({ key: `order-${n}`, order: n < 2 ? stop : buy.order }),
    ),
  );
  expect(results.slice(1, 3)).toMatchObject([
    { status: 'open' },
    { status: 'filled', averagePrice: '30000.5' },
  ]);
  expect([exchange.orders.length, exchange.posts.length]).toEqual([30, 30]);
});

test('a lost request is sent again as the same signed action', async () => {
  const { exchange, proxy, sender } = await setUp();
  proxy.next('drop-request');
  expect(await sender.send(buy)).toMatchObject({ status: 'filled' });
  const bodies = proxy.exchanges
    .map(({ request }) => request)
    .filter(isAction('order'))
    .map(({ body }) => String(body));
  expect([bodies.length, new Set(bodies).size, exchange.orders.length]).toEqual([2, 1, 1]);
});

test('a lost answer with unknownOid for a live order: neither the resend nor the failed noop settles it', async () => {
  const { exchange, proxy, sender, sent, record } = await setUp({ expiresAfter: 300 });
  Object.assign(exchange, { hidden: true, ignoresExpiry: true });
  proxy.next('drop-response');
  const result = sender.send(buy);
  await expect.poll(() => sent('noop').length).toBeGreaterThan(0);
  await expect.poll(() => record(buy.key)).toMatchObject({ state: 'unknown' });
  exchange.hidden = false;
  expect(await result).toMatchObject({ status: 'filled', oid: 1 });
  expect(exchange.orders).toHaveLength(1);
});

test('a refusal of a resent copy says nothing of the first', async () => {
  const { exchange, proxy, sender } = await setUp();
  exchange.hidden = true;
  let copies = 0;
  proxy.script = (request) =>
    isAction('order')(request) ? (copies++ ? { type: 'refuse' } : 'drop-response') : 'none';
  const result = sender.send(buy);
  await expect.poll(() => copies).toBeGreaterThan(2);
  exchange.hidden = false;
  expect(await result).toMatchObject({ status: 'filled' });
});

test('a duplicate nonce on the first send may be a copy of that very request', async () => {
  const { exchange, venue, open } = await setUp();
  const real = venue();
  const sender = await open(
    {},
    { venue: { ...real, send: async (signed) => (await real.send(signed), real.send(signed)) } },
  );
  expect(await sender.send(buy)).toMatchObject({ status: 'filled' });
  expect(exchange.orders).toHaveLength(1);
});

test('once it has expired, a noop on its nonce proves that it never ran, and shuts out a late copy', async () => {
  const { exchange, proxy, sender, sent, record } = await setUp({ expiresAfter: 50 });
  exchange.ignoresExpiry = true;
  proxy.script = (request) => (isAction('order')(request) ? 'drop-request' : 'none');
  await expect(sender.send(buy)).rejects.toMatchObject({ code: 'NOT_APPLIED' });
  proxy.script = undefined;
  await fetch(`${exchange.url}/exchange`, { method: 'POST', body: proxy.exchanges[0].request.body });
  expect(sent('order')[0].nonce).toBe(sent('noop')[0].nonce);
  expect([exchange.orders, await record(buy.key)]).toEqual([[], undefined]);
  expect(await sender.send(buy)).toMatchObject({ status: 'filled' });
});

test('with its nonce pruned and no lookup, an expired action is neither sent again nor revoked', async () => {
  const { exchange, proxy, open, record } = await setUp({ expiresAfter: 1 });
  Object.assign(exchange, { hidden: true, ignoresExpiry: true });
  proxy.script = (request) =>
    request.url === '/info' ? 'drop-request' : isAction('order')(request) ? 'drop-response' : 'none';
  const sender = await open();
  await expect(sender.send({ ...buy, timeout: 20 })).rejects.toMatchObject({ outcome: 'unknown' });
  await expect.poll(() => exchange.orders).toHaveLength(1);
  exchange.nonces.clear();
  await expect.poll(() => proxy.exchanges.length).toBeGreaterThan(10);
  expect([exchange.orders.length, (await record(buy.key)).state]).toEqual([1, 'unknown']);
});

const burst = (sender, count: number) =>
  Promise.all(Array.from({ length: count }, (_, n) => sender.send({ ...buy, key: `busy-${n}` })));

test('on a busy wallet, a lost order is revoked before 100 later nonces have pushed its own out', async () => {
  const { exchange, venue, open, record } = await setUp({ expiresAfter: '1m' });
  // Its copies are lost, and are slow to fail: two thirds of the venue's 100 nonces are used meanwhile.
  const real = venue();
  const send = async (signed) => {
    if (signed.order.size !== '7') return real.send(signed);
    await expect.poll(() => exchange.orders.length).toBeGreaterThanOrEqual(66);
    return { outcome: 'unknown' };
  };
  const sender = await open({}, { venue: { ...real, send }, pollEvery: '1m' });
  const lost = sender
    .send({ ...buy, order: { ...buy.order, size: '7' }, timeout: '40s' })
    .catch((error) => error);
  await burst(sender, 130);
  expect(exchange.posts.findIndex(({ action }) => action.type === 'noop')).toBe(66);
  expect([(await lost).code, await record(buy.key), exchange.orders.length]).toEqual([
    'NOT_APPLIED',
    undefined,
    130,
  ]);
});

test('a lost order is revoked at once, since another process may be using up the nonces', async () => {
  const { exchange, proxy, open, sent } = await setUp({ expiresAfter: '1h' });
  proxy.script = (request) => (isAction('order')(request) ? 'drop-request' : 'none');
  const sender = await open({}, { pollEvery: '1h' });
  await expect(sender.send({ ...buy, timeout: '20s' })).rejects.toMatchObject({ code: 'NOT_APPLIED' });
  await fetch(`${exchange.url}/exchange`, { method: 'POST', body: proxy.exchanges[0].request.body });
  expect([exchange.orders, sent('noop').length]).toEqual([[], 1]);
});

test('past notAfter an order is not signed, and one that was lost is revoked and not sent again', async () => {
  const { exchange, venue, open } = await setUp({ expiresAfter: '1h' });
  const real = venue();
  let copies = 0;
  const send = async () => (copies++, nextMonth(), { outcome: 'unknown' });
  const sender = await open({}, { venue: { ...real, send, mayResend: () => true } });
  const request = { ...buy, notAfter: new Date(Date.now() + 60_000) };
  await expect(sender.send(request)).rejects.toThrow('proved that it never ran');
  await expect(sender.send(request)).rejects.toThrow('notAfter has passed');
  expect([copies, exchange.orders]).toEqual([1, []]);
});

test('rejections come inside HTTP 200: a refused action frees the key, and a rejected order is recorded', async () => {
  const { exchange, proxy, sender, open } = await setUp();
  const stranger = await open({ wallet: privateKeyToAccount(generatePrivateKey()) });
  await expect(stranger.send(buy)).rejects.toMatchObject({
    code: 'NOT_APPLIED',
    message: expect.stringContaining('does not exist'),
  });
  const tooMuch = { ...buy, order: { ...buy.order, size: '500' } };
  for (let call = 0; call < 2; call++) {
    expect(await sender.send(tooMuch)).toMatchObject({ status: 'rejected', reason: 'Insufficient margin.' });
  }
  proxy.next('drop-response');
  expect(await sender.send({ ...tooMuch, key: 'hedge-2' })).toMatchObject({ status: 'rejected' });
  expect(exchange.orders).toHaveLength(2);
});

test('bad orders are refused by name', async () => {
  const { exchange, sender } = await setUp();
  for (const change of [
    { asset: 'BTC' },
    { side: 'long' },
    { size: '-1' },
    { timeInForce: 'FOK' },
    { cloid: '0x1' },
  ]) {
    await expect(sender.send({ ...buy, order: { ...buy.order, ...change } })).rejects.toThrow(
      Object.keys(change)[0],
    );
  }
  expect(exchange.posts).toEqual([]);
});

test("a key in a provider's URL is kept out of errors and events", async () => {
  const { open, events } = await setUp();
  const origin = await serve(
    (request, response) => void response.writeHead(404).end(`No route ${request.url}`),
  );
  const error = await (await open({ url: `${origin}/the-provider-key` })).send(buy).catch((thrown) => thrown);
  expect(error.message).toContain('No route /***/exchange');
  expect(JSON.stringify(events)).not.toContain('the-provider-key');
});
