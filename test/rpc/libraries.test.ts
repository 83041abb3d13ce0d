import { Contract, Wallet } from 'ethers';
import { createPublicClient, createWalletClient, parseAbi } from 'viem';
import { expect, test } from 'vitest';
import { ethersProvider } from '../../src/rpc/ethers.js';
import { createRpcClient, RpcError } from '../../src/rpc/index.js';
import { viemTransport } from '../../src/rpc/viem.js';
import { ETHER, newAddress, startChain } from '../support/evm.js';
import { launchScript } from '../support/processes.js';
import { HANG_UP, loseAnswer } from '../support/rpc-server.js';

/** Code that reverts with these four bytes. */
const revertsWith = (selector: string) => `0x63${selector}60e01b60005260046000fd`;
const ABI = ['function get() view returns (uint256)', 'error Nope()'];

async function setUp() {
  const chain = await startChain();
  const lose = (method) => (params, real) =>
    first.count(method) === 1 ? Promise.reject(HANG_UP) : real(params);
  const first = await chain.front({
    eth_getBalance: lose('eth_getBalance'),
    eth_sendRawTransaction: loseAnswer,
  });
  const contract = newAddress();
  const selector = (await chain.call('web3_sha3', `0x${Buffer.from('Nope()').toString('hex')}`)).slice(2, 10);
  await chain.call('anvil_setCode', contract, revertsWith(selector));
  return { chain, first, contract, client: createRpcClient({ urls: [first.url] }), to: newAddress() };
}

test('through viem, reads are retried, reverts are decoded, and a lost write is sent once and is unknown', async () => {
  const { chain, first, contract, client, to } = await setUp();
  const transport = viemTransport(client);
  const reader = createPublicClient({ transport });
  expect(await reader.getBalance({ address: chain.account.address })).toBe(1000n * ETHER);
  await expect(
    reader.readContract({ address: contract, abi: parseAbi(ABI), functionName: 'get' }),
  ).rejects.toThrow('Nope');

  const wallet = createWalletClient({ account: chain.account, transport });
  const error = await wallet.sendTransaction({ to, value: 1n, chain: null }).catch((thrown) => thrown);
  expect(error.walk((cause) => cause instanceof RpcError)).toMatchObject({
    outcome: 'unknown',
    hash: (await chain.pool())[0].hash,
  });
  const request = { method: 'eth_sendRawTransaction', params: ['0x00'] };
  await expect(reader.request(request, { retryCount: 3, retryDelay: 1 })).rejects.toThrow();
  expect([first.count('eth_sendRawTransaction'), (await chain.pool()).length]).toEqual([2, 1]);
});

test('through ethers, the same holds', async () => {
  const { chain, first, contract, client, to } = await setUp();
  const provider = ethersProvider(client);
  expect(await provider.getBalance(chain.account.address)).toBe(1000n * ETHER);
  await expect(new Contract(contract, ABI, provider).get()).rejects.toMatchObject({
    revert: { name: 'Nope' },
  });

  const sent = new Wallet(chain.privateKey, provider).sendTransaction({ to, value: 1n });
  expect(await sent.catch((error) => error)).toMatchObject({
    outcome: 'unknown',
    hash: (await chain.pool())[0].hash,
  });
  expect([first.count('eth_sendRawTransaction'), (await chain.pool()).length]).toEqual([1, 1]);
  provider.destroy();
});

test('only the entry points that name a library load it', async () => {
  const { code, stderr } = await launchScript('test/rpc/without-libraries.ts').exited;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
});
