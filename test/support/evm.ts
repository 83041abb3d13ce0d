import { randomBytes } from 'node:crypto';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { onTestFinished } from 'vitest';
import { startAnvil } from '../../examples/anvil.js';
import { createRpcClient } from '../../src/rpc/index.js';
import { toHex } from '../../src/senders/evm/hex.js';
import { createEvmSender } from '../../src/senders/evm/index.js';
import { startHardhat } from './hardhat.js';
import { startFront } from './rpc-server.js';
import { senderBench } from './senders.js';

export const ETHER = 10n ** 18n;
export const GWEI = 10n ** 9n;
/** With two slots in an epoch, a block is final when four more stand on it. */
export const FINALITY = 4;

export const newAddress = () => `0x${randomBytes(20).toString('hex')}`;

/** `EVM_NODE=hardhat` runs the tests on Hardhat's node. */
export const ON_HARDHAT = process.env.EVM_NODE === 'hardhat';

async function startNode(flags: string[]) {
  if (ON_HARDHAT) return startHardhat(flags, FINALITY);
  const anvil = await startAnvil(['--no-mining', '--slots-in-an-epoch', '2', ...flags]);
  onTestFinished(async () => void (await anvil.stop()));
  return anvil.url;
}

/** A node that mines only when told to, and a funded account on it. */
export async function startChain(flags: string[] = []) {
  const url = await startNode(flags);
  const client = createRpcClient({ urls: [url], attempts: 1, timeout: '30s' });
  const call = (method: string, ...params) => client.call(method, params);
  const privateKey = generatePrivateKey();
  const account = privateKeyToAccount(privateKey);
  const fund = (address: string, wei: bigint) => call('anvil_setBalance', address, toHex(wei));
  await fund(account.address, 1000n * ETHER);
  return {
    url,
    call,
    fund,
    account,
    privateKey,
    mine: (blocks = 1) => call('anvil_mine', toHex(blocks)),
    balance: async (address: string) => BigInt(await call('eth_getBalance', address, 'latest')),
    count: async () => Number(await call('eth_getTransactionCount', account.address, 'latest')),
    /** The transactions that are ready to be mined. */
    pool: async () => Object.values((await call('txpool_content')).pending).flatMap(Object.values),
    front: (rules = {}) => startFront((method, params) => client.call(method, params), rules),
    /** Sends from the account behind the sender's back. */
    async stranger(transaction, signer = account) {
      const fees = { maxFeePerGas: 100n * GWEI, maxPriorityFeePerGas: 50n * GWEI };
      const whole = { chainId: 31337, gas: 100_000n, to: newAddress(), value: 1n, ...fees, ...transaction };
      return call('eth_sendRawTransaction', await signer.signTransaction(whole));
    },
  };
}

/** A chain, a front on it, a ledger, and a sender that goes through the front. */
export async function evmBench(options = {}, { flags = [], ledger = {} } = {}) {
  const chain = await startChain(flags);
  const node = await chain.front();
  const bench = await senderBench(
    createEvmSender,
    { account: chain.account, urls: [node.url], ...options },
    ledger,
  );
  const to = newAddress();
  return {
    ...bench,
    chain,
    node,
    sender: await bench.open(),
    to,
    pay: { key: 'payout-1', to, value: ETHER },
  };
}
