import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { expect, test } from 'vitest';
import { freePort } from '../support/api.js';
import { ETHER, evmBench, FINALITY, newAddress, ON_HARDHAT, startChain } from '../support/evm.js';
import { loseRequest, rpcError } from '../support/rpc-server.js';
import { passes, track } from '../support/senders.js';

const submitted = { confirmations: 'submitted' };
const finalized = { confirmations: 'finalized' };
const refuse = (message: string) => () => Promise.reject(rpcError(-32000, message));

/** A node that keeps the state of its newest block only. */
const prunedState =
  (chain) =>
  async ([, tag], real) => {
    const old = tag.startsWith('0x') && Number(tag) < Number(await chain.call('eth_blockNumber'));
    return old ? refuse('missing trie node')() : real();
  };

/** Our transfer is signed on nonce 0 and held back from the node, until `node.rules` is changed. */
async function withUnsent(options = {}) {
  const bench = await evmBench(options);
  bench.node.rules.eth_sendRawTransaction = loseRequest;
  const result = track(bench.sender.send(bench.pay));
  await expect.poll(() => bench.node.count('eth_sendRawTransaction')).toBeGreaterThan(0);
  return { ...bench, result };
}

test('a reorg takes a receipt away, and the same bytes are mined again', async () => {
  const { chain, sender, pay, to, heard, signed } = await evmBench();
  await chain.mine(2);
  await sender.send({ ...pay, ...submitted });
  await chain.mine();
  const before = await sender.send(pay);
  const deep = track(sender.send({ ...pay, confirmations: 3 }));
  await chain.call('anvil_reorg', 2, []);
  expect(await chain.balance(to)).toBe(0n);
  await expect.poll(() => heard('unseen')).toHaveLength(1);
  await expect.poll(chain.pool).toHaveLength(1);
  await chain.mine(2);
  await passes(sender);
  expect(deep.value).toBeUndefined();
  await chain.mine();
  expect(await deep.promise).toMatchObject({ hash: before.hash, blockNumber: before.blockNumber + 1 });
  expect([await chain.balance(to), (await signed(pay.key)).length]).toEqual([ETHER, 1]);
});

test('a reorg that nobody saw is found after a restart, before the record ends', async () => {
  const { chain, sender, open, pay, to, record } = await evmBench();
  await chain.mine();
  await sender.send({ ...pay, ...submitted });
  await chain.mine();
  await sender.send(pay);
  await sender.close();
  await chain.call('anvil_reorg', 1, []);
  await chain.mine(FINALITY + 1);
  await open();
  await expect.poll(chain.pool).toHaveLength(1);
  await chain.mine(FINALITY + 1);
  await expect.poll(() => record(pay.key)).toMatchObject({ state: 'done' });
  expect(await chain.balance(to)).toBe(ETHER);
});

test('a stranger on the nonce: it is signed anew only once that block is final', async () => {
  const { chain, node, sender, pay, to, signed, result, record } = await withUnsent();
  await chain.mine(20);
  await chain.call('anvil_dropAllTransactions');
  const hash = await chain.stranger({ nonce: 0 });
  await chain.mine(FINALITY);
  node.rules = {};
  await expect
    .poll(() => record(pay.key))
    .toMatchObject({ state: 'unknown', error: expect.stringContaining(hash) });
  await passes(sender);
  expect((await signed(pay.key)).map(({ nonce }) => nonce)).toEqual([0]);

  await chain.mine();
  await expect.poll(chain.pool).toHaveLength(1);
  await chain.mine();
  expect(await result.promise).toMatchObject({ status: 'success', nonce: 1 });
  expect(await signed(pay.key)).toMatchObject([{ nonce: 0, dead: true }, { nonce: 1 }]);
  expect(await chain.balance(to)).toBe(ETHER);
});

test('one that cannot be signed anew is kept in view until a caller hears of it', async () => {
  const { chain, node, sender, open, pay, record } = await withUnsent();
  await sender.close();
  await chain.stranger({ nonce: 0, value: 999n * ETHER });
  await chain.mine(FINALITY + 1);
  node.rules = {};
  const restarted = await open();
  await expect
    .poll(() => record(pay.key))
    .toMatchObject({ error: expect.stringContaining('insufficient funds') });
  await expect(restarted.send(pay)).rejects.toMatchObject({ code: 'NOT_APPLIED' });
  expect(await record(pay.key)).toBeUndefined();
});

test("a stranger's block is reorged away, and our first bytes land: once", async () => {
  const { chain, node, sender, to, result, heard } = await withUnsent();
  await chain.mine();
  await chain.stranger({ nonce: 0 });
  await chain.mine();
  await expect.poll(() => heard('doubt')).toHaveLength(1);
  await passes(sender);
  await chain.call('anvil_reorg', 1, []);
  node.rules = {};
  await expect.poll(chain.pool).toHaveLength(1);
  await chain.mine(FINALITY + 2);
  expect(await result.promise).toMatchObject({ nonce: 0 });
  await sender.drain();
  expect([await chain.balance(to), await chain.count()]).toEqual([ETHER, 1]);
});

test('an EIP-7702 authorization uses the nonce with no transaction from the account', async () => {
  const { chain, node, to, result, heard } = await withUnsent();
  const sponsor = privateKeyToAccount(generatePrivateKey());
  await chain.fund(sponsor.address, ETHER);
  const authorization = await chain.account.signAuthorization({
    address: newAddress(),
    chainId: 31337,
    nonce: 0,
  });
  await chain.stranger({ nonce: 0, authorizationList: [authorization] }, sponsor);
  await chain.mine(FINALITY + 1);
  expect(await chain.count()).toBe(1);
  node.rules = {};
  await expect.poll(chain.pool).toHaveLength(1);
  await chain.mine();
  expect(await result.promise).toMatchObject({ status: 'success', nonce: 1 });
  expect([await chain.balance(to), heard('dead')[0].reason]).toEqual([
    ETHER,
    expect.stringContaining('authorization'),
  ]);
});

test("a wallet's speed-up of our transfer is left to a person, and not paid again", async () => {
  const { chain, node, sender, pay, to, record } = await withUnsent();
  await chain.stranger({ nonce: 0, to, value: ETHER });
  await chain.mine(FINALITY + 1);
  node.rules = {};
  await passes(sender);
  await chain.mine();
  await passes(sender);
  expect(await record(pay.key)).toMatchObject({
    state: 'unknown',
    error: expect.stringContaining('same payee'),
  });
  expect([await chain.balance(to), await chain.pool()]).toEqual([ETHER, []]);
});

test.each([
  ['has forgotten the hash', () => null],
  ['is still indexing', refuse('transaction indexing is in progress')],
])('the nonce is used and the node %s: the block shows that it was ours', async (_, noReceipt) => {
  const { chain, node, sender, pay, to, record } = await evmBench();
  node.rules = { eth_getTransactionReceipt: noReceipt, eth_getBlockReceipts: noReceipt };
  await sender.send({ ...pay, ...submitted });
  await chain.mine(FINALITY + 3);
  await passes(sender);
  expect(await record(pay.key)).toMatchObject({
    state: 'unknown',
    error: expect.stringContaining('is in block 1'),
  });
  expect(await chain.pool()).toEqual([]);
  // Hardhat has no eth_getBlockReceipts.
  node.rules = ON_HARDHAT ? {} : { eth_getTransactionReceipt: noReceipt };
  expect(await sender.send({ ...pay, ...finalized })).toMatchObject({ status: 'success', blockNumber: 1 });
  expect(await chain.balance(to)).toBe(ETHER);
});

test("the hash in the block is another process's replacement, and no stranger's", async () => {
  const { chain, sender, open, pay, signed } = await evmBench({ pollEvery: '1m' });
  await sender.send({ ...pay, ...submitted });
  const other = await open();
  await other.cancel({ key: pay.key, ...submitted });
  await other.close();
  await chain.mine(FINALITY + 1);
  await passes(sender, 1);
  await chain.mine();
  await passes(sender, 1);
  expect(await sender.send(pay)).toMatchObject({ status: 'cancelled' });
  expect([await signed(pay.key), await chain.pool()]).toMatchObject([[{ nonce: 0 }, { cancel: true }], []]);
});

test.skipIf(ON_HARDHAT)(
  'an anvil that has pruned the block proves nothing, so the transfer stays unknown',
  async () => {
    const flags = ['--transaction-block-keeper', '2'];
    const { chain, sender, open, pay, to, record } = await evmBench({}, { flags });
    await sender.send({ ...pay, ...submitted });
    await sender.close();
    for (let block = 0; block < 12; block++) await chain.mine();
    const restarted = await open();
    await passes(restarted);
    await chain.mine();
    await passes(restarted);
    expect(await record(pay.key)).toMatchObject({ state: 'unknown', saved: { signed: [{ nonce: 0 }] } });
    expect([await chain.balance(to), await chain.pool()]).toEqual([ETHER, []]);
  },
);

test('a node with no old state is scanned for the stranger, and one with no old blocks leaves it to another', async () => {
  const { chain, node, sender, open, pay, to, record } = await withUnsent();
  await sender.close();
  await chain.mine(3);
  await chain.stranger({ nonce: 0 });
  await chain.mine(FINALITY + 3);
  node.rules = {
    eth_getTransactionCount: prunedState(chain),
    eth_getBlockByNumber: ([, whole], real) => (whole ? refuse('pruned history unavailable')() : real()),
  };
  await passes(await open());
  expect(await record(pay.key)).toMatchObject({ state: 'unknown', saved: { signed: [{ nonce: 0 }] } });

  const withBlocks = await chain.front({ eth_getTransactionCount: prunedState(chain) });
  await open({ urls: [node.url, withBlocks.url] });
  await expect.poll(chain.pool).toHaveLength(1);
  await chain.mine();
  expect(await chain.balance(to)).toBe(ETHER);
});

test('an endpoint that lags neither undoes a receipt nor brings a nonce back', async () => {
  const { chain, node, sender, open, pay, to, heard } = await evmBench();
  await sender.close();
  const stale = (tag) => (['latest', 'pending', 'finalized'].includes(tag) ? '0x0' : tag);
  const lagging = await chain.front({
    eth_getBlockByNumber: ([tag, whole], real) => (Number(stale(tag)) > 0 ? null : real([stale(tag), whole])),
    eth_getTransactionCount: ([address], real) => real([address, '0x0']),
    eth_getTransactionReceipt: () => null,
  });
  await chain.mine();
  const mixed = await open({ urls: [lagging.url, node.url] });
  const next = { key: 'payout-2', to, value: ETHER };
  for (const [nonce, request] of [pay, next].entries()) {
    await mixed.send({ ...request, ...submitted });
    await chain.mine();
    expect(await mixed.send(request)).toMatchObject({ status: 'success', nonce });
    await passes(mixed, 4);
  }
  await chain.mine(FINALITY);
  await mixed.drain();
  expect([await chain.balance(to), await chain.count(), heard('unseen')]).toEqual([2n * ETHER, 2, []]);
});

test('an endpoint on another chain is refused, or with chainId passed over, and so is one that is down', async () => {
  const { chain, node, open, pay, to } = await evmBench(submitted);
  const other = await startChain(['--chain-id', '5']);
  const wrong = await other.front();
  const urls = [`http://127.0.0.1:${await freePort()}`, wrong.url, node.url];
  await expect((await open({ urls })).send(pay)).rejects.toThrow(/disagree.*eip155:5/);
  await expect((await open({ urls: [wrong.url], chainId: 31337 })).send(pay)).rejects.toThrow(
    'is on eip155:5',
  );
  await (await open({ urls, chainId: 31337 })).send(pay);
  await chain.mine();
  expect([await chain.balance(to), wrong.count('eth_sendRawTransaction')]).toEqual([ETHER, 0]);
});

test('an endpoint that moves to another chain, where the nonce is used, is not believed', async () => {
  const { chain, node, sender, pay, signed, heard } = await evmBench(submitted);
  await sender.send(pay);
  const other = await startChain(['--chain-id', '5']);
  await other.fund(chain.account.address, 10n * ETHER);
  await other.stranger({ nonce: 0, chainId: 5 }, chain.account);
  await other.mine(FINALITY + 1);
  node.handle = (await other.front()).handle;
  await expect.poll(() => heard('error').length + heard('dead').length).toBeGreaterThan(2);
  expect([heard('dead'), await signed(pay.key)]).toMatchObject([[], [{ nonce: 0 }]]);
});
