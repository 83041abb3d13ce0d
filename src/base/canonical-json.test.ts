import fc from 'fast-check';
import { expect, test } from 'vitest';
import { canonicalJson, MAX_JSON_DEPTH } from './canonical-json.js';
import { spanAt } from './json-spans.js';

const SEEDED = { seed: 1, numRuns: 500 };

function canonical(text) {
  return canonicalJson(Buffer.from(text))?.toString();
}

function reversed(_name, value) {
  const isObject = value && typeof value === 'object' && !Array.isArray(value);
  return isObject ? Object.fromEntries(Object.entries(value).reverse()) : value;
}

test('order and white space do not count, and nothing else is lost', () => {
  const property = fc.property(fc.jsonValue({ stringUnit: 'binary' }), (value) => {
    const text = JSON.stringify(value);
    expect(JSON.parse(canonical(text))).toEqual(JSON.parse(text));
    expect(canonical(JSON.stringify(value, reversed, '\t'))).toBe(canonical(text));
  });
  fc.assert(property, SEEDED);
});

test('it takes the texts that JSON.parse takes', () => {
  const pieces = fc.constantFrom(
    ...'[]{},:"\\-+.e01 \n\u00a0'.split(''),
    '"a"',
    'true',
    'null',
    '\\u0041',
    '{"a":',
  );
  const property = fc.property(fc.array(pieces, { maxLength: 6 }), (parts) => {
    const text = parts.join('');
    if (canonical(text) === undefined) expect(() => JSON.parse(text)).toThrow(SyntaxError);
    else expect(() => JSON.parse(text)).not.toThrow();
  });
  fc.assert(property, { seed: 1, numRuns: 20_000 });
});

test.for([
  [['1.5', '1.50', '15e-1', '0.15E+1'], '1.5'],
  [['-0.05', '-5e-2', '-0.050'], '-0.05'],
  [['[1e9,1e9,{"b":1e9,"a":1e9}]'], '[1000000000,1000000000,{"a":1000000000,"b":1000000000}]'],
  [['\ufeff [ ]'], '[]'],
  [['100', '1e2', '100.00'], '100'],
  [['0', '-0', '0.0e9'], '0'],
  [['1000000000000000000000', '1e21'], '1e21'],
  [['9007199254740993', '9007199254740993.0'], '9007199254740993'],
  [['0.1000000000000000000001'], '1000000000000000000001e-22'],
  [['"é/"', '"\\u00E9\\/"'], '"é/"'],
  [['{"__proto__":1,"\\u0061":2}'], '{"__proto__":1,"a":2}'],
])('%j are spelled %s', ([spellings, expected]) => {
  for (const text of spellings) expect(canonical(text)).toBe(expected);
});

test('a number has one spelling, whether or not it arrives in it', () => {
  const decimal = fc.stringMatching(/^-?(0|[1-9]\d{0,24})(\.\d{1,24})?$/);
  const property = fc.property(decimal, (text) => {
    expect(canonical(`${text}e0`)).toBe(canonical(text));
    expect(Number(canonical(text)) + 0).toBe(Number(text) + 0);
  });
  fc.assert(property, { seed: 1, numRuns: 5000 });
});

test('a repeated name is found among any number of members', () => {
  const names = fc.uniqueArray(fc.string({ maxLength: 3 }), { minLength: 1, maxLength: 60, size: 'max' });
  const property = fc.property(names, fc.nat(), fc.nat(), (unique, which, where) => {
    const object = (list) => `{${list.map((name) => `${JSON.stringify(name)}:1`).join()}}`;
    expect(canonical(object(unique))).toBe(canonical(object(unique.toReversed())));
    const repeated = unique.toSpliced(where % unique.length, 0, unique[which % unique.length]);
    expect(canonical(object(repeated))).toBeUndefined();
  });
  fc.assert(property, SEEDED);
});

test('each member is found by its path', () => {
  const property = fc.property(fc.dictionary(fc.string(), fc.jsonValue()), (object) => {
    const json = canonicalJson(Buffer.from(JSON.stringify([0, object])));
    for (const [name, value] of Object.entries(object)) {
      const { start, end } = spanAt(json, ['1', name]);
      expect(json.toString('utf8', start, end)).toBe(canonical(JSON.stringify(value)));
    }
    expect(spanAt(json, ['0', 'a'])).toBeUndefined();
  });
  fc.assert(property, SEEDED);
});

test('a repeated name, or nesting past the limit, has no canonical form', () => {
  const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);
  expect(canonical(nested(MAX_JSON_DEPTH))).toBe(nested(MAX_JSON_DEPTH));
  for (const text of ['{"a":1,"\\u0061":2}', nested(MAX_JSON_DEPTH + 1)])
    expect(canonical(text)).toBeUndefined();
});

test('a text is read to its own end, whatever was read before it', () => {
  const whole = '{"b":[true,12.5,"long enough\\n"],"a":"text"}';
  const first = canonicalJson(Buffer.from(whole));
  for (let end = whole.length - 1; end >= 0; end--) expect(canonical(whole.slice(0, end))).toBeUndefined();
  expect(String(first)).toBe('{"a":"text","b":[true,12.5,"long enough\\n"]}');
});

test('a string may hold any byte but a control character, at any offset', () => {
  for (let code = 0; code < 0x100; code++) {
    for (const before of ['', 'a', 'é', 'abc', 'abcd']) {
      const text = `"${before}${String.fromCharCode(code)}!#"`;
      expect(canonical(text)).toBe(code < 0x20 || code === 0x22 || code === 0x5c ? undefined : text);
    }
  }
});

test.for([20_000, 30_000, 100_000])('%i numbers may grow to several times their length', (count) => {
  const list = (number) => Array(count).fill(number).join();
  expect(canonical(`{"b":[${list('1e20')}],"a":1}`) === `{"a":1,"b":[${list(10n ** 20n)}]}`).toBe(true);
});
