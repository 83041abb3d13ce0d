import { type AbstractWallet, getWalletAddress, signL1Action } from '@nktkas/hyperliquid/signing';
import type { Duration } from '../../base/duration.js';
import { delay, flag, httpUrl, matching, readOptions, required } from '../../base/options.js';
import { HttpEndpoint, type HttpReply } from '../../rpc/endpoint.js';
import { parseReply } from '../../rpc/messages.js';
import type { Hex } from '../evm/hex.js';
import { readAddress } from '../evm/intent.js';
import {
  actionOf,
  type HyperliquidOrder,
  type HyperliquidResult,
  normalize,
  type PlacementStatus,
  resultOfPlacement,
  resultOfQuery,
} from './hyperliquid-orders.js';
import {
  answerByHttp,
  type ExchangeVenue,
  type OrderAnswer,
  type SignedOrder,
  type SigningContext,
} from './venue.js';

export type { HyperliquidOrder, HyperliquidResult };

/** Hyperliquid takes a nonce only while it is above the lowest of this many. */
const NONCES_KEPT = 100;
/** Other processes go on using the wallet's nonces, so an action that has no answer by then is followed up. */
const MAX_ACTION_WAIT_MS = 3000;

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
  vaultAddress?: Hex;
}

type ActionReply =
  { status?: string; response?: string | { data?: { statuses?: PlacementStatus[] } } } | undefined;
type OrderStatusReply =
  { status?: string; order: { status: string; order: { oid: number; sz: string } } } | undefined;

/** Hyperliquid. The nonce deduplicates, so the same action may be sent again, and a `noop` on it revokes it. */
export function hyperliquid(options: HyperliquidOptions): ExchangeVenue<HyperliquidOrder, HyperliquidResult> {
  const read = readOptions('hyperliquid', options, {
    url: required(httpUrl),
    wallet: required(
      matching<AbstractWallet>(
        'a viem account or an ethers signer',
        (value) => typeof value === 'object' && value,
      ),
    ),
    user: readAddress,
    vaultAddress: readAddress,
    testnet: flag,
    expiresAfter: delay,
  });
  const { url, wallet, user, vaultAddress, expiresAfter: lifeMs = 15_000 } = read;
  const endpoint = new HttpEndpoint({ url });
  const isTestnet = read.testnet ?? endpoint.origin.includes('testnet');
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
  const signAction = async (
    action: Record<string, unknown>,
    { uniqueTime }: SigningContext,
  ): Promise<string> => {
    const nonce = await uniqueTime(`${network}:${await signer()}`);
    return signed(action, { nonce, vaultAddress, expiresAfter: Date.now() + lifeMs });
  };
  const sendAction = async ({
    bytes,
    timeoutMs,
  }: SignedOrder<unknown>): Promise<OrderAnswer<PlacementStatus>> => {
    const reply = await post('/exchange', bytes, Math.min(timeoutMs, MAX_ACTION_WAIT_MS));
    const { status, response } = (parseReply(reply) as ActionReply) ?? {};
    const value = typeof response === 'object' ? response?.data?.statuses?.[0] : undefined;
    if (status === 'ok' && value) return { outcome: 'applied', value };
    if (status !== 'err' || typeof response !== 'string') return answerByHttp(reply);
    // What used the nonce may be another copy of this very request.
    return { outcome: /nonce/i.test(response) ? 'unknown' : 'not-applied', reason: response };
  };
  const lookUp = async (
    cloid: string,
    timeoutMs: number,
  ): Promise<NonNullable<OrderStatusReply>['order'] | undefined> => {
    const question = { type: 'orderStatus', user: vaultAddress ?? user ?? (await signer()), oid: cloid };
    const reply = await post('/info', JSON.stringify(question), timeoutMs);
    const answer = parseReply(reply) as OrderStatusReply;
    if (answer?.status === 'order') return answer.order;
    if (answer?.status === 'unknownOid') return undefined;
    throw new Error(`The order could not be looked up. ${reply.text.slice(0, 200)}`);
  };
  const findEnded = async (cloid: string, timeoutMs: number): Promise<HyperliquidResult | undefined> => {
    const found = await lookUp(cloid, timeoutMs);
    if (!found || found.status === 'open') return undefined;
    return { ...resultOfQuery(cloid, found.status, found.order.oid), remainingSize: found.order.sz };
  };
  const expiryOf = (bytes: string): number => (JSON.parse(bytes) as Envelope).expiresAfter ?? 0;

  return {
    name: 'hyperliquid',
    // The name includes the signer, since a `noop` revokes only the same signer's order.
    account: async () => [network, await signer(), vaultAddress ?? []].flat().join(':'),
    normalize,
    clientOrderId: (operationId) => `0x${operationId.replaceAll('-', '')}`,
    noncesKept: NONCES_KEPT,
    sign: (order, context) => signAction(actionOf(order, context.clientOrderId), context),
    async send(request) {
      const answer = await sendAction(request);
      if (answer.outcome !== 'applied') return answer;
      return { ...answer, value: resultOfPlacement(request.clientOrderId, answer.value as PlacementStatus) };
    },
    async find({ clientOrderId, timeoutMs }) {
      const found = await lookUp(clientOrderId, timeoutMs);
      return found && resultOfQuery(clientOrderId, found.status, found.order.oid);
    },
    expiryOf,
    mayResend: ({ bytes }) => Date.now() < expiryOf(bytes),
    cancels: {
      sign: ({ order: { asset }, placed: { cloid } }, context) =>
        signAction({ type: 'cancelByCloid', cancels: [{ asset, cloid }] }, context),
      async send(request) {
        const answer = await sendAction(request);
        if (answer.outcome !== 'applied') return answer;
        // Hyperliquid has one error for an order that is filled, cancelled or unknown. Only a query tells which.
        if (answer.value !== 'success') return { outcome: 'unknown', reason: JSON.stringify(answer.value) };
        const { cloid, oid } = request.order.placed;
        const ended = await findEnded(cloid, request.timeoutMs).catch(() => undefined);
        return { outcome: 'applied', value: ended ?? { cloid, oid, status: 'canceled' } };
      },
      find: ({ order, timeoutMs }) => findEnded(order.placed.cloid, timeoutMs),
      wasCancelled: ({ status }) => status === 'canceled',
    },
    async revoke({ bytes, timeoutMs }) {
      const { nonce } = JSON.parse(bytes) as Envelope;
      const reply = await post('/exchange', await signed({ type: 'noop' }, { nonce }), timeoutMs);
      return (parseReply(reply) as ActionReply)?.status === 'ok';
    },
    close: () => endpoint.close(),
  };
}
