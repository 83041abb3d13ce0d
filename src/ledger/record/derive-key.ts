import { hash } from 'node:crypto';
import { invalid } from '../../base/errors.js';
import { MAX_HEADER_KEY_LENGTH } from '../../base/key-rules.js';
import { isA } from '../../base/realms.js';

export type KeyPart = string | number | bigint | boolean | Date;

/**
 * One key from several business fields: `deriveKey('refund', 42, 'a:b')` is `refund:42:a%3Ab`.
 *
 * `42`, `42n` and `'42'` are the same part, since one id often arrives as a number from JSON and as a string from
 * a database, and two keys for it would mean two effects. The key is always fit for an HTTP header.
 */
export function deriveKey(...parts: [KeyPart, ...KeyPart[]]): string {
  const key = parts.map((part, index) => escapePart(textOf(part, index + 1))).join(':');
  if (key === '') throw invalid('deriveKey needs at least one part that is not empty.');
  // No part can hold a bare `=`, so the long form meets no short one.
  return key.length > MAX_HEADER_KEY_LENGTH ? `sha256=${hash('sha256', key, 'hex')}` : key;
}

function textOf(part: unknown, position: number): string {
  if (typeof part === 'string') return part;
  if (typeof part === 'bigint' || typeof part === 'boolean') return String(part);
  if (typeof part === 'number' && Math.abs(part) <= Number.MAX_SAFE_INTEGER) return String(part);
  if (isA(part, 'Date') && !Number.isNaN(part.getTime())) return part.toISOString();
  const found = typeof part === 'number' || part == null ? String(part) : `an unusable ${typeof part}`;
  throw invalid(
    `Part ${position} of deriveKey is ${found}. Give a string, a bigint, a boolean, a date or a number below 2^53.`,
  );
}

function escapePart(text: string): string {
  try {
    return encodeURIComponent(text);
  } catch (cause) {
    throw invalid('A part of deriveKey holds half a surrogate pair.', { cause });
  }
}
