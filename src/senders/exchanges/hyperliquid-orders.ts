/** Hyperliquid's orders and answers. Pure. */
import { invalid } from '../../base/errors.js';
import { flag, members, oneOf, readOptions, required, wholeNumber } from '../../base/options.js';
import { decimal } from '../amounts.js';

const TIMES_IN_FORCE = ['Gtc', 'Ioc', 'Alo'] as const;

export interface HyperliquidOrder {
  /** The asset's index. For spot, 10000 more than the pair's. */
  asset: number;
  side: 'buy' | 'sell';
  price: string;
  size: string;
  reduceOnly?: boolean;
  /** Default `'Gtc'`. A market order is `'Ioc'` at a price that crosses the book. */
  timeInForce?: (typeof TIMES_IN_FORCE)[number];
  /** In place of `timeInForce`, for a take-profit or a stop-loss. */
  trigger?: { price: string; isMarket: boolean; kind: 'tp' | 'sl' };
}

export interface HyperliquidResult {
  cloid: string;
  /** `open`, `filled`, `rejected`, or another of Hyperliquid's order statuses. */
  status: string;
  oid?: number;
  /** These two come only with the answer to the placement itself. */
  filledSize?: string;
  averagePrice?: string;
  /** Of an order that a cancel has found ended: the size that was not filled. */
  remainingSize?: string;
  /** Why it was rejected. */
  reason?: string;
}

export type PlacementStatus =
  | string
  | { resting?: { oid: number }; filled?: { oid: number; totalSz: string; avgPx: string }; error?: string };

const ORDER = {
  asset: required(wholeNumber(0, Number.MAX_SAFE_INTEGER)),
  side: required(oneOf('buy', 'sell')),
  price: required(decimal),
  size: required(decimal),
  reduceOnly: flag,
  timeInForce: oneOf(...TIMES_IN_FORCE),
  trigger: members({ price: required(decimal), isMarket: required(flag), kind: required(oneOf('tp', 'sl')) }),
};

export function normalize(given: HyperliquidOrder): HyperliquidOrder {
  const { reduceOnly = false, timeInForce, trigger, ...order } = readOptions('The order', given, ORDER);
  if (!trigger) return { ...order, reduceOnly, timeInForce: timeInForce ?? 'Gtc' };
  if (timeInForce) throw invalid('An order with a trigger takes no timeInForce.');
  return { ...order, reduceOnly, trigger };
}

/** The signature covers the members in this order. */
export function actionOf(order: HyperliquidOrder, cloid: string): Record<string, unknown> {
  const { asset, side, price, size, reduceOnly, timeInForce, trigger } = order;
  const type = trigger
    ? { trigger: { isMarket: trigger.isMarket, triggerPx: trigger.price, tpsl: trigger.kind } }
    : { limit: { tif: timeInForce } };
  const orders = [{ a: asset, b: side === 'buy', p: price, s: size, r: reduceOnly, t: type, c: cloid }];
  return { type: 'order', orders, grouping: 'na' };
}

export function resultOfPlacement(cloid: string, status: PlacementStatus): HyperliquidResult {
  if (typeof status === 'string') return { cloid, status: 'open' };
  const { resting, filled, error } = status;
  if (error !== undefined) return { cloid, status: 'rejected', reason: error };
  if (!filled) return { cloid, status: 'open', oid: resting?.oid };
  return { cloid, status: 'filled', oid: filled.oid, filledSize: filled.totalSz, averagePrice: filled.avgPx };
}

export function resultOfQuery(cloid: string, status: string, oid: number): HyperliquidResult {
  return /rejected$/i.test(status)
    ? { cloid, status: 'rejected', oid, reason: status }
    : { cloid, status, oid };
}
