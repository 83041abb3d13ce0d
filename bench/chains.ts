import { randomBytes } from 'node:crypto';
import {
  type Address,
  createPublicClient,
  createWalletClient,
  erc20Abi,
  http,
  nonceManager,
  parseEther,
  toHex,
} from 'viem';
import { generatePrivateKey, type PrivateKeyAccount, privateKeyToAccount } from 'viem/accounts';
import { foundry } from 'viem/chains';
import { openLedger } from '../dist/index.js';
import { createRpcClient } from '../dist/rpc/index.js';
import { createEvmSender } from '../dist/senders/evm/index.js';
import { sqliteStore } from '../dist/stores/sqlite/index.js';
import { startAnvil } from '../examples/anvil.js';
import { type Comparison, type Defer, type Side, scratchPath } from './harness.js';
import { startServer } from './http-load.js';

/** Submits one transfer to each payee. */
type Submit = (
  defer: Defer,
  url: string,
  account: PrivateKeyAccount,
  payees: Address[],
  token?: Address,
) => Promise<unknown>;

/** Answers every call with the largest number, which does for a balance and for a transfer's `true`. */
const TOKEN_CODE = '0x60001960005260206000f3';

async function startNode(defer: Defer): Promise<string> {
  const anvil = await startAnvil(['--no-mining']);
  defer(() => anvil.stop());
  return anvil.url;
}

const withRetrysafe: Submit = async (defer, url, account, payees, token) => {
  const ledger = await openLedger({ store: sqliteStore(scratchPath(defer, 'ledger.db')) });
  const sender = createEvmSender({
    ledger,
    account,
    urls: [url],
    chainId: foundry.id,
    confirmations: 'submitted',
  });
  const pay = (to: Address, key: string): Promise<unknown> =>
    token ? sender.transfer({ key, token, to, amount: 1n }) : sender.send({ key, to, value: 1n });
  await Promise.all(payees.map((to, number) => pay(to, `payout-${number}`)));
  await sender.close();
  await ledger.close();
};

const withViem: Submit = (_, url, account, payees, token) => {
  const wallet = createWalletClient({
    account: { ...account, nonceManager },
    chain: foundry,
    transport: http(url),
  });
  const pay = (to: Address): Promise<unknown> =>
    token
      ? wallet.writeContract({ address: token, abi: erc20Abi, functionName: 'transfer', args: [to, 1n] })
      : wallet.sendTransaction({ to, value: 1n });
  return Promise.all(payees.map(pay));
};

/** Each call has a new account, and ours also opens a new ledger and new connections. */
function transfers(name: string, count: number, { token }: { token?: Address } = {}): Comparison {
  const calls = { ours: 0, peer: 0 };
  const side =
    (of: keyof typeof calls, submit: Submit): Side =>
    async (defer) => {
      const direct = await startNode(defer);
      const node = createRpcClient({ urls: [direct] });
      if (token) await node.call('anvil_setCode', [token, TOKEN_CODE]);
      const url = await startServer(defer, 'servers/distant-node.ts', direct);
      return async () => {
        const account = privateKeyToAccount(generatePrivateKey());
        await node.call('anvil_setBalance', [account.address, toHex(parseEther('100'))]);
        await submit(
          defer,
          url,
          account,
          Array.from({ length: count }, () => toHex(randomBytes(20))),
          token,
        );
        const { pending } = await node.call<{ pending: string }>('txpool_status');
        if (Number(pending) !== count) throw new Error(`${Number(pending)} of ${count} reached the pool.`);
        await node.call('anvil_dropAllTransactions');
        calls[of] = ((await (await fetch(url)).json()) as { calls: number }).calls / count;
      };
    };
  return {
    name,
    ours: side('ours', withRetrysafe),
    peer: side('peer', withViem),
    peerName: "viem's nonce manager",
    callers: 1,
    operations: count,
    remark: async () => `${calls.ours.toFixed(2)} calls each against ${calls.peer.toFixed(2)}`,
  };
}

function reads(name: string, callers: number): Comparison {
  const request = {
    method: 'eth_getBalance',
    params: [toHex(randomBytes(20)), 'latest'] as [Address, 'latest'],
  } as const;
  return {
    name,
    callers,
    peerName: "viem's http",
    async ours(defer) {
      const client = createRpcClient({ urls: [await startNode(defer)] });
      defer(() => client.close());
      return () => client.call(request.method, request.params);
    },
    async peer(defer) {
      const client = createPublicClient({ transport: http(await startNode(defer)) });
      return () => client.request(request);
    },
  };
}

export const chainComparisons = [
  transfers('EVM: 200 transfers submitted', 200, {}),
  transfers('EVM: 200 token transfers submitted', 200, { token: toHex(randomBytes(20)) }),
  transfers('EVM: one transfer submitted', 1),
  reads('JSON-RPC: reads', 64),
  reads('JSON-RPC: reads, one caller', 1),
];
