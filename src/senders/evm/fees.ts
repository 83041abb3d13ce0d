/** What to offer for gas. Pure. */
import type { EvmSigned, Fees } from './types.js';

const GWEI = 10n ** 9n;
const DEFAULT_CAP = 500n * GWEI;
/** Past this multiple of the going tip, the fee is not what holds a transaction up. */
const MAX_TIP_MULTIPLE = 4n;

/** With no `baseFee`, the chain has only a gas price, which is `tip`. */
export interface Market {
  baseFee: bigint | undefined;
  tip: bigint;
}

export const least = (a: bigint, b: bigint): bigint => (a < b ? a : b);
export const most = (a: bigint, b: bigint): bigint => (a > b ? a : b);

/** Twice the base fee lasts through five full blocks. */
export function firstFees({ baseFee, tip }: Market, cap: bigint | undefined): Fees {
  const wanted = 2n * (baseFee ?? 0n) + tip;
  const maxFee = least(wanted, cap ?? wanted);
  return { maxFee, tip: baseFee === undefined ? undefined : least(tip, maxFee) };
}

/** geth wants a tenth more on both fields, and some other pools an eighth. */
export function leastReplacement({ maxFee, tip }: Fees): Fees {
  const raised = (fee: bigint): bigint => fee + fee / 8n + 1n;
  return { maxFee: raised(maxFee), tip: tip === undefined ? undefined : raised(tip) };
}

/** Fees that a pool takes in place of `last`, or undefined if the cap leaves no room for them. */
export function bumpedFees(last: Fees, market: Market, cap: bigint): Fees | undefined {
  const floor = leastReplacement(last);
  if (floor.maxFee > cap) return undefined;
  const maxFee = most(floor.maxFee, firstFees(market, cap).maxFee);
  return { maxFee, tip: floor.tip === undefined ? undefined : least(maxFee, most(floor.tip, market.tip)) };
}

export function capOf(option: bigint | undefined, first: Fees): bigint {
  return option ?? most(DEFAULT_CAP, 2n * first.maxFee);
}

/**
 * Whether to bump a transaction that has waited. One behind others of the account waits for them, and not for its
 * fee, unless the base fee has passed it.
 */
export function isWorthBumping({ maxFee, tip }: Fees, market: Market, isNext: boolean): boolean {
  if (maxFee < (market.baseFee ?? 0n) + market.tip || (tip !== undefined && 2n * tip < market.tip))
    return true;
  return isNext && (tip ?? maxFee) < MAX_TIP_MULTIPLE * most(market.tip, 1n);
}

export function feesOf({ maxFeePerGas, maxPriorityFeePerGas: tip }: EvmSigned): Fees {
  return { maxFee: BigInt(maxFeePerGas), tip: tip === undefined ? undefined : BigInt(tip) };
}

/** Each fee at the highest that any of them offers. */
export function highestFees(signed: EvmSigned[]): Fees {
  return signed.map(feesOf).reduce((a, b) => ({
    maxFee: most(a.maxFee, b.maxFee),
    tip: a.tip === undefined || b.tip === undefined ? b.tip : most(a.tip, b.tip),
  }));
}
