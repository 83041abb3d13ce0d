import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { plainCopy } from './plain-copy.js';
import { decodeValue, encodeValue } from './value-codec.js';

test('a copy, where there is one, is what the value reads back as', () => {
  const key = fc.constantFrom('a', 'b', '2', '1', '$date', '__proto__', 'toJSON');
  const values = fc.anything({
    key,
    maxKeys: 3,
    withDate: true,
    withMap: true,
    withNullPrototype: true,
    withSparseArray: true,
  });
  const odd = [
    -0,
    [-0],
    '\ud800',
    { a: undefined },
    { a: 1, [Symbol('b')]: 2 },
    Object.defineProperty({}, 'toJSON', { value: () => 1 }),
  ];
  let copies = 0;
  for (const value of [...odd, ...fc.sample(values, { seed: 1, numRuns: 3000 })]) {
    const copy = plainCopy(value);
    if (copy === undefined) continue;
    const readBack = decodeValue(encodeValue(value));
    expect([isDeepStrictEqual(copy, readBack), JSON.stringify(copy)]).toEqual([
      true,
      JSON.stringify(readBack),
    ]);
    copies++;
  }
  expect(copies).toBeGreaterThan(500);
});

test('a copy shares nothing with its value', () => {
  const value = { lines: [{ count: 1 }] };
  const copy = plainCopy(value);
  value.lines[0].count = 2;
  expect(copy).toEqual({ lines: [{ count: 1 }] });
});

test('a circular value, or one whose getter throws, has no copy', () => {
  const circular = { self: [] };
  circular.self.push(circular, circular);
  const throwing = Object.defineProperty({}, 'a', { enumerable: true, get: () => JSON.parse('{') });
  expect([plainCopy(circular), plainCopy(throwing)]).toEqual([undefined, undefined]);
});
