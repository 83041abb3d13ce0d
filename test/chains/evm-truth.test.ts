// What a caller, an operator and the ledger are told, against what happened on the chain.
import { secp256k1 } from '@noble/curves/secp256k1';
import { parseTransaction, serializeTransaction, toHex } from 'viem';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { expect, onTestFinished, test } from 'vitest';
import { notApplied } from '../../src/index.js';
import { ETHER, evmBench, FINALITY, newAddress, startChain } from '../support/evm.js';
import { all } from '../support/ledger.js';
import { importReleased } from '../support/released.js';
import { loseRequest } from '../support/rpc-server.js';
import { passes, track } from '../support/senders.js';

const submitted = { confirmations: 'submitted' };
const HOUR_MS = 3_600_000;

async function fundedStranger(chain) {
  const stranger = privateKeyToAccount(generatePrivateKey());
  await chain.fund(stranger.address, 10n * ETHER);
  return stranger;
}

const flipParity = ({ yParity, v }) =>
  yParity === undefined ? {} : { yParity: 1 - yParity, v: v % 2n ? v + 1n : v - 1n };
/** Signs rightly, and then changes the signature. */
const altered = (change) => async (transaction, account) => {
  const { r, s, v, yParity, ...rest } = parseTransaction(await account.signTransaction(transaction));
  const signature = { r, s, v, yParity };
  return serializeTransaction(rest, { ...signature, ...change(signature) });
};

test.each([
  ['with a base fee', []],
  ['with none', ['--hardfork', 'berlin']],
])('on a chain %s, bytes that are not what was asked for are neither stored nor sent', async (_, flags) => {
  const { chain, node, open, pay, to, ledger } = await evmBench(submitted, { flags });
  const stranger = await fundedStranger(chain);
  const changing = (change) => (transaction, account) =>
    account.signTransaction({ ...transaction, ...change });
  const faults = [
    [(transaction) => stranger.signTransaction(transaction), `signed as ${stranger.address.toLowerCase()}`],
    [changing({ to: newAddress() }), "transaction's to"],
    [changing({ value: 2n * ETHER, nonce: 7 }), "transaction's nonce, value"],
    [changing({ data: '0x00' }), "transaction's data"],
    [changing({ chainId: 1 }), /chainId|not valid on chain/],
    [
      changing({ type: 'eip2930', gasPrice: 1n, maxFeePerGas: undefined, maxPriorityFeePerGas: undefined }),
      'another type',
    ],
    [async () => '0x1234', 'another type'],
    [altered(flipParity), 'signed as'],
    [altered((old) => ({ ...flipParity(old), s: toHex(secp256k1.CURVE.n - BigInt(old.s)) })), 'EIP-2'],
  ];
  let fault;
  const signTransaction = (transaction) =>
    fault ? fault(transaction, chain.account) : chain.account.signTransaction(transaction);
  const sender = await open({ account: { ...chain.account, signTransaction } });
  // The first signature shows the account's key, and those after it are checked in another way.
  for (const sends of [0, 1]) {
    for (const [each, words] of faults) {
      fault = each;
      const error = await sender.send(pay).catch((thrown) => thrown);
      expect([error.code, error.message]).toEqual(['NOT_APPLIED', expect.stringMatching(words)]);
    }
    expect([node.count('eth_sendRawTransaction'), (await all(ledger.list({ kind: 'evm' }))).length]).toEqual([
      sends,
      sends,
    ]);
    fault = undefined;
    await sender.send({ key: `sound-${sends}`, to: newAddress() });
  }
  await chain.mine();
  expect(await chain.balance(to)).toBe(0n);
});

test('a cancel that the signer signs with another key is not taken for one', async () => {
  const { chain, open, pay, to } = await evmBench(submitted);
  let key = chain.account;
  const sender = await open({
    account: { ...chain.account, signTransaction: (given) => key.signTransaction(given) },
  });
  await sender.send(pay);
  key = await fundedStranger(chain);
  await expect(sender.cancel({ key: pay.key })).rejects.toThrow('signed as');
  await chain.mine();
  expect([(await sender.send({ ...pay, confirmations: 1 })).status, await chain.balance(to)]).toEqual([
    'success',
    ETHER,
  ]);
});

test('50 transfers that are mined when their script ends are not unknown, and cannot be resolved as not applied', async () => {
  const { chain, sender, open, ledger, clock, record } = await evmBench();
  const pays = Array.from({ length: 50 }, (_, n) => ({ key: `payout-${n}`, to: newAddress(), value: 1n }));
  const results = Promise.all(pays.map((pay) => sender.send(pay)));
  await expect.poll(chain.pool).toHaveLength(50);
  await chain.mine();
  await results;
  await sender.close();
  clock.aheadMs = HOUR_MS;

  expect(await all(ledger.list({ state: 'unknown' }))).toEqual([]);
  expect(await sender.status('payout-0')).toMatchObject({ state: 'seen', result: { status: 'success' } });
  await expect(ledger.resolve((await record('payout-0')).id, notApplied())).rejects.toThrow('is in a block');
  const rerun = await open();
  await Promise.all(pays.map((pay) => rerun.send(pay)));
  await chain.mine(FINALITY);
  await rerun.drain();
  expect(await Promise.all(pays.map(({ to }) => chain.balance(to)))).toEqual(Array(50).fill(1n));
});

test('while bytes can land, neither a person nor a check may call them not applied', async () => {
  const { chain, sender, open, ledger, clock, pay, to, record } = await evmBench(submitted);
  await sender.send(pay);
  await sender.close();
  clock.aheadMs = HOUR_MS;
  const { id, state } = await record(pay.key);
  expect(state).toBe('unknown');
  await expect(ledger.resolve(id, notApplied())).rejects.toThrow("sender's cancel");
  ledger.check('evm', () => notApplied());
  expect(await ledger.reconcile()).toMatchObject({ notApplied: 0 });
  await (await open()).send(pay);
  await chain.mine();
  expect(await chain.balance(to)).toBe(ETHER);
});

test('a record that the released code left in doubt is guarded too, once a sender has seen it', async () => {
  const { chain, node, sender, open, store, ledger, pay, record } = await evmBench();
  await sender.close();
  const old = await (await importReleased()).openLedger({ store });
  onTestFinished(() => old.close());
  const { createEvmSender } = await importReleased('chains/evm/index.js');
  const released = createEvmSender({ ledger: old, account: chain.account, urls: [node.url], pollEvery: 20 });
  node.rules.eth_sendRawTransaction = () =>
    Promise.reject(Object.assign(new Error(), { rpc: { code: -32000, message: 'insufficient funds' } }));
  track(released.send(pay));
  await expect.poll(() => record(pay.key)).toMatchObject({ state: 'unknown' });
  await released.close();
  await passes(await open());
  await expect(ledger.resolve((await record(pay.key)).id, notApplied())).rejects.toThrow("sender's cancel");
});

async function afterWalletCancel(payee) {
  const bench = await evmBench();
  const { chain, sender, pay, record, ledger } = bench;
  await sender.send({ ...pay, ...submitted });
  const hash = await chain.stranger({ nonce: 0, to: payee(bench), value: 0n });
  await chain.mine();
  await expect
    .poll(() => record(pay.key))
    .toMatchObject({ error: expect.stringContaining("wallet's cancel") });
  const { id } = await record(pay.key);
  // A reorg could still bring our bytes back.
  await expect(ledger.resolve(id, notApplied())).rejects.toThrow('still can');
  await chain.mine(FINALITY);
  await passes(sender);
  await chain.mine();
  expect([await chain.balance(pay.to), await chain.count(), (await record(pay.key)).state]).toEqual([
    0n,
    1,
    'unknown',
  ]);
  return { ...bench, hash, id };
}

test("a wallet's cancel waits for a person, who can keep the payout unpaid", async () => {
  const { chain, sender, pay, to, hash } = await afterWalletCancel((bench) => bench.chain.account.address);
  expect(await sender.cancel({ key: pay.key })).toMatchObject({ status: 'cancelled', hash });
  expect(await sender.send(pay)).toMatchObject({ status: 'cancelled' });
  expect([await chain.balance(to), await chain.pool()]).toEqual([0n, []]);
});

test("a wallet's cancel that sends nothing to the payee waits too, and the person can have it paid", async () => {
  const { chain, sender, ledger, pay, to, id } = await afterWalletCancel((bench) => bench.to);
  await ledger.resolve(id, notApplied());
  await sender.send({ ...pay, ...submitted });
  await chain.mine();
  expect(await chain.balance(to)).toBe(ETHER);
});

test('with no chainId, an endpoint is believed while others are down only if all have agreed with it before', async () => {
  const { chain, node, sender, open, pay, to } = await evmBench(submitted);
  await sender.close();
  const other = await startChain(['--chain-id', '5']);
  await other.fund(chain.account.address, 10n * ETHER);
  const [wrong, backup, up] = [await other.front(), await chain.front(), node.handle];
  const sendThrough = async (second) => (await open({ urls: [node.url, second.url] })).send(pay);

  node.handle = loseRequest;
  await expect(sendThrough(wrong)).rejects.toThrow('Set chainId');
  node.handle = up;
  await (await open({ urls: [node.url, backup.url] })).account();
  node.handle = loseRequest;
  const sound = backup.handle;
  backup.handle = wrong.handle;
  await expect(sendThrough(backup)).rejects.toThrow('Set chainId');
  backup.handle = sound;
  await sendThrough(backup);
  await Promise.all([chain.mine(), other.mine()]);
  expect([await chain.balance(to), await other.balance(to)]).toEqual([ETHER, 0n]);
});

test('status follows a key from pending to done, with no node, and an error has the hash', async () => {
  const { chain, node, sender, pay } = await evmBench();
  expect(await sender.status(pay.key)).toBeUndefined();
  const { hash } = await sender.send({ ...pay, scope: 'shop', ...submitted });
  const name = { key: pay.key, scope: 'shop' };
  expect(await sender.status(name)).toMatchObject({ state: 'pending', signed: [{ hash }] });
  await expect(sender.send({ ...pay, ...name, timeout: 1 })).rejects.toMatchObject({
    outcome: 'unknown',
    hash,
  });
  const before = await chain.balance(chain.account.address);
  await chain.mine(FINALITY + 1);
  await sender.drain();
  node.handle = loseRequest;
  const fee = String(before - ETHER - (await chain.balance(chain.account.address)));
  expect(await sender.status(name)).toMatchObject({ state: 'done', result: { hash, fee, logs: [] } });
});
