// Each sender on SQLite, against signing and posting the same thing with nothing stored. The venues are the tests' stand-ins.
import { createHmac, randomUUID } from 'node:crypto';
import { signL1Action } from '@nktkas/hyperliquid/signing';
import {
  AccountRole,
  address,
  appendTransactionMessageInstruction,
  type Blockhash,
  createTransactionMessage,
  generateKeyPairSigner,
  getBase64EncodedWireTransaction,
  pipe,
  setTransactionMessageFeePayerSigner,
  setTransactionMessageLifetimeUsingBlockhash,
  signTransactionMessageWithSigners,
} from '@solana/kit';
import { Pool } from 'undici';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { type Ledger, openLedger } from '../dist/index.js';
import { hyperliquid } from '../dist/senders/exchanges/hyperliquid.js';
import { binanceSpot, createExchangeSender } from '../dist/senders/exchanges/index.js';
import { createSolanaSender } from '../dist/senders/solana/index.js';
import { sqliteStore } from '../dist/stores/sqlite/index.js';
import { type Call, type Comparison, type Defer, scratchPath } from './harness.js';
import { startServer } from './http-load.js';

type Post = <Answer>(path: string, body: string, headers?: Record<string, string>) => Promise<Answer>;

/** Each way to send resolves to the status that the venue gave, which must be `status`. */
interface Trade {
  name: string;
  /** What the stand-in needs to know of the trader. */
  trader: string[];
  status: string;
  ours(defer: Defer, ledger: Ledger, url: string): () => Promise<{ status: string }>;
  plain(post: Post): Promise<{ status: string | undefined }>;
}

function binanceTrade(): Trade {
  const [apiKey, secret] = [randomUUID(), randomUUID()];
  const order = { symbol: 'BTCUSDT', side: 'BUY', type: 'MARKET', quantity: '0.5' } as const;
  const headers = { 'x-mbx-apikey': apiKey, 'content-type': 'application/x-www-form-urlencoded' };
  return {
    name: 'Binance',
    trader: [apiKey, secret],
    status: 'FILLED',
    ours(defer, ledger, url) {
      const sender = createExchangeSender({ ledger, venue: binanceSpot({ url, apiKey, secret }) });
      defer(() => sender.close());
      return () => sender.send({ key: randomUUID(), order });
    },
    plain(post) {
      const own = { newClientOrderId: randomUUID(), recvWindow: '5000', timestamp: String(Date.now()) };
      const query = String(new URLSearchParams({ ...order, ...own }));
      const signature = createHmac('sha256', secret).update(query).digest('hex');
      return post('/api/v3/order', `${query}&signature=${signature}`, headers);
    },
  };
}

function hyperliquidTrade(): Trade {
  const wallet = privateKeyToAccount(generatePrivateKey());
  const order = { asset: 0, side: 'buy', price: '30000', size: '0.5', timeInForce: 'Ioc' } as const;
  const orders = [{ a: 0, b: true, p: order.price, s: order.size, r: false, t: { limit: { tif: 'Ioc' } } }];
  const action = { type: 'order', orders, grouping: 'na' };
  let lastNonce = 0;
  return {
    name: 'Hyperliquid',
    trader: [wallet.address],
    status: 'filled',
    ours(defer, ledger, url) {
      const sender = createExchangeSender({ ledger, venue: hyperliquid({ url, wallet, testnet: true }) });
      defer(() => sender.close());
      return () => sender.send({ key: randomUUID(), order });
    },
    async plain(post) {
      const nonce = (lastNonce = Math.max(Date.now(), lastNonce + 1));
      const signature = await signL1Action({ wallet, action, nonce, isTestnet: true });
      type Answer = { response: { data: { statuses: [object] } } };
      const { response } = await post<Answer>('/exchange', JSON.stringify({ action, signature, nonce }));
      return { status: Object.keys(response.data.statuses[0])[0] };
    },
  };
}

/** Ours also follows each transfer until it is final, in the background. */
async function solanaTrade(): Promise<Trade> {
  const [signer, { address: to }] = [await generateKeyPairSigner(), await generateKeyPairSigner()];
  const programAddress = address('11111111111111111111111111111111');
  const accounts = [
    { address: signer.address, role: AccountRole.WRITABLE_SIGNER },
    { address: to, role: AccountRole.WRITABLE },
  ];
  // With no memo, two transfers of one amount would be the same transaction.
  let lamports = 1_000_000n;
  return {
    name: 'Solana',
    trader: [signer.address],
    status: 'pending',
    ours(defer, ledger, url) {
      const sender = createSolanaSender({
        ledger,
        signer,
        urls: [url],
        commitment: 'submitted',
        pollEvery: 100,
      });
      defer(() => sender.close());
      return () => sender.send({ key: randomUUID(), to, lamports: lamports++ });
    },
    async plain(post) {
      const call = async <Result>(method: string, ...params: unknown[]): Promise<Result> =>
        (await post<{ result: Result }>('/', JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })))
          .result;
      type Latest = { value: { blockhash: Blockhash; lastValidBlockHeight: bigint } };
      const { value: lifetime } = await call<Latest>('getLatestBlockhash');
      const data = Buffer.alloc(12);
      data.writeBigUInt64LE(lamports++, data.writeUInt32LE(2));
      const transaction = await pipe(
        setTransactionMessageFeePayerSigner(signer, createTransactionMessage({ version: 0 })),
        (message) => setTransactionMessageLifetimeUsingBlockhash(lifetime, message),
        (message) => appendTransactionMessageInstruction({ programAddress, accounts, data }, message),
        (message) => signTransactionMessageWithSigners(message),
      );
      const bytes = getBase64EncodedWireTransaction(transaction);
      return { status: (await call<string>('sendTransaction', bytes, { encoding: 'base64' })) && 'pending' };
    },
  };
}

function rows(trade: Trade): Comparison[] {
  const startVenue = (defer: Defer): Promise<string> =>
    startServer(defer, '../test/support/venue-process.ts', trade.name.toLowerCase(), ...trade.trader);
  const checked =
    (send: () => ReturnType<Trade['plain']>): Call =>
    async () => {
      const { status } = await send();
      if (status !== trade.status) throw new Error(`${trade.name} said ${status}.`);
    };
  const row: Comparison = {
    name: `${trade.name}: send`,
    peerName: 'a plain send',
    async ours(defer) {
      const url = await startVenue(defer);
      const ledger = await openLedger({ store: sqliteStore(scratchPath(defer, 'ledger.db')) });
      defer(() => ledger.close());
      return checked(trade.ours(defer, ledger, url));
    },
    async peer(defer) {
      const pool = new Pool(await startVenue(defer));
      defer(() => pool.destroy());
      const post: Post = async (path, body, headers = { 'content-type': 'application/json' }) =>
        (await pool.request({ method: 'POST', path, headers, body })).body.json() as Promise<never>;
      return checked(() => trade.plain(post));
    },
  };
  return [row, { ...row, name: `${row.name}, one caller`, callers: 1 }];
}

export const senderComparisons = [await solanaTrade(), binanceTrade(), hyperliquidTrade()].flatMap(rows);
