/** What the ledger keeps of a write: enough to send it again, and no credential. A stored format. */

import { hexOf } from '../base/bytes.js';
import { invalid } from '../base/errors.js';
import { bytesOf } from './body.js';
import type { FetchCall } from './call.js';

export interface SavedRequest {
  method: string;
  /** The values of `withheld.query` are blank. */
  url: string;
  headers: [name: string, value: string][];
  /** The names of what was left out, and must be supplied to send it again. */
  withheld: { headers: string[]; query: string[] };
  body: Uint8Array | undefined;
  /** The idempotency key, if one was sent. */
  key: string | undefined;
  honoursKeys: boolean;
  idempotent: boolean | undefined;
  scope: string | undefined;
  redirect: RequestInit['redirect'];
  /** Just before the first attempt, in milliseconds since 1970. */
  sentAt: number;
}

export interface RequestSnapshot {
  saved: SavedRequest;
  /** What tells a retry from a reused key. */
  input: unknown;
  /** What was withheld, for `callerOf`. Never stored. */
  credentials: string;
}

/** Leaves room for the headers within the limit on what an operation may save. */
const MAX_SAVED_BODY_BYTES = 512 * 1024;

/** A credential may be in a header of any name, so only those known to hold none are saved. */
const PLAIN_HEADER = /^(?:accept(?:-.+)?|content-.+|if-.+|prefer|user-agent|.+-version)$/;
/** Tracing headers and the like describe one transmission. They are neither saved nor needed to resume. */
const PASSING_HEADER =
  /^(?:content-length|trace(?:parent|state)|baggage|b3|sentry-trace|(?:x-)?(?:request|correlation)-id|x-(?:b3|datadog|stainless)-.+|x-amzn-trace-id|x-stripe-client-.+)$/;
const SECRET_PARAMETER = /auth|token|key|secret|session|sig|pass|pwd|credential|jwt|hmac|^(?:code|appid)$/i;
/** Words that match `SECRET_PARAMETER` by accident. Withholding them would leave their values out of the fingerprint. */
const ORDINARY_WORD = /author(?!i[sz])|(?<![a-z])(?:as|con|de|re)sign|keyword|passenger/gi;

export async function snapshotOf(call: FetchCall): Promise<RequestSnapshot> {
  const { facts, settings, init } = call;
  const body = await savedBody(call);
  const withheld: SavedRequest['withheld'] = { headers: [], query: [] };
  const secrets: string[] = [];
  const headers: SavedRequest['headers'] = [];
  const alsoSaved = settings.options.saveHeaders?.map((name) => name.toLowerCase());
  for (const [name, value] of call.headers) {
    if (name === settings.keyHeader || name === settings.attemptHeader || PASSING_HEADER.test(name)) continue;
    if (PLAIN_HEADER.test(name) || alsoSaved?.includes(name)) {
      headers.push([name, value]);
    } else {
      withheld.headers.push(name);
      secrets.push(`${name}:${value}`);
    }
  }
  // `fetch` adds this itself, but not to the bytes that are sent on resuming.
  const implied =
    typeof call.body === 'string' ? 'text/plain;charset=UTF-8' : (call.body as Blob | undefined)?.type;
  if (implied && !call.headers.has('content-type')) headers.push(['content-type', implied]);
  const url = mapQuery(call.href, (name, value) => {
    if (!SECRET_PARAMETER.test(name.replace(ORDINARY_WORD, ' '))) return undefined;
    withheld.query.push(name);
    secrets.push(`${name}=${value}`);
    return '';
  });
  const { method, key, honoursKeys = false, idempotent } = facts;
  const scope = init.scope ?? settings.options.scope;
  const redirect = init.redirect ?? (typeof call.input === 'string' ? undefined : call.input.redirect);
  return {
    saved: {
      method,
      url,
      headers,
      withheld,
      body,
      key,
      honoursKeys,
      idempotent,
      scope,
      redirect,
      sentAt: Date.now(),
    },
    input: [method, url, withoutBoundary(body, call.headers.get('content-type'))],
    credentials: JSON.stringify(secrets),
  };
}

/** A digest of the credentials, salted so that the store cannot be searched for a known token. */
export async function callerOf({ credentials }: RequestSnapshot, salt: string): Promise<string> {
  const bytes = new TextEncoder().encode(`${salt}\n${credentials}`);
  return hexOf(new Uint8Array(await crypto.subtle.digest('SHA-256', bytes), 0, 16));
}

/** Replaces the values for which `replace` gives one, and leaves every other byte of the query as it is. */
export function mapQuery(href: string, replace: (name: string, value: string) => string | undefined): string {
  const url = new URL(href);
  url.hash = '';
  url.search = url.search.replace(/(?<=^\?|&)([^&=]+)=[^&]*/g, (pair, spelled: string) => {
    const [[name, value] = ['', '']] = new URLSearchParams(pair);
    const replaced = replace(name, value);
    return replaced === undefined ? pair : `${spelled}=${encodeURIComponent(replaced)}`;
  });
  return url.href;
}

async function savedBody({ body, facts }: FetchCall): Promise<Uint8Array | undefined> {
  const advice = 'Send it with a client that has no ledger.';
  if (!facts.resendable) throw invalid(`A body that is a stream cannot be saved in the ledger. ${advice}`);
  if (body === undefined) return undefined;
  const blob = new Blob([body]);
  if (blob.size <= MAX_SAVED_BODY_BYTES) return bytesOf(blob);
  throw invalid(
    `The body has ${blob.size} bytes, and the ledger saves ${MAX_SAVED_BODY_BYTES} at most. ${advice}`,
  );
}

/** A form gets a new boundary on each call, so the boundary is left out of the fingerprint. */
function withoutBoundary(body: Uint8Array | undefined, type: string | null): unknown {
  const boundary = /^multipart\/.*;\s*boundary="?([^";]+)/i.exec(type ?? '')?.[1];
  return body && boundary ? new TextDecoder('latin1').decode(body).split(`--${boundary}`) : body;
}
