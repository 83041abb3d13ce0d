import type { KeyObject } from 'node:crypto';
import { digest } from '../../base/digest.js';
import type { Duration } from '../../base/duration.js';
import { invalid } from '../../base/errors.js';
import { duration, httpUrl, readOptions, required, text } from '../../base/options.js';
import { retryAfterMs } from '../../retry/retry-after.js';
import { HttpEndpoint, type HttpReply, type HttpRequest } from '../../rpc/endpoint.js';
import { parseReply } from '../../rpc/messages.js';
import { decimal } from '../amounts.js';
import { signerFor } from './binance-signer.js';
import { answerByHttp, type ExchangeVenue, type OrderAnswer } from './venue.js';

const PATH = '/api/v3/order';
const MAX_RECV_WINDOW_MS = 60_000;
const CANCEL_REJECTED = -2011;
const NO_SUCH_ORDER = -2013;
/** The hosts of the real exchange, which all lead to the same accounts. */
const PRODUCTION = /^https:\/\/api(?:\d|-gcp)?\.binance\.com$/;
const OPEN_STATUSES = new Set(['NEW', 'PENDING_NEW', 'PARTIALLY_FILLED', 'PENDING_CANCEL']);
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
  /** Which Binance `account` is on. By default the URL's origin, with all of the real exchange's hosts as one. */
  network?: string;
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
  const {
    url,
    apiKey,
    secret: signatureOf,
    account,
    network,
    recvWindow = 5000,
  } = readOptions('binanceSpot', options, {
    url: required(httpUrl),
    apiKey: required(text),
    secret: required(signerFor),
    account: text,
    network: text,
    recvWindow: duration,
  });
  if (recvWindow > MAX_RECV_WINDOW_MS) throw invalid('recvWindow may be 60s at most.');
  const headers = { 'X-MBX-APIKEY': apiKey, 'Content-Type': 'application/x-www-form-urlencoded' };
  const endpoint = new HttpEndpoint({ url, headers });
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
    const { end, text: body } = await endpoint.request(details);
    if ('status' in end && (end.status === 429 || end.status === 418)) {
      const pauseMs = retryAfterMs(end.headers?.get('retry-after'), Date.now()) ?? 0;
      quietUntil = Math.max(quietUntil, performance.now() + pauseMs);
    }
    return { end, text: endpoint.redact(body) };
  };
  const lookUp = async (
    parameters: Record<string, unknown>,
    timeoutMs: number,
  ): Promise<BinanceResult | undefined> => {
    const reply = await request({ method: 'GET', path: `${PATH}?${signed(parameters)}`, timeoutMs });
    const answer = answerOf(reply);
    if (answer.outcome === 'applied') return answer.value;
    if ((parseReply(reply) as BinanceReply)?.code === NO_SUCH_ORDER) return undefined;
    throw new Error(`The order could not be looked up. ${answer.reason}`);
  };
  const origin = PRODUCTION.test(endpoint.origin) ? 'https://api.binance.com' : endpoint.origin;

  return {
    name: 'binance',
    // An API key is of one network. A name may be used on several.
    network: network ?? (account && origin),
    account: () => account ?? digest(apiKey),
    normalize,
    // Up to 36 letters, digits and hyphens.
    clientOrderId: (operationId) => operationId,
    sign: (order, { clientOrderId }) =>
      signed({ ...order, newClientOrderId: clientOrderId, newOrderRespType: 'RESULT' }),
    signsLocally: true,
    send: async ({ bytes, timeoutMs }) => answerOf(await request({ path: PATH, body: bytes, timeoutMs })),
    find: ({ order, clientOrderId, timeoutMs }) =>
      lookUp({ symbol: order.symbol, origClientOrderId: clientOrderId }, timeoutMs),
    expiryOf(bytes) {
      const query = new URLSearchParams(bytes);
      return Number(query.get('timestamp')) + Number(query.get('recvWindow'));
    },
    cancels: {
      // Without `newClientOrderId`, a cancel gives the order a random one.
      sign: ({ placed: { symbol, orderId, clientOrderId } }) =>
        signed({ symbol, orderId, newClientOrderId: clientOrderId }),
      async send({ bytes, timeoutMs }) {
        const reply = await request({ method: 'DELETE', path: `${PATH}?${bytes}`, timeoutMs });
        const { code, msg = '' } = (parseReply(reply) as BinanceReply) ?? {};
        // The order is not open. Only a query tells how it ended.
        return code === CANCEL_REJECTED && /unknown order/i.test(msg)
          ? { outcome: 'unknown', reason: msg }
          : answerOf(reply);
      },
      async find({ order: { placed }, timeoutMs }) {
        const found = await lookUp({ symbol: placed.symbol, orderId: placed.orderId }, timeoutMs);
        return found && !OPEN_STATUSES.has(found.status) ? found : undefined;
      },
      wasCancelled: ({ status }) => status === 'CANCELED',
    },
    close: () => endpoint.close(),
  };
}

type BinanceReply = Partial<BinanceResult & { code: number; msg: string }> | undefined;

function answerOf(reply: HttpReply): OrderAnswer<BinanceResult> {
  const body = parseReply(reply) as BinanceReply;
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
      if (DECIMALS.has(name)) return [name, decimal(value, name)];
      if (typeof value === 'string' || Number.isSafeInteger(value)) return [name, String(value)];
      throw invalid(`${name} must be a string or a whole number.`);
    }),
  ) as BinanceOrder;
}
