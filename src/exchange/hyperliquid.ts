import { type AbstractWallet, getWalletAddress, signL1Action } from '@nktkas/hyperliquid/signing';
import { type Duration, parseDelay } from '../base/duration.js';
import { invalid } from '../base/errors.js';
import { assertMembers } from '../base/members.js';
import { Endpoint, type HttpReply } from '../rpc/endpoint.js';
import { parseReply } from '../rpc/messages.js';
import { answerByHttp } from './http-answer.js';
import {
  actionOf,
  type HyperliquidOrder,
  type HyperliquidResult,
  normalize,
  type PlacementStatus,
  resultOfPlacement,
  resultOfQuery,
} from './hyperliquid-orders.js';
import type { ExchangeVenue } from './venue.js';

export type { HyperliquidOrder, HyperliquidResult };

type Address = `0x${string}`;

export interface HyperliquidOptions {
  /** Such as `https://api.hyperliquid.xyz`. */
  url: string | URL;
  /** A viem account or an ethers signer. */
  wallet: AbstractWallet;
  /** The account that an API wallet trades for, under which its orders are found. By default the wallet's own. */
  user?: string;
  /** A vault or a subaccount to trade for. */
  vaultAddress?: string;
  /** By default, whether the URL has `testnet` in its host. */
  testnet?: boolean;
  /** How long after its signing an order may still be placed. Default 15 s. */
  expiresAfter?: Duration;
}

interface Envelope {
  nonce: number;
  expiresAfter?: number;
  vaultAddress?: Address;
}

type Answer =
  { status?: string; response?: string | { data?: { statuses?: PlacementStatus[] } } } | undefined;
type Query = { status?: string; order: { status: string; order: { oid: number } } } | undefined;

/** Hyperliquid. The nonce deduplicates, so the same action may be sent again, and a `noop` on it revokes it. */
export function hyperliquid(options: HyperliquidOptions): ExchangeVenue<HyperliquidOrder, HyperliquidResult> {
  assertMembers('hyperliquid', options, ['url', 'wallet', 'user', 'vaultAddress', 'testnet', 'expiresAfter']);
  const { url, wallet } = options;
  if (typeof wallet !== 'object' || !wallet)
    throw invalid('hyperliquid needs a wallet: a viem account or an ethers signer.');
  const endpoint = new Endpoint({ url });
  const isTestnet = options.testnet ?? endpoint.origin.includes('testnet');
  const lifeMs = parseDelay('expiresAfter', options.expiresAfter ?? '15s');
  const [user, vaultAddress] = [
    readAddress('user', options.user),
    readAddress('vaultAddress', options.vaultAddress),
  ];
  const network = isTestnet ? 'testnet' : 'mainnet';
  const signer = async (): Promise<string> => (await getWalletAddress(wallet)).toLowerCase();

  const signed = async (action: Record<string, unknown>, envelope: Envelope): Promise<string> => {
    const signature = await signL1Action({ wallet, action, isTestnet, ...envelope });
    return JSON.stringify({ action, signature, ...envelope });
  };
  const post = async (path: string, body: string, timeoutMs: number): Promise<HttpReply> => {
    const { end, text } = await endpoint.request({ path, body, timeoutMs });
    return { end, text: endpoint.redact(text) };
  };

  return {
    name: 'hyperliquid',
    // With the signer in it, since only the same signer's `noop` proves anything.
    account: async () => [network, await signer(), vaultAddress ?? []].flat().join(':'),
    normalize,
    clientOrderId: (operationId) => `0x${operationId.replaceAll('-', '')}`,
    async sign(order, { clientOrderId, uniqueTime }) {
      const nonce = await uniqueTime(`${network}:${await signer()}`);
      return signed(actionOf(order, clientOrderId), {
        nonce,
        vaultAddress,
        expiresAfter: Date.now() + lifeMs,
      });
    },
    async send({ bytes, clientOrderId, timeoutMs }) {
      const reply = await post('/exchange', bytes, timeoutMs);
      const { status, response } = (parseReply(reply) as Answer) ?? {};
      const placed = typeof response === 'object' ? response?.data?.statuses?.[0] : undefined;
      if (status === 'ok' && placed)
        return { outcome: 'applied', value: resultOfPlacement(clientOrderId, placed) };
      if (status !== 'err' || typeof response !== 'string') return answerByHttp(reply);
      // What used the nonce may be another copy of this very request.
      return { outcome: /nonce/i.test(response) ? 'unknown' : 'not-applied', reason: response };
    },
    async find({ clientOrderId: oid, timeoutMs }) {
      const question = { type: 'orderStatus', user: vaultAddress ?? user ?? (await signer()), oid };
      const reply = await post('/info', JSON.stringify(question), timeoutMs);
      const answer = parseReply(reply) as Query;
      if (answer?.status === 'order') return resultOfQuery(oid, answer.order.status, answer.order.order.oid);
      if (answer?.status === 'unknownOid') return undefined;
      throw new Error(`The order could not be looked up. ${reply.text.slice(0, 200)}`);
    },
    mayResend: ({ bytes }) => Date.now() < ((JSON.parse(bytes) as Envelope).expiresAfter ?? 0),
    async revoke({ bytes, timeoutMs }) {
      const { nonce } = JSON.parse(bytes) as Envelope;
      const reply = await post('/exchange', await signed({ type: 'noop' }, { nonce }), timeoutMs);
      return (parseReply(reply) as Answer)?.status === 'ok';
    },
    close: () => endpoint.close(),
  };
}

function readAddress(name: string, value: string | undefined): Address | undefined {
  if (value === undefined || /^0x[\da-fA-F]{40}$/.test(value))
    return value?.toLowerCase() as Address | undefined;
  throw invalid(`${name} must be an address, 0x and 40 hex digits.`);
}
