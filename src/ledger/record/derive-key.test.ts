import fc from 'fast-check';
import { expect, test } from 'vitest';
import { deriveKey } from './derive-key.js';

test('different parts never give one key, and every key fits a header', () => {
  const part = fc.oneof(
    fc.constantFrom('a', ':', 'a:', '%3A', '', '語'.repeat(40)),
    fc.string({ unit: 'grapheme' }),
  );
  const seen = new Map();
  for (const parts of fc.sample(fc.array(part, { minLength: 2, maxLength: 4 }), { seed: 1, numRuns: 5000 })) {
    const key = deriveKey(...parts);
    expect(key).toMatch(/^[!#-~]{1,255}$/);
    expect(seen.get(key) ?? parts).toEqual(parts);
    seen.set(key, parts);
  }
});

test('an id is the same part as a number, a bigint or a string', () => {
  expect(new Set([42, 42n, '42'].map((id) => deriveKey('order', id))).size).toBe(1);
});

test.for([undefined, null, Number.NaN, 2 ** 53, {}, new Date(Number.NaN)])(
  '%s is refused as a part',
  (part) => {
    expect(() => deriveKey('order', part)).toThrow('Part 2 of deriveKey');
  },
);
