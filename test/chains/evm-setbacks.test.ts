import { Wallet } from 'ethers';
import { expect, test } from 'vitest';
import { ethersProvider } from '../../src/rpc/ethers.js';
import { createRpcClient } from '../../src/rpc/index.js';
import { evmBench } from '../support/evm.js';
import { rpcError } from '../support/rpc-server.js';

const submitted = { confirmations: 'submitted' };
const reverts = () => Promise.reject(rpcError(3, 'execution reverted'));

test('a cancel that fails does not call the transfer not applied', async () => {
  const { chain, node, sender, pay } = await evmBench();
  await sender.send({ ...pay, ...submitted });
  node.rules.eth_estimateGas = reverts;
  await expect(sender.cancel({ key: pay.key })).rejects.toMatchObject({ outcome: 'unknown' });
  expect(await chain.pool()).toHaveLength(1);
});

test('a signer that never answers gives its nonce back', async () => {
  const { chain, open, pay } = await evmBench();
  let calls = 0;
  const signTransaction = (...args) =>
    calls++ === 0 ? new Promise(() => {}) : chain.account.signTransaction(...args);
  const sender = await open({ account: { ...chain.account, signTransaction }, requestTimeout: '3s' });
  await expect(sender.send(pay)).rejects.toMatchObject({ outcome: 'not-applied' });
  expect(await sender.send({ ...pay, ...submitted })).toMatchObject({ nonce: 0 });
});

test('an AbortController in place of its signal is refused before anything is sent', async () => {
  const { chain, sender, pay } = await evmBench();
  const signal = new AbortController();
  await expect(sender.send({ ...pay, signal })).rejects.toThrow('must be an AbortSignal');
  await expect(createRpcClient({ urls: [chain.url] }).call('eth_chainId', [], { signal })).rejects.toThrow(
    'must be an AbortSignal',
  );
  expect(await chain.pool()).toEqual([]);
});

test('through ethers, a read that fails beside an accepted send leaves it unknown', async () => {
  const { chain, node, to } = await evmBench();
  const provider = ethersProvider(createRpcClient({ urls: [node.url], attempts: 1 }));
  node.rules.eth_blockNumber = () => Promise.reject(rpcError(-32005, 'limit exceeded'));
  await expect(
    new Wallet(chain.privateKey, provider).sendTransaction({ to, value: 1n }),
  ).rejects.toMatchObject({ outcome: 'unknown' });
  await expect.poll(chain.pool).toHaveLength(1);
  provider.destroy();
});
