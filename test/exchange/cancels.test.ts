import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { describe, expect, test } from 'vitest';
import { hyperliquid } from '../../src/senders/exchanges/hyperliquid.js';
import { binanceSpot, createExchangeSender } from '../../src/senders/exchanges/index.js';
import { startBinance, startHyperliquid } from '../support/exchanges.js';
import { faultProxy } from '../support/fault-proxy.js';
import { senderBench } from '../support/senders.js';

const wallet = privateKeyToAccount(generatePrivateKey());
const VENUES = {
  Binance: {
    start: () => startBinance('dummy-key', 'dummy-secret'),
    venue: (url, lifeMs) =>
      binanceSpot({ url, apiKey: 'dummy-key', secret: 'dummy-secret', recvWindow: lifeMs }),
    limit: (price, quantity = '1') => ({
      symbol: 'BTCUSDT',
      side: 'BUY',
      type: 'LIMIT',
      timeInForce: 'GTC',
      price,
      quantity,
    }),
    isCancel: ({ method }) => method === 'DELETE',
    statuses: ['NEW', 'CANCELED', 'FILLED'],
  },
  Hyperliquid: {
    start: () => startHyperliquid(wallet.address),
    venue: (url, lifeMs) => hyperliquid({ url, wallet, testnet: true, expiresAfter: lifeMs }),
    limit: (price, size = '1') => ({ asset: 0, side: 'buy', price, size }),
    isCancel: ({ body }) => body.includes('cancelByCloid'),
    statuses: ['open', 'canceled', 'filled'],
  },
};

async function setUp({ start, venue, limit }) {
  const exchange = await start();
  const proxy = await faultProxy(exchange.url);
  const bench = await senderBench(createExchangeSender, { venue: venue(proxy.url, 60_000), pollEvery: 5 });
  const sender = await bench.open();
  await sender.send({ key: 'quote-1', order: limit('100') });
  return { ...bench, exchange, proxy, sender, book: () => exchange.orders.map(({ status }) => status) };
}

describe.each(Object.entries(VENUES))('on %s', (_, rules) => {
  const { limit, isCancel } = rules;
  const [OPEN, CANCELLED, FILLED] = rules.statuses;
  const cancel = { key: 'cancel-1', orderKey: 'quote-1' };
  const replace = { key: 'quote-2', orderKey: 'quote-1', order: limit('101') };

  test.each(['drop-request', 'drop-response'])(
    'a cancel from two processes goes through a %s, and is replayed',
    async (fault) => {
      const { exchange, proxy, sender, open, book } = await setUp(rules);
      await sender.send({ key: 'other', order: limit('99') });
      const other = await open();
      proxy.next(fault);
      const results = await Promise.all([sender.cancel(cancel), other.cancel(cancel)]);
      expect(results).toMatchObject([{ status: CANCELLED }, { status: CANCELLED }]);
      expect(await sender.cancel(cancel)).toEqual(results[0]);
      await expect(sender.cancel({ ...cancel, orderKey: 'other' })).rejects.toMatchObject({
        code: 'KEY_REUSED',
      });
      expect([book(), exchange.cancels.length]).toEqual([[CANCELLED, OPEN], 1]);
    },
  );

  test('a cancel whose bytes expire on the way is signed again, by a later process', async () => {
    const { proxy, sender, open, book, signed } = await setUp(rules);
    await sender.close();
    const openShortLived = () => open({ venue: rules.venue(proxy.url, 1000), requestTimeout: '1s' });
    const first = await openShortLived();
    proxy.script = (request) => (isCancel(request) ? 'drop-request' : 'none');
    await expect(first.cancel({ ...cancel, timeout: 200 })).rejects.toMatchObject({ outcome: 'unknown' });
    await expect.poll(async () => (await signed(cancel.key)).length).toBeGreaterThan(1);
    await first.close();
    proxy.script = undefined;
    await (await openShortLived()).drain();
    expect(book()).toEqual([CANCELLED]);
  });

  test('a fill that comes first is reported, and nothing takes its place', async () => {
    const { exchange, sender, book } = await setUp(rules);
    exchange.orders[0].status = FILLED;
    expect(await sender.cancel(cancel)).toMatchObject({ status: FILLED });
    expect(await sender.replace(replace)).toEqual({
      previous: expect.objectContaining({ status: FILLED }),
      reason: expect.any(String),
    });
    expect(book()).toEqual([FILLED]);
  });

  test('a replacement is placed once through lost answers, and only one key can replace an order', async () => {
    const { proxy, sender, open, book } = await setUp(rules);
    proxy.script = ({ method, url }) => (method === 'GET' || url === '/info' ? 'none' : 'drop-response');
    const other = await open();
    const results = await Promise.all([sender.replace(replace), other.replace(replace)]);
    expect(results).toMatchObject(
      Array(2).fill({ previous: { status: CANCELLED }, order: { status: OPEN } }),
    );
    await expect(other.replace({ ...replace, key: 'quote-3' })).rejects.toThrow('replaced under another key');
    await expect(other.replace({ ...replace, order: limit('102') })).rejects.toMatchObject({
      code: 'KEY_REUSED',
    });
    expect(book()).toEqual([CANCELLED, OPEN]);
    await sender.replace({ key: 'quote-3', orderKey: 'quote-2', order: limit('102') });
    expect(book()).toEqual([CANCELLED, CANCELLED, OPEN]);
  });

  test('while the cancel is in doubt, no replacement is placed', async () => {
    const { proxy, sender, book } = await setUp(rules);
    proxy.script = (request) => (isCancel(request) ? 'drop-request' : 'none');
    await expect(sender.replace({ ...replace, timeout: 200 })).rejects.toMatchObject({ outcome: 'unknown' });
    expect(book()).toEqual([OPEN]);
  });

  test('a key that is in use, a bad order or an unknown orderKey cancels nothing', async () => {
    const { sender, book } = await setUp(rules);
    await sender.send({ key: replace.key, order: replace.order });
    await expect(sender.replace(replace)).rejects.toMatchObject({ code: 'KEY_REUSED' });
    await expect(sender.replace({ ...replace, key: 'new', order: limit('1,5') })).rejects.toThrow('price');
    await expect(sender.replace({ ...replace, key: 'new', notAfter: new Date(0) })).rejects.toThrow(
      'notAfter',
    );
    await expect(sender.cancel({ ...cancel, orderKey: 'never' })).rejects.toMatchObject({
      code: 'NOT_FOUND',
    });
    await expect(sender.cancel({ ...cancel, key: 'quote-1' })).rejects.toThrow('another');
    expect(book()).toEqual([OPEN, OPEN]);
  });
});

test('a replacement that is refused says that the old order is gone, and can be corrected under its key', async () => {
  const { sender, book } = await setUp(VENUES.Binance);
  const replace = (quantity) =>
    sender.replace({ key: 'quote-2', orderKey: 'quote-1', order: VENUES.Binance.limit('101', quantity) });
  expect(await replace('500')).toMatchObject({
    previous: { status: 'CANCELED' },
    reason: expect.stringContaining('insufficient'),
  });
  expect(await replace('5')).toMatchObject({ order: { status: 'NEW' } });
  expect(book()).toEqual(['CANCELED', 'NEW']);
});

test('a cancel whose claim lands though its caller was refused is never sent', async () => {
  const { open, ledger, link, store, proxy, record, book, clock } = await setUp(VENUES.Binance);
  const refused = await open({ ledger, venue: VENUES.Binance.venue(proxy.url, 60_000) });
  link.write = async (writes) => {
    link.write = () => Promise.reject(new Error('the store is out of reach'));
    await store.write(writes);
    throw new Error('the reply was lost');
  };
  await expect(refused.cancel({ key: 'cancel-1', orderKey: 'quote-1' })).rejects.toMatchObject({
    code: 'STORE_UNAVAILABLE',
  });
  clock.aheadMs = 3_600_000;
  await (await open({ requestTimeout: '1s' })).drain();
  expect([await record('cancel-1'), book()]).toEqual([undefined, ['NEW']]);
});
