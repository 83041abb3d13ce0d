/** The two headers that the client adds to a request: the attempt's number and the idempotency key. */

import { hexOf, uuidFromHex } from '../base/bytes.js';
import { invalid } from '../base/errors.js';
import { checkHeaderKey } from '../base/key-rules.js';
import { currentPage } from './url.js';

/** Holds the attempt's number, which counts from 1. */
export const ATTEMPT_HEADER = 'Retrysafe-Attempt';

/** A `Headers`, or Node's object of lower-case names. */
export type ServedHeaders = Pick<Headers, 'get'> | Record<string, string | string[] | undefined>;

/** The attempt number in a received request's headers, or 1 if it has none. */
export function attemptNumberOf(headers: ServedHeaders | undefined, lowerCaseName: string): number {
  if (!headers) return 1;
  const value =
    typeof headers.get === 'function'
      ? headers.get(lowerCaseName)
      : (headers as Record<string, unknown>)[lowerCaseName];
  return typeof value === 'string' && /^[1-9]\d{0,5}$/.test(value) ? Number(value) : 1;
}

/** From a page to another origin, a header of ours would need the API's consent (CORS), or the request fails. */
export function mayAddHeader(origin: string): boolean {
  return (currentPage()?.origin ?? origin) === origin;
}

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
