import { isDeepStrictEqual } from 'node:util';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { canonicalValue, decodeValue, encodeValue } from './value-codec.js';

const { value: anyValue } = fc.letrec((tie) => ({
  leaf: fc.oneof(
    fc.constantFrom(null, true, Number.NaN, Number.NEGATIVE_INFINITY, '\0', '\ud800', '$bigint'),
    fc.string(),
    fc.integer(),
    fc.bigInt(),
    fc.date({ noInvalidDate: true }),
    fc.uint8Array({ maxLength: 3 }).map((bytes) => Buffer.from(bytes)),
  ),
  value: fc.oneof(
    { maxDepth: 3 },
    tie('leaf'),
    fc.array(fc.option(tie('value'), { nil: undefined }), { maxLength: 3 }),
    fc.dictionary(fc.constantFrom('a', '1', '$date', '$$date', '$', '__proto__', 'toJSON'), tie('value'), {
      noNullPrototype: true,
    }),
    fc.array(fc.tuple(fc.string(), tie('value')), { maxLength: 2 }).map((entries) => new Map(entries)),
    fc.array(tie('leaf'), { maxLength: 2 }).map((items) => new Set(items)),
  ),
}));

test('a long list of a class with its own constructor is written as any other', () => {
  class Page extends Array {
    constructor(rows) {
      super(...rows);
    }
  }
  const rows = Array.from({ length: 300 }, (_, at) => at);
  expect(String(encodeValue(new Page(rows)))).toBe(JSON.stringify(rows));
});

test.for([256, 257, 512, 513])('a list of %i items is written as JSON writes it', (length) => {
  const items = Array.from({ length }, (_, id) => ({ id }));
  expect(encodeValue(items).toString()).toBe(JSON.stringify(items));
  expect(encodeValue(Array(length))).toEqual(encodeValue(Array.from({ length })));
});

test('a value reads back as it was', () => {
  const property = fc.property(anyValue, (value) =>
    isDeepStrictEqual(decodeValue(encodeValue(value)), value),
  );
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('two values have one canonical form only if they are equal', () => {
  const seen = new Map();
  for (const value of fc.sample(anyValue, { seed: 1, numRuns: 3000 })) {
    const form = canonicalValue(value).toString('latin1');
    if (seen.has(form)) expect(value).toEqual(seen.get(form));
    seen.set(form, value);
  }
  expect(seen.size).toBeGreaterThan(1000);
});

test('the order of a map or set does not count, and the order of an array does', () => {
  const [a, b] = [Buffer.from('a'), Buffer.from('b')];
  expect(canonicalValue(new Set([a, b]))).toEqual(canonicalValue(new Set([b, a])));
  expect(canonicalValue([a, b])).not.toEqual(canonicalValue([b, a]));
});

test('an object that keeps its data behind toJSON is not taken for an empty one', () => {
  expect(decodeValue(encodeValue({ toJSON: () => '1.50' }))).toBe('1.50');
});

test('an instance whose state is all visible has the form of a plain object', () => {
  class Line {
    constructor(fields) {
      Object.assign(this, fields);
    }
    get total() {
      return this.#round(this.price * this.count);
    }
    #round(amount) {
      return Math.round(amount);
    }
    save(repository) {
      return repository.save(this);
    }
  }
  const fields = { price: 5, count: 2 };
  const inspectable = { ...fields };
  Object.defineProperty(inspectable, Symbol.for('nodejs.util.inspect.custom'), { value: () => 'a line' });
  for (const value of [new Line(fields), inspectable, runInNewContext('({ price: 5, count: 2 })')])
    expect(canonicalValue(value)).toBe('{"count":2,"price":5}');
});
