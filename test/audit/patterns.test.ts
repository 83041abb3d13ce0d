import { expect, test } from 'vitest';
import { References } from '../../src/audit/document/files.js';
import { JsonSchema } from '../../src/audit/document/schema.js';
import { findMatch } from '../../src/audit/probe/pattern.js';

const schemaOf = (pattern, bounds = {}) =>
  JsonSchema.of(new References('api.json', {}), { pattern, ...bounds });

test.for([
  [String.raw`^[A-Z]{3}-\d{2}$`],
  [String.raw`^(?:cus|acct)_\w{14,}$`],
  [String.raw`^\+[1-9]\d{1,14}$`],
  [String.raw`^(?<year>\d{4})\-(0[1-9]|1[0-2])$`],
  [String.raw`^[^\s@]+@[^\s@]+\.[a-z]{2,3}?$`],
  [String.raw`^(?!0)(?=.*[A-Z])(?=.*\d)[A-Za-z\d]{8,12}$`],
  [String.raw`^[\u4e00-\u9fa5]{2}[äö]\x41\p{Lu}$`],
  [String.raw`^([a-z]+\s?)*$`, { maxLength: 6 }],
  [String.raw`^[a-z]+\d+$`, { minLength: 41, maxLength: 41 }],
  ['^order-', { minLength: 30 }],
  ['^.*$'],
])('a text is built for %s', ([pattern, bounds = {}]) => {
  const { minLength = 1, maxLength = 1000 } = bounds;
  for (const style of ['plain', 'random']) {
    const text = findMatch(schemaOf(pattern, bounds), style);
    expect(text).toMatch(new RegExp(pattern, pattern.includes('\\p') ? 'u' : ''));
    expect(text.length).toBeGreaterThanOrEqual(minLength);
    expect(text.length).toBeLessThanOrEqual(maxLength);
  }
});

test.for([
  [String.raw`^[a-z]+\d+$`],
  [String.raw`^[a-z]+-[A-Z]+-\d+$`],
  [String.raw`^[a-z]+\d+[a-z]+\d+[a-z]+\d+$`],
])('a text of every exact length is built for %s, and its plain one is always the same', ([pattern]) => {
  for (let length = 6; length < 45; length++) {
    const schema = schemaOf(pattern, { minLength: length, maxLength: length });
    expect(findMatch(schema, 'plain')).toHaveLength(length);
    expect(findMatch(schema, 'random')).toHaveLength(length);
    expect(findMatch(schema, 'plain')).toBe(findMatch(schema, 'plain'));
  }
});

test('the plain match of an amount is small', () => {
  expect(findMatch(schemaOf(String.raw`^-?\d+(\.\d{2})?$`), 'plain')).toBe('1');
});

test('random matches do not repeat', () => {
  const keys = Array.from({ length: 200 }, () =>
    findMatch(schemaOf('^ord_[A-Z]+$', { maxLength: 16 }), 'random'),
  );
  expect(new Set(keys).size).toBe(200);
});

test.for(['(?i)[a-z', '^a{5}$', '^((a{9999}){9999}){9999}$', '^((){9999}){9999}$'])(
  '%s gives no text',
  (pattern) => {
    expect(findMatch(schemaOf(pattern, { maxLength: 4 }), 'random')).toBeUndefined();
  },
);
