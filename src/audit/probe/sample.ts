/** A plausible value for a schema: its own example, or else a small and harmless one. */

import { randomUUID } from 'node:crypto';
import { unlessThrown } from '../../base/errors.js';
import type { RequestBody } from '../document/endpoint.js';
import { isNode, textOf } from '../document/files.js';
import type { JsonSchema } from '../document/schema.js';
import { findMatch, MAX_TEXT_LENGTH } from './pattern.js';

const MAX_DEPTH = 6;
/** Bounds on what a document can make us build. */
const MAX_VALUES = 2000;
const MAX_ITEMS = 1000;

/** The API may contact an address that it is given, so all addresses here are reserved for examples. */
const BY_FORMAT: Record<string, () => string> = {
  'date-time': () => new Date().toISOString(),
  date: () => new Date().toISOString().slice(0, 10),
  time: () => '12:00:00Z',
  uuid: () => randomUUID(),
  email: () => 'audit@example.com',
  uri: () => 'https://example.com/audit',
  url: () => 'https://example.com/audit',
  hostname: () => 'example.com',
  ipv4: () => '192.0.2.1',
  ipv6: () => '2001:db8::1',
  byte: () => 'YXVkaXQ=',
};

export function sampleBody({ example, schema, mediaType }: RequestBody): unknown {
  // An example may be JSON in a string.
  const mayBeJson = typeof example === 'string' && mediaType.includes('json');
  const value =
    (mayBeJson ? unlessThrown(() => JSON.parse(example)) : undefined) ?? example ?? sample(schema);
  // Some documents wrap the example with those of the other parameters.
  return isNode(value) && 'request_body' in value && !schema.properties.has('request_body')
    ? value.request_body
    : value;
}

export function sample(schema: JsonSchema, name = '', depth = 0, budget = { values: MAX_VALUES }): unknown {
  if (schema.example !== undefined) return schema.example;
  const mayNest = --budget.values > 0 && depth < MAX_DEPTH;
  switch (schema.type) {
    case 'array': {
      const length = mayNest ? Math.min(schema.number('minItems') || 1, MAX_ITEMS) : 0;
      return Array.from({ length }, () => sample(schema.items, name, depth + 1, budget));
    }
    case 'object': {
      // Many documents mark nothing as required, and an empty body would then do nothing.
      const wanted = ([member, { type, example }]: [string, JsonSchema]): boolean =>
        schema.required.size > 0
          ? schema.required.has(member)
          : depth < 2 || type !== 'object' || example !== undefined;
      const members = mayNest ? [...schema.properties].filter(wanted) : [];
      return Object.fromEntries(
        members.map(([member, each]) => [member, sample(each, member, depth + 1, budget)]),
      );
    }
    case 'integer':
    case 'number':
      return sampleNumber(schema);
    case 'boolean':
      return true;
    default:
      return schema.type === '' && depth === 0 && !name ? {} : sampleText(schema, name);
  }
}

function sampleNumber(schema: JsonSchema): number {
  const above = schema.number('exclusiveMinimum');
  const below = schema.number('exclusiveMaximum');
  const open = schema.keywords.exclusiveMinimum === true ? 1 : 0;
  const least = above === undefined ? (schema.number('minimum') ?? 0) + open : above + 1;
  const step = schema.number('multipleOf') || 1;
  const most = below === undefined ? (schema.number('maximum') ?? Infinity) : below - (below > 1 ? 1 : 0.5);
  return Math.min(Math.ceil(Math.max(least, 1) / step) * step, most);
}

function sampleText(schema: JsonSchema, name: string): string {
  const format =
    textOf(schema.keywords.format) || (/email$/i.test(name) ? 'email' : /url$/i.test(name) ? 'url' : '');
  if (Object.hasOwn(BY_FORMAT, format)) return BY_FORMAT[format]?.() ?? '';
  if (/currency/i.test(name)) return 'USD';
  return (
    findMatch(schema, 'plain') ??
    'audit'
      .padEnd(Math.min(schema.number('minLength') ?? 0, MAX_TEXT_LENGTH), 'x')
      .slice(0, schema.number('maxLength'))
  );
}
