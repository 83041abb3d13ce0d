import { expect, test } from 'vitest';
import { toHex } from '../../src/senders/evm/hex.js';
import { ETHER, evmBench, FINALITY, GWEI, newAddress, ON_HARDHAT } from '../support/evm.js';
import { gate } from '../support/gate.js';
import { loseRequest, rpcError } from '../support/rpc-server.js';
import { passes } from '../support/senders.js';

const submitted = { confirmations: 'submitted' };
const payouts = (count: number, from = 0) =>
  Array.from({ length: count }, (_, n) => ({ key: `payout-${from + n}`, to: newAddress(), value: 1n }));

/** Mines blocks whose base fee is this, and lets the sender see each. */
async function mineAt(chain, sender, baseFee: bigint, blocks: number) {
  for (let block = 0; block < blocks; block++) {
    await chain.call('anvil_setNextBlockBaseFeePerGas', toHex(baseFee));
    await chain.mine();
    await passes(sender, 2);
  }
}

test('50 sends from two processes, of which the 11th fails its estimate, land 49 with no gap', async () => {
  const { chain, sender, open } = await evmBench(submitted);
  const senders = [sender, await open()];
  const pays = payouts(50);
  await chain.call('anvil_setCode', pays[10].to, '0x60006000fd');
  const results = await Promise.allSettled(pays.map((pay, n) => senders[n % 2].send(pay)));
  expect(results.flatMap((result, n) => (result.status === 'rejected' ? n : []))).toEqual([10]);
  await chain.mine();
  expect(await Promise.all(pays.map((pay) => chain.balance(pay.to)))).toEqual(
    pays.map((_, n) => (n === 10 ? 0n : 1n)),
  );
  expect(await chain.count()).toBe(49);
});

/** A sender whose signer stalls on nonce 0, as a process does that is about to die. */
async function stallOnFirstNonce({ chain, open }) {
  const [entered, fail] = [gate(), gate()];
  const signTransaction = async () => {
    entered.open();
    await fail.opened;
    throw new Error('the signer is down');
  };
  const sender = await open({ account: { ...chain.account, signTransaction } });
  const result = sender.send({ key: 'stalled', to: newAddress() }).catch((error) => error);
  await entered.opened;
  return { result, fail: fail.open };
}

test('a nonce that was allotted and never signed goes to the next operation', async () => {
  const bench = await evmBench({ ...submitted, pollEvery: '1m' });
  const stalled = await stallOnFirstNonce(bench);
  const [second, third] = payouts(2);
  expect(await bench.sender.send(second)).toMatchObject({ nonce: 1 });
  stalled.fail();
  expect(await stalled.result).toMatchObject({ code: 'NOT_APPLIED' });
  expect(await bench.sender.send(third)).toMatchObject({ nonce: 0 });
  await bench.chain.mine();
  expect(await bench.chain.count()).toBe(2);
});

test('with no next operation the gap is filled, but not while its holder is still signing', async () => {
  const bench = await evmBench(submitted);
  const { chain, node, sender, pay, to, heard } = bench;
  const stalled = await stallOnFirstNonce(bench);
  await sender.send(pay);
  await expect.poll(() => node.count('eth_chainId')).toBeGreaterThan(25);
  expect(await chain.pool()).toEqual([]);
  stalled.fail();
  await expect.poll(chain.pool).toHaveLength(2);
  await expect.poll(() => heard('gap-filled')).not.toEqual([]);
  await chain.mine();
  expect([await chain.balance(to), heard('gap-filled').length]).toEqual([ETHER, 1]);
});

test("a dead process's unsent transaction is sent by the one that waits behind it", async () => {
  const { chain, sender, open, heard } = await evmBench(submitted);
  await sender.reconcile();
  const cutOff = await chain.front({ eth_sendRawTransaction: loseRequest });
  const doomed = await open({ urls: [cutOff.url] });
  const [first, second] = payouts(2);
  doomed.send(first).catch(() => {});
  await expect.poll(() => cutOff.count('eth_sendRawTransaction')).toBeGreaterThan(0);
  await doomed.close();
  await sender.send(second);
  await expect.poll(chain.pool).toHaveLength(2);
  await chain.mine();
  expect([await chain.balance(first.to), await chain.balance(second.to), heard('gap-filled')]).toEqual([
    1n,
    1n,
    [],
  ]);
});

test("a stranger's pending transaction is stepped over", async () => {
  const { chain, sender, pay } = await evmBench(submitted);
  await chain.stranger({ nonce: 0 });
  expect(await sender.send(pay)).toMatchObject({ nonce: 1 });
});

test('dropped transactions are sent again as they were, and those in the pool are not', async () => {
  const { chain, node, sender, signed } = await evmBench(submitted);
  const pays = payouts(30);
  const results = await Promise.all(pays.map((pay) => sender.send(pay)));
  await passes(sender);
  const before = node.count('eth_sendRawTransaction');
  for (const { hash, nonce } of results) if (nonce >= 27) await chain.call('anvil_dropTransaction', hash);
  await expect.poll(chain.pool).toHaveLength(30);
  expect(node.count('eth_sendRawTransaction') - before).toBeLessThan(10);
  await chain.call('anvil_dropAllTransactions');
  await expect.poll(chain.pool).toHaveLength(30);
  await chain.mine();
  for (const pay of pays)
    expect([await chain.balance(pay.to), (await signed(pay.key)).length]).toEqual([1n, 1]);
});

test('dropped transactions are sent again where the node hides its pool', async () => {
  const { chain, node, sender } = await evmBench(submitted);
  node.rules.eth_getTransactionCount = ([address, tag], real) =>
    real([address, tag === 'pending' ? 'latest' : tag]);
  for (const pay of payouts(10)) await sender.send(pay);
  await chain.call('anvil_dropAllTransactions');
  await expect.poll(chain.pool).toHaveLength(10);
});

test('fees are raised on the same nonce by more than a tenth, and never past the cap', async () => {
  const cap = 30n * GWEI;
  const { chain, sender, pay, to, signed, record } = await evmBench({
    ...submitted,
    maxFeePerGas: cap,
    bumpAfter: 2,
  });
  await sender.send(pay);
  await mineAt(chain, sender, 50n * GWEI, 1);
  expect(await signed(pay.key)).toHaveLength(1);
  await mineAt(chain, sender, 50n * GWEI, 5);
  await expect.poll(() => record(pay.key)).toMatchObject({ error: expect.stringContaining('no further') });
  const [first, second, ...more] = await signed(pay.key);
  expect([second, more]).toMatchObject([{ nonce: 0, maxFeePerGas: String(cap) }, []]);
  expect(BigInt(second.maxPriorityFeePerGas) * 10n).toBeGreaterThan(BigInt(first.maxPriorityFeePerGas) * 11n);

  await mineAt(chain, sender, 20n * GWEI, 1);
  await expect.poll(async () => (await chain.mine(), chain.balance(to))).toBe(ETHER);
  expect(await sender.send({ ...pay, confirmations: 1 })).toMatchObject({
    hash: second.hash,
    status: 'success',
  });
});

test('one that is below the market is bumped, though the node takes and drops it at every block', async () => {
  const { chain, node, sender, pay, signed } = await evmBench({ ...submitted, bumpAfter: 2 });
  node.rules.eth_sendRawTransaction = () => '0x';
  await sender.send(pay);
  for (let block = 0; block < 3; block++) {
    const sends = node.count('eth_sendRawTransaction');
    await mineAt(chain, sender, 50n * GWEI, 1);
    await expect.poll(() => node.count('eth_sendRawTransaction')).toBeGreaterThan(sends + 1);
  }
  expect((await signed(pay.key)).length).toBeGreaterThan(1);
});

test('every hash is watched: the first one may be mined after it was replaced', async () => {
  const { chain, node, sender, pay, to, signed } = await evmBench({ ...submitted, bumpAfter: 1 });
  const first = await sender.send(pay);
  const [{ bytes }] = await signed(pay.key);
  node.rules.eth_sendRawTransaction = () => '0x';
  await expect
    .poll(async () => (await mineAt(chain, sender, 50n * GWEI, 1), (await signed(pay.key)).length))
    .toBeGreaterThan(1);
  await chain.call('anvil_dropAllTransactions');
  await chain.call('anvil_setNextBlockBaseFeePerGas', toHex(GWEI));
  await chain.call('eth_sendRawTransaction', bytes);
  await chain.mine(FINALITY + 1);
  expect(await sender.send({ ...pay, confirmations: 'finalized' })).toMatchObject({
    hash: first.hash,
    status: 'success',
  });
  expect([await chain.balance(to), await chain.count()]).toEqual([ETHER, 1]);
});

test('a cancel that wins is recorded, so the key never pays', async () => {
  const { chain, sender, open, pay, to } = await evmBench(submitted);
  await sender.send(pay);
  const original = sender.send({ ...pay, confirmations: 'finalized' });
  await (await open()).cancel({ key: pay.key });
  await chain.mine(FINALITY + 1);
  expect(await original).toMatchObject({ status: 'cancelled', nonce: 0 });
  expect(await sender.send(pay)).toMatchObject({ status: 'cancelled' });
  expect([await chain.balance(to), await chain.count()]).toEqual([0n, 1]);
  await expect(sender.cancel({ key: 'never-sent' })).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

test('bytes that no node takes are shown to a person, and a cancel clears the way for those behind', async () => {
  const { chain, node, sender, pay, to, record } = await evmBench(submitted);
  node.rules.eth_sendRawTransaction = ([bytes], real) =>
    bytes.includes(to.slice(2)) ? Promise.reject(rpcError(-32000, 'payee is not allowed')) : real();
  const refused = sender.send({ ...pay, confirmations: 1 });
  await expect.poll(() => record(pay.key)).toMatchObject({ error: expect.stringContaining('not allowed') });
  const [behind] = payouts(1, 2);
  await sender.send(behind);
  await sender.cancel({ key: pay.key });
  await chain.mine();
  expect([(await refused).status, await chain.balance(behind.to)]).toEqual(['cancelled', 1n]);
});

test('a cancel can lose the race, and says so', async () => {
  const { chain, node, sender, pay, to } = await evmBench(submitted);
  const { hash } = await sender.send(pay);
  node.rules.eth_sendRawTransaction = async (_, real) => (await chain.mine(), real());
  expect(await sender.cancel({ key: pay.key, confirmations: 1 })).toMatchObject({ hash, status: 'success' });
  expect(await chain.balance(to)).toBe(ETHER);
});

test.each([
  // Hardhat has no eth_getBlockReceipts.
  ...(ON_HARDHAT ? [] : [['with', {}, 16]]),
  ['without', { eth_getBlockReceipts: () => Promise.reject(rpcError(-32601, 'no such method')) }, 20],
])(
  "watching 1,000 pending transfers costs calls by the block (%s a block's receipts)",
  async (how, rules, most) => {
    const count = how === 'with' ? 1000 : 40;
    const flags = ['--gas-limit', String((21_000 * count) / 4)];
    const { chain, node, sender, heard } = await evmBench(
      { ...submitted, pollEvery: '1m', bumpAfter: 10 },
      { flags },
    );
    await Promise.all(payouts(count).map((pay) => sender.send({ ...pay, gas: 21_000 })));
    node.rules = rules;
    const costs = [];
    for (let block = 0; block < 4 + FINALITY; block++) {
      await chain.mine();
      const before = node.calls.length;
      await sender.reconcile();
      costs.push(node.calls.length - before);
    }

    expect(Math.max(...costs), String(costs)).toBeLessThanOrEqual(most);
    expect([heard('done').length, await chain.count()]).toEqual([count, count]);
  },
);
