/** How operations are named. Stored records are found by these ids, so the computation must never change. */

import { hash } from 'node:crypto';
import { digest } from '../../base/digest.js';
import { invalid, messageOf } from '../../base/errors.js';
import { definedIfGiven, or } from '../../base/options.js';
import { canonicalValue, quote } from '../../base/value-codec.js';
import type { RecordName } from '../store/store.js';

export const MAX_NAME_LENGTH = 1024;
/** NUL, which Postgres refuses, or half a surrogate pair, which every database would replace. */
// oxlint-disable-next-line no-control-regex
const UNSTORABLE = /[\0\p{Surrogate}]/u;
const VARIANT_DIGITS = '89ab';
const NO_INPUT = digest(canonicalValue(undefined));
const scopeOption = definedIfGiven(or('', validName));

export interface OperationName {
  /** The type of write, such as `charge`. */
  kind: string;
  /** Whose key it is: an account or tenant. Leave it out only if keys are unique across all of them. */
  scope?: string;
  /** The caller's name for the intent, best a business reference. Compared exactly. */
  key: string;
}

/** Checks a name that the user gave. */
export function readName(name: OperationName, fingerprint = ''): RecordName {
  const { kind, key } = name;
  assertName('kind', kind);
  assertName('key', key);
  const scope = readScope(name);
  return { id: operationId({ kind, scope, key }), kind, scope, key, fingerprint };
}

/** Gives '' for no scope. One that is given must have a value: `scope: user?.id` would put all strangers in one. */
export function readScope(given: { scope?: unknown }): string {
  return 'scope' in given ? scopeOption(given.scope, 'scope') : '';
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
    throw invalid(
      `input cannot be fingerprinted: ${messageOf(cause)}. Pass plain data, with every field that tells one intent from another.`,
      { cause },
    );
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

/** The same as an option's reader. */
export function validName(value: unknown, name: string): string {
  assertName(name, value);
  return value;
}

/** A version 8 UUID (RFC 9562), since that is the shape that other services accept as a key. */
function uuidOf(json: string): string {
  const hex = hash('sha256', json, 'hex');
  const variant = VARIANT_DIGITS[Number.parseInt(hex.charAt(16), 16) & 3];
  return [
    hex.slice(0, 8),
    hex.slice(8, 12),
    `8${hex.slice(13, 16)}`,
    `${variant}${hex.slice(17, 20)}`,
    hex.slice(20, 32),
  ].join('-');
}
