import fc from 'fast-check';
import { expect, test } from 'vitest';
import { broadcastResultOf } from '../../src/senders/evm/broadcast-result.js';
import { bumpedFees, firstFees, isWorthBumping } from '../../src/senders/evm/fees.js';

test.each(
  Object.entries({
    known: ['already known', 'transaction already imported', 'Known transaction: 0xab', 'AlreadyKnown'],
    'nonce-used': ['nonce too low: next nonce 5, tx nonce 4', 'OldNonce', 'invalid transaction nonce'],
    'no-funds': ['insufficient funds for gas * price + value', 'Upfront cost exceeds account balance'],
    underpriced: [
      'replacement transaction underpriced',
      'could not replace existing tx',
      'ReplacementNotAllowed',
      'transaction underpriced',
      'max fee per gas less than block base fee',
    ],
    refused: ['txpool is full', 'transaction indexing is in progress', 'unknown transaction type'],
  }),
)("nodes' texts for %s", (delivery, texts) => {
  expect(texts.map(broadcastResultOf)).toEqual(texts.map(() => delivery));
});

const wei = fc.bigInt({ min: 0n, max: 10n ** 12n });
const market = fc.record({ baseFee: wei, tip: wei });

test("a bump meets geth's rule on both fields, and stays under the cap", () => {
  const property = fc.property(market, market, wei, (then, now, cap) => {
    const last = firstFees(then, cap);
    const next = bumpedFees(last, now, cap);
    expect(last.maxFee).toBeLessThanOrEqual(cap);
    if (!next) return void expect((last.maxFee * 9n) / 8n).toBeGreaterThanOrEqual(cap);
    expect(next.maxFee * 10n).toBeGreaterThan(last.maxFee * 11n);
    expect(next.tip * 10n).toBeGreaterThan(last.tip * 11n);
    expect(next.tip <= next.maxFee && next.maxFee <= cap).toBe(true);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('in a steady market only the next transaction is bumped, and not without end', () => {
  const steady = { baseFee: 1000n, tip: 100n };
  let fees = firstFees(steady, undefined);
  expect(isWorthBumping(fees, steady, false)).toBe(false);
  for (let bumps = 0; bumps < 100 && isWorthBumping(fees, steady, true); bumps++)
    fees = bumpedFees(fees, steady, 10n ** 18n);
  expect(fees.tip > 100n && fees.tip < 500n).toBe(true);
});
