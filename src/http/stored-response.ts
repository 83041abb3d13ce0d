import { validateHeaderName, validateHeaderValue } from 'node:http';
import { invalid, messageOf, type Outcome } from '../base/errors.js';
import { isA } from '../base/realms.js';
import { decodeValue } from '../base/value-codec.js';
import type { CallerDigests } from './caller.js';
import type { CallIds } from './json-rpc.js';
import { endToEnd, type HeaderList, type HttpResponse, headerValue, withoutHeaders } from './messages.js';
import type { RedirectTarget } from './redirects.js';

/** Credentials, which are for the first caller alone, and what each answer sets afresh. */
const NEVER_STORED = new Set([
  'set-cookie',
  'set-cookie2',
  'authorization',
  'authentication-info',
  'content-length',
]);

/** A response as a check or a person gives it. A body that is neither text nor bytes is sent as JSON. */
export interface ResponseLike {
  status: number;
  headers?: Record<string, string | string[]> | HeaderList;
  body?: unknown;
}

/** An operation's result: the response, and what its retries need to know of it. A stored format. */
export interface StoredResponse extends ResponseLike {
  callIds?: CallIds | undefined;
  /** For the `Idempotency-Outcome` header. */
  outcome?: Outcome | undefined;
  /** Those that the response set. */
  cookies?: CallerDigests | undefined;
  /** The digest of the unverified delivery that this answered. */
  delivery?: string | undefined;
  redirect?: RedirectTarget | undefined;
}

export function readStored(result: Uint8Array | null | undefined): StoredResponse | undefined {
  return result ? ((decodeValue(result) as StoredResponse | null) ?? undefined) : undefined;
}

/** The value that is kept as an operation's result. */
export function toStored({ status, headers, body }: HttpResponse): ResponseLike {
  return { status, headers: withoutHeaders(headers, NEVER_STORED), body };
}

/** A response that is fit to send. Throws if `value` describes none. */
export function toResponse(value: unknown): HttpResponse {
  const { status, headers: given = [], body = '' } = (value ?? {}) as ResponseLike;
  if (!Number.isInteger(status) || status < 200 || status > 599) {
    throw invalid('A response needs a "status" from 200 to 599.');
  }
  const headers = withoutHeaders(endToEnd(validHeaders(given)), NEVER_STORED);
  if (isA(body, 'Uint8Array')) return { status, headers, body };
  if (typeof body === 'string') return { status, headers, body: Buffer.from(body) };
  if (!headerValue(headers, 'content-type')) headers.push(['Content-Type', 'application/json']);
  return { status, headers, body: Buffer.from(JSON.stringify(body)) };
}

function validHeaders(given: NonNullable<ResponseLike['headers']>): HeaderList {
  try {
    const headers: HeaderList = [];
    for (const [name, values] of Array.isArray(given) ? given : Object.entries(given)) {
      validateHeaderName(name);
      for (const value of Array.isArray(values) ? values : [values]) {
        validateHeaderValue(name, value);
        headers.push([name, String(value)]);
      }
    }
    return headers;
  } catch (cause) {
    throw invalid(`A response's "headers" are not valid: ${messageOf(cause)}`, { cause });
  }
}
