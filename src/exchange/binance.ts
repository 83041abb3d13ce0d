import type { KeyObject } from 'node:crypto';
import { digest } from '../base/digest.js';
import { type Duration, parseDuration } from '../base/duration.js';
import { invalid } from '../base/errors.js';
import { assertMembers } from '../base/members.js';
import { retryAfterMs } from '../retry/retry-after.js';
import { Endpoint, type HttpReply, type HttpRequest } from '../rpc/endpoint.js';
import { parseReply } from '../rpc/messages.js';
import { signerFor } from './binance-signer.js';
import { readDecimal } from './decimal.js';
import { answerByHttp } from './http-answer.js';
import type { ExchangeVenue, OrderAnswer } from './venue.js';

const PATH = '/api/v3/order';
const MAX_RECV_WINDOW_MS = 60_000;
const NO_SUCH_ORDER = -2013;
/** Binance does not know what became of the request. */
const STATUS_UNKNOWN = new Set([-1000, -1001, -1006, -1007]);
const DECIMALS = new Set(['quantity', 'quoteOrderQty', 'price', 'stopPrice', 'icebergQty']);
const RESERVED = new Set(['newClientOrderId', 'newOrderRespType', 'recvWindow', 'timestamp', 'signature']);

export interface BinanceOptions {
  /** Such as `https://api.binance.com` or `https://testnet.binance.vision`. */
  url: string | URL;
  apiKey: string;
  /** An HMAC secret, or an Ed25519 or RSA private key as PEM or a `KeyObject`. */
  secret: string | KeyObject;
  /** A name that outlives the API key. By default a digest of the key. */
  account?: string;
  /** Default 5 s. */
  recvWindow?: Duration;
}

/** The parameters of `POST /api/v3/order`. */
export interface BinanceOrder {
  symbol: string;
  side: 'BUY' | 'SELL';
  type: string;
  [parameter: string]: string | number | undefined;
}

/** The members that the answers to a placement and to a query share. */
export interface BinanceResult {
  symbol: string;
  orderId: number | bigint;
  clientOrderId: string;
  status: string;
  executedQty: string;
  cummulativeQuoteQty: string;
}

/**
 * Binance spot. A client order id is unique only among open orders, so nothing is ever sent twice. Its queries lag,
 * and `recvWindow` bounds admission and not execution, so nothing proves that a lost order never ran.
 */
export function binanceSpot(options: BinanceOptions): ExchangeVenue<BinanceOrder, BinanceResult> {
  assertMembers('binanceSpot', options, ['url', 'apiKey', 'secret', 'account', 'recvWindow']);
  const { url, apiKey } = options;
  if (typeof apiKey !== 'string' || !apiKey) throw invalid('binanceSpot needs an apiKey.');
  const signatureOf = signerFor(options.secret);
  const recvWindow = parseDuration('recvWindow', options.recvWindow ?? '5s');
  if (recvWindow > MAX_RECV_WINDOW_MS) throw invalid('recvWindow may be 60s at most.');
  const headers = { 'X-MBX-APIKEY': apiKey, 'Content-Type': 'application/x-www-form-urlencoded' };
  const endpoint = new Endpoint({ url, headers });
  let quietUntil = 0;

  const signed = (parameters: Record<string, unknown>): string => {
    const all = { ...parameters, recvWindow, timestamp: Date.now() };
    const query = String(new URLSearchParams(all as unknown as Record<string, string>));
    return `${query}&signature=${encodeURIComponent(signatureOf(query))}`;
  };
  // Binance bans an address that goes on after a 429.
  const request = async (details: HttpRequest): Promise<HttpReply> => {
    if (performance.now() < quietUntil) {
      return { end: { stage: 'never-sent' }, text: 'Binance has asked for a pause, which is not over.' };
    }
    const { end, text } = await endpoint.request(details);
    if ('status' in end && (end.status === 429 || end.status === 418)) {
      const pauseMs = retryAfterMs(end.headers?.get('retry-after'), Date.now()) ?? 0;
      quietUntil = Math.max(quietUntil, performance.now() + pauseMs);
    }
    return { end, text: endpoint.redact(text) };
  };

  return {
    name: 'binance',
    account: () => options.account ?? digest(apiKey),
    normalize,
    // Up to 36 letters, digits and hyphens.
    clientOrderId: (operationId) => operationId,
    sign: (order, { clientOrderId }) =>
      signed({ ...order, newClientOrderId: clientOrderId, newOrderRespType: 'RESULT' }),
    signsLocally: true,
    send: async ({ bytes, timeoutMs }) => answerOf(await request({ path: PATH, body: bytes, timeoutMs })),
    async find({ order, clientOrderId, timeoutMs }) {
      const query = signed({ symbol: order.symbol, origClientOrderId: clientOrderId });
      const reply = await request({ method: 'GET', path: `${PATH}?${query}`, timeoutMs });
      const answer = answerOf(reply);
      if (answer.outcome === 'applied') return answer.value;
      if ((parseReply(reply) as Body)?.code === NO_SUCH_ORDER) return undefined;
      throw new Error(`The order could not be looked up. ${answer.reason}`);
    },
    close: () => endpoint.close(),
  };
}

type Body = Partial<BinanceResult & { code: number; msg: string }> | undefined;

function answerOf(reply: HttpReply): OrderAnswer<BinanceResult> {
  const body = parseReply(reply) as Body;
  if (body?.orderId !== undefined) {
    const { symbol, orderId, clientOrderId, status, executedQty, cummulativeQuoteQty } =
      body as BinanceResult;
    return {
      outcome: 'applied',
      value: { symbol, orderId, clientOrderId, status, executedQty, cummulativeQuoteQty },
    };
  }
  const answer = answerByHttp(reply);
  // A duplicate means that an order with this id is open, and it can only be this operation's.
  const open = STATUS_UNKNOWN.has(body?.code ?? 0) || /duplicate order/i.test(body?.msg ?? '');
  return open ? { ...answer, outcome: 'unknown' } : answer;
}

function normalize(order: BinanceOrder): BinanceOrder {
  for (const name of ['symbol', 'side', 'type']) {
    if (typeof order[name] !== 'string' || !order[name]) throw invalid(`The order needs a ${name}.`);
  }
  const given = Object.entries(order).filter(([, value]) => value !== undefined);
  return Object.fromEntries(
    given.map(([name, value]) => {
      if (RESERVED.has(name)) throw invalid(`The order may not set ${name}: the sender does.`);
      if (DECIMALS.has(name)) return [name, readDecimal(name, value)];
      if (typeof value === 'string' || Number.isSafeInteger(value)) return [name, String(value)];
      throw invalid(`${name} must be a string or a whole number.`);
    }),
  ) as BinanceOrder;
}
