import { randomBytes, randomInt, randomUUID } from 'node:crypto';
import { isUuid } from '../../base/bytes.js';
import type { JsonSchema } from '../document/schema.js';
import { findMatch, fits } from './pattern.js';

/** A value that no earlier request has used, as a key or as a resource's name. */
export function uniqueValue(schema: JsonSchema | undefined): string | number {
  if (/integer|number/.test(schema?.type ?? '')) return randomInt(1e9, 2e9);
  const uuid = randomUUID();
  if (!schema) return uuid;
  const hex = randomBytes(128).toString('hex');
  const length = Math.min(
    Math.max(32, schema.number('minLength') ?? 0),
    schema.number('maxLength') ?? Infinity,
  );
  return (
    [uuid, hex.slice(0, length)].find((text) => fits(text, schema)) ?? findMatch(schema, 'random') ?? uuid
  );
}

/** A text like `value` that no earlier request has used, as far as its format allows. */
export function uniqueText(value: string, schema: JsonSchema | undefined): string {
  if (isUuid(value.toLowerCase())) return randomUUID();
  const tag = randomBytes(4).toString('hex');
  if (/^[^@\s]+@[^@\s]+$/.test(value)) return value.replace('@', `-${tag}@`);
  if (schema?.keywords.format || /^\d{4}-\d\d-\d\d/.test(value)) return value;
  const room = schema?.number('maxLength') ?? Infinity;
  // The tag goes near the front, so that the new text does not look like the old one with something appended.
  const text = `${value.slice(0, 1)}${tag}${value.slice(1)}`.slice(0, room);
  return !schema?.keywords.pattern || fits(text, schema) ? text : (findMatch(schema, 'random') ?? value);
}
