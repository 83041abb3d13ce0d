// Records that the released senders really wrote, taken up by today's.

import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { createEvmSender } from '../../src/senders/evm/index.js';
import { hyperliquid } from '../../src/senders/exchanges/hyperliquid.js';
import { binanceSpot, createExchangeSender } from '../../src/senders/exchanges/index.js';
import { FINALITY, newAddress, startChain } from '../support/evm.js';
import { startBinance, startHyperliquid } from '../support/exchanges.js';
import { faultProxy } from '../support/fault-proxy.js';
import { all, testLedger } from '../support/ledger.js';
import { importReleased } from '../support/released.js';
import { loseRequest } from '../support/rpc-server.js';
import { SOL, solanaBench } from '../support/solana.js';
import { describeOnStores } from '../support/stores.js';

const submitted = { confirmations: 'submitted' };

function closing(opened) {
  onTestFinished(() => opened.close());
  return opened;
}

async function releasedLedger(store, options = {}) {
  return closing(await (await importReleased()).openLedger({ store, ...options }));
}

describeOnStores((database) => {
  /** The released ledger on empty storage, and a way to open today's on the same. */
  async function setUp(options = {}) {
    const storage = await database.fresh();
    const { dialect } = database;
    const createStore = (await importReleased(`stores/${dialect}/index.js`))[`${dialect}Store`];
    const old = await releasedLedger(createStore(storage.pool, storage.options), options);
    const chain = await startChain();
    const node = await chain.front();
    const shared = { account: chain.account, urls: [node.url], pollEvery: 20 };
    const released = closing(
      (await importReleased('chains/evm/index.js')).createEvmSender({ ledger: old, ...shared }),
    );
    const upgrade = async () => {
      const ledger = closing(await openLedger({ store: storage.store(), ...options }));
      return { ledger, sender: closing(createEvmSender({ ledger, ...shared })) };
    };
    const finish = (sender) =>
      expect.poll(async () => (await chain.mine(FINALITY), sender.reconcile())).toEqual({ unfinished: 0 });
    return { chain, node, old, released, upgrade, finish };
  }

  test('done, pending and unsent transfers each pay once after an upgrade, with no caller', async () => {
    const { chain, node, old, released, upgrade, finish } = await setUp();
    const pays = ['done', 'pending', 'unsent', 'new'].map((key) => ({
      key,
      scope: 'shop',
      to: newAddress(),
      value: 7n,
    }));
    const [done, pending, unsent, fresh] = pays;
    await released.send({ ...done, ...submitted });
    await finish(released);
    const first = await released.send(done);
    await released.send({ ...pending, ...submitted });
    node.rules.eth_sendRawTransaction = loseRequest;
    void released.send(unsent).catch(() => {});
    // The earlier two may have been sent more than once.
    const sends = () => node.calls.filter(({ method }) => method === 'eth_sendRawTransaction');
    await expect.poll(() => new Set(sends().map(({ params }) => params[0])).size).toBe(3);
    await released.close();
    const { saved } = await old.get({ kind: 'evm', scope: 'shop', key: 'unsent' });
    await old.close();

    node.rules = {};
    const { ledger, sender } = await upgrade();
    expect(await sender.send({ ...fresh, ...submitted })).toMatchObject({ nonce: 3 });
    await expect.poll(chain.pool).toHaveLength(3);
    await finish(sender);
    expect([await sender.send(done), (await sender.send(unsent)).hash]).toEqual([
      first,
      saved.signed[0].hash,
    ]);
    await expect(sender.send({ ...done, value: 8n })).rejects.toMatchObject({ code: 'KEY_REUSED' });
    expect((await ledger.get({ kind: 'evm', scope: 'shop', key: 'unsent' })).saved).toEqual(saved);
    expect(await Promise.all(pays.map(({ to }) => chain.balance(to)))).toEqual([7n, 7n, 7n, 7n]);
  });

  test("a released sender and today's race for the same keys, as in a rolling deploy", async () => {
    const { chain, released, upgrade, finish } = await setUp({ lease: '5s' });
    const { ledger, sender } = await upgrade();
    const pays = Array.from({ length: 20 }, (_, n) => ({ key: `payout-${n}`, to: newAddress(), value: 1n }));
    await Promise.all(
      pays.flatMap((pay, n) =>
        (n % 2 ? [released, sender] : [sender, released]).map((one) => one.send({ ...pay, ...submitted })),
      ),
    );
    await finish(sender);
    await finish(released);
    expect(await Promise.all(pays.map(({ to }) => chain.balance(to)))).toEqual(Array(20).fill(1n));
    expect(await all(ledger.list({ kind: 'evm', state: 'done' }))).toHaveLength(20);
  });
});

test('a Solana transfer that was stored and never sent lands once', async () => {
  const { cluster, node, signer, sender, open, store, pay, to, record } = await solanaBench();
  await sender.close();
  const { createSolanaSender } = await importReleased('chains/solana/index.js');
  const released = createSolanaSender({ ledger: await releasedLedger(store), signer, urls: [node.url] });
  node.rules.sendTransaction = loseRequest;
  void released.send(pay).catch(() => {});
  await expect.poll(() => node.count('sendTransaction')).toBeGreaterThan(0);
  await released.close();
  const [{ hash }] = (await record(pay.key)).saved.signed;

  node.rules = {};
  const upgraded = await open();
  // Blocks that came sooner could outlast its blockhash.
  await expect.poll(() => cluster.inbox.length).toBeGreaterThan(0);
  await expect
    .poll(async () => (cluster.produce(1), (await record(pay.key)).state), { interval: 5 })
    .toBe('done');
  expect([(await upgraded.send(pay)).signature, cluster.svm.getBalance(to)]).toEqual([hash, SOL]);
});

test.each(['binance', 'hyperliquid'])(
  'a %s order that was left in doubt is found, and not placed again',
  async (name) => {
    const wallet = privateKeyToAccount(generatePrivateKey());
    const user = `0x${'ab'.repeat(20)}`;
    const [exchange, options, order, venue, releasedVenue] =
      name === 'binance'
        ? [
            await startBinance('dummy-key', 'dummy-secret'),
            { apiKey: 'dummy-key', secret: 'dummy-secret', recvWindow: '60s', account: 'desk' },
            { symbol: 'BTCUSDT', side: 'BUY', type: 'MARKET', quantity: '0.50' },
            binanceSpot,
            (await importReleased('exchange/index.js')).binanceSpot,
          ]
        : [
            await startHyperliquid(wallet.address, user),
            { wallet, user, testnet: true },
            {
              asset: 0,
              side: 'buy',
              price: '30000.50',
              size: '0.5',
              trigger: { price: 1, isMarket: true, kind: 'sl' },
            },
            hyperliquid,
            (await importReleased('exchange/hyperliquid.js')).hyperliquid,
          ];
    const proxy = await faultProxy(exchange.url);
    const { ledger, store } = await testLedger();
    const released = (await importReleased('exchange/index.js')).createExchangeSender({
      ledger: await releasedLedger(store),
      venue: releasedVenue({ url: proxy.url, ...options }),
      pollEvery: 5,
    });
    exchange.hidden = true;
    proxy.next('drop-response');
    void released.send({ key: 'hedge-1', order }).catch(() => {});
    await expect.poll(() => ledger.get({ kind: name, key: 'hedge-1' })).toMatchObject({ state: 'unknown' });
    await released.close();

    exchange.hidden = false;
    const sender = closing(
      createExchangeSender({ ledger, venue: venue({ url: proxy.url, ...options }), pollEvery: 5 }),
    );
    await sender.drain();
    expect(await sender.send({ key: 'hedge-1', order })).toHaveProperty('status');
    expect(exchange.orders).toHaveLength(1);
  },
);
