// What the manual's snippets take to exist in the reader's program.
import type { AsyncLocalStorage } from 'node:async_hooks';
import type { IncomingMessage } from 'node:http';
import type { Instruction, KeyPairSigner } from '@solana/kit';
import type { Express } from 'express';
import type { Generated, Kysely } from 'kysely';
import type { Pool, PoolClient } from 'pg';
import type { Ledger, Store } from 'retrysafe';
import type { EvmSender } from 'retrysafe/evm';
import type { FlowDefinition, Flows } from 'retrysafe/flows';
import type { Inbox } from 'retrysafe/inbox';
import type { RpcClient } from 'retrysafe/rpc';
import type { Chain, PrivateKeyAccount } from 'viem';

type Charge = { id: string; cents: number };
type Log = (fields: object, message: string) => void;

declare global {
  type Order = { no: string; account: string; cents: number };

  const assert: typeof import('node:assert/strict');
  const axios: typeof import('axios').default;
  const createPublicClient: typeof import('viem').createPublicClient;
  const ky: typeof import('ky').default;
  const Stripe: typeof import('stripe').default;
  const test: typeof import('node:test').test;

  const checkout: FlowDefinition<Order, string>;
  const flows: Flows;
  const inbox: Inbox<PoolClient>;
  const ledger: Ledger<PoolClient>;
  const outbox: import('retrysafe/outbox').Outbox;
  const publisher: import('retrysafe/outbox').Publisher;
  const rpc: RpcClient;
  const sender: EvmSender;

  const app: Express;
  const db: Kysely<{ orders: { id: Generated<number>; no: string } }>;
  const logger: { debug: Log; info: Log; warn: Log; error: Log };
  const pool: Pool;
  const request: IncomingMessage;
  const requestStore: AsyncLocalStorage<IncomingMessage>;

  const accountId: string, apiKey: string, secret: string, token: string;
  const backupUrl: string, primaryUrl: string, url: string;
  function lastEditOf(url: string): Promise<number>;
  const body: string, orderNo: string, payee: string, reference: string;
  const amount: number, id: number;
  const api: { url: string };
  const hedge: { id: string }, invoice: { id: string }, user: { id: string };
  const order: Order;
  const payment: { cents: number };

  const account: PrivateKeyAccount, apiWallet: PrivateKeyAccount;
  const address: `0x${string}`;
  const chain: Chain;
  const ethersWallet: import('ethers').Wallet;
  const usdc: `0x${string}`, usdcMint: string;
  const walletClient: import('viem').WalletClient<import('viem').Transport, Chain, PrivateKeyAccount>;
  const payout: { id: string; address: string; wei: bigint; lamports: bigint };
  const signer: KeyPairSigner;
  const transferChecked: Instruction;

  const bank: {
    charge(what: { cents: number }, options: { reference: string; signal?: AbortSignal }): Promise<Charge>;
    find(reference: string, options: { signal: AbortSignal }): Promise<Charge | undefined>;
    findOrVoid(reference: string): Promise<Charge | undefined>;
    refund(charge: Charge, options: { key: string }): Promise<void>;
  };
  const warehouse: { ship(order: Order, chargeId: string): Promise<{ parcel: string }> };
  function countOrders(): Promise<number>;
  function createEmptyStorage(): Promise<{ path: string }>;
  function myStore(storage: { path: string }): Store;
  function placeOrder(url: string): Promise<void>;
  function release(tx: PoolClient, order: Order): Promise<void>;
  function reserve(tx: PoolClient, order: Order): Promise<void>;
  function retryLater(key: string | undefined): void;
  function userOf(request: IncomingMessage): { email: string };
}
