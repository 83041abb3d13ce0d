import { invalid } from '../base/errors.js';
import { checkHeaderKey } from '../base/key-rules.js';
import { uuidFromHex } from '../base/uuid.js';

/** Puts a call's key in its headers: the caller's, or else a new one if it needs one. */
export function putKey(
  headers: Headers,
  name: string,
  given: string | undefined,
  isNeeded: boolean,
): string | undefined {
  const inHeader = headers.get(name) ?? undefined;
  const own = given ?? inHeader;
  if (inHeader !== undefined && inHeader !== own) {
    throw invalid(`idempotencyKey and the ${name} header differ. Give one of them.`);
  }
  if (own === undefined && !isNeeded) return undefined;
  const key = own === undefined ? randomKey() : checked(own);
  headers.set(name, key);
  return key;
}

function checked(key: string): string {
  // A header loses the spaces around its value, which would make two keys one.
  const reading = key === key.trim() ? checkHeaderKey(key) : { fault: 'begins or ends with a space' };
  if ('fault' in reading) throw invalid(`The idempotency key ${reading.fault}.`);
  return key;
}

export function randomKey(): string {
  // A page served over plain HTTP has no `randomUUID`.
  return crypto.randomUUID?.() ?? uuidFromHex(hexOf(crypto.getRandomValues(new Uint8Array(16))));
}

export function hexOf(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');
}
