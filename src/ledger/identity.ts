/** How operations are named. Stored records are found by these ids, so the computation must never change. */

import { hash } from 'node:crypto';
import { digest } from '../base/digest.js';
import { invalid, messageOf } from '../base/errors.js';
import { readUuid } from '../base/uuid.js';
import { canonicalValue, quote } from '../base/value-codec.js';
import type { RecordName } from './store.js';

export const MAX_NAME_LENGTH = 1024;
/** NUL, which Postgres refuses, or half a surrogate pair, which every database would replace. */
// oxlint-disable-next-line no-control-regex
const UNSTORABLE = /[\0\p{Surrogate}]/u;
const bytes = new Uint8Array(16);
const NO_INPUT = digest(canonicalValue(undefined));

export interface OperationName {
  /** The type of write, such as `charge`. */
  kind: string;
  /** Whose key it is: an account or tenant. Leave it out only if keys are unique across all of them. */
  scope?: string;
  /** The caller's name for the intent, best a business reference. Compared exactly. */
  key: string;
}

/** Checks a name that the user gave. */
export function readName({ kind, scope = '', key }: OperationName, fingerprint = ''): RecordName {
  assertName('kind', kind);
  assertName('key', key);
  if (scope !== '') assertName('scope', scope);
  return { id: operationId({ kind, scope, key }), kind, scope, key, fingerprint };
}

export function operationId({ kind, scope = '', key }: OperationName): string {
  return uuidOf(`[${quote(kind)},${quote(scope)},${quote(key)}]`);
}

export function stepId(parentId: string, name: string): string {
  return uuidOf(JSON.stringify([parentId, name]));
}

export function fingerprintOf(input: unknown): string {
  if (input === undefined) return NO_INPUT;
  try {
    return digest(canonicalValue(input));
  } catch (cause) {
    throw invalid(`input cannot be fingerprinted: ${messageOf(cause)}. Pass plain data.`, { cause });
  }
}

/** Why `value` cannot be a kind, scope, key or step name, if it cannot. */
export function faultInName(value: unknown): string | undefined {
  if (typeof value !== 'string') return `must be a string, not ${value === null ? 'null' : typeof value}`;
  if (value === '') return 'must not be empty';
  if (value.length > MAX_NAME_LENGTH) return `may have ${MAX_NAME_LENGTH} characters, not ${value.length}`;
  return UNSTORABLE.test(value) ? 'must not hold a NUL or half a surrogate pair' : undefined;
}

export function assertName(what: string, value: unknown): asserts value is string {
  const fault = faultInName(value);
  if (fault) throw invalid(`${what} ${fault}.`);
}

/** A version 8 UUID (RFC 9562), since that is the shape that other services accept as a key. */
function uuidOf(json: string): string {
  const sum = hash('sha256', json, 'binary');
  for (let at = 0; at < 16; at++) bytes[at] = sum.charCodeAt(at);
  bytes[6] = (sum.charCodeAt(6) & 0x0f) | 0x80;
  bytes[8] = (sum.charCodeAt(8) & 0x3f) | 0x80;
  return readUuid(bytes, 0);
}
