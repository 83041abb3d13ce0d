import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseKeyHeader } from './key-sources.js';

test('any printable key survives quoting', () => {
  const property = fc.property(fc.string({ minLength: 1 }), (key) => {
    expect(parseKeyHeader(`"${key.replace(/["\\]/g, '\\$&')}"`)).toEqual({ key });
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test.for([
  ['8e03978e-40d5-43e8-bc93-6894a57f9324', '8e03978e-40d5-43e8-bc93-6894a57f9324'],
  ['order 1;a=b', 'order 1;a=b'],
  ['"order 1";a=b', 'order 1'],
  ['"a, b"', 'a, b'],
])('%s is the key %s', ([value, key]) => {
  expect(parseKeyHeader(value)).toEqual({ key });
});

test.for(['"a', '"a"b', '"a\\x"', '"a\\"', '"\t"', '"\x7f"', '"ü"', '"a", "a"', 'a, a', 'a\tb', 'null'])(
  '%j is refused',
  (value) => {
    expect(parseKeyHeader(value)).toHaveProperty('fault');
  },
);
