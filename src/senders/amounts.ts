/** Option readers for money. They refuse a number that floating point may have rounded. */
import { invalid } from '../base/errors.js';
import type { OptionReader } from '../base/options.js';

/** A whole amount in a chain's smallest unit, which fits in `bits`. */
export function wholeAmount(bits: number): OptionReader<bigint> {
  return (value, name) => {
    const exact =
      typeof value === 'bigint' ||
      Number.isSafeInteger(value) ||
      (typeof value === 'string' && /^(?:\d{1,80}|0x[\da-f]{1,64})$/i.test(value));
    const amount = exact ? BigInt(value as bigint | number | string) : -1n;
    if (amount >= 0n && amount < 2n ** BigInt(bits)) return amount;
    throw invalid(
      `${name} must be a whole amount from 0 to 2^${bits} - 1, best a bigint, not ${String(value)}.`,
    );
  };
}

/** A price or a quantity, as text with no needless zeros. */
export function decimal(value: unknown, name: string): string {
  const exact =
    typeof value === 'string' || (typeof value === 'number' && Number(value.toPrecision(15)) === value);
  const [, whole, fraction = ''] = (exact && /^(\d{1,30})(?:\.(\d{1,30}))?$/.exec(String(value))) || [];
  if (!whole) throw invalid(`${name} must be a decimal in a string, such as "0.25", not ${String(value)}.`);
  const kept = fraction.replace(/0+$/, '');
  return kept ? `${BigInt(whole)}.${kept}` : String(BigInt(whole));
}

/** An amount in a token's smallest unit. Zero is refused, since such a transfer could not be told from a failed one. */
export function tokenAmount(bits: number): OptionReader<bigint> {
  return (value, name) => {
    const amount = wholeAmount(bits)(value, name);
    if (amount === 0n) throw invalid(`${name} must be more than 0.`);
    return amount;
  };
}

/** Why `balance` does not cover `amount` once `inFlight` is taken from it, if it does not. */
export function describeShortfall(
  asset: string,
  amount: bigint,
  balance: bigint,
  inFlight: bigint,
): string | undefined {
  if (amount + inFlight <= balance) return undefined;
  const rest = inFlight > 0n ? `, of which transfers in flight may take ${inFlight}` : '';
  return `insufficient funds: it needs up to ${amount} (${asset}), and the account has ${balance}${rest}.`;
}
