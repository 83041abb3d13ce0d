/** What the answer to a write says about its effect. The gateway, the middleware and the client all read it here. */
import { parseList } from 'structured-headers';
import type { Outcome } from '../base/errors.js';
import { oneOrMore, wholeNumber } from '../base/options.js';
import type { Answer } from './failures.js';

/** An outcome, where the answer states or proves one. The rest say less. */
export type Meaning =
  | Outcome
  /** A 2xx or a 303. */
  | 'success'
  /** An ordinary refusal, such as a 404 or a declined card. */
  | 'refusal'
  /** A redirect, or a bare 401, 403 or 429. Apps send these before any work, and also after a write. */
  | 'unclear';

/** What an API's owner says of its statuses. */
export interface StatusLists {
  /** It gives these only before any work. */
  notApplied?: readonly number[] | undefined;
  /** It gives these only once the write is done. */
  applied?: readonly number[] | undefined;
}

/** Reads one of those lists. A success is never a refusal. */
export const statusList = oneOrMore(wholeNumber(300, 599));

export interface Circumstances extends StatusLists {
  /** The request's `Authorization` header, and the time at which the request was sent or arrived. */
  credentials?: { authorization: string | null | undefined; atMs: number } | undefined;
  /** The handler may have written and then passed on another service's answer, which is no proof of anything. */
  mayFollowWrite?: boolean;
}

/** The errors of RFC 9209 that a proxy meets before it has forwarded any of the request. */
const BEFORE_FORWARDING = new Set([
  'dns_timeout',
  'dns_error',
  'destination_not_found',
  'destination_unavailable',
  'destination_ip_prohibited',
  'destination_ip_unroutable',
  'connection_refused',
  'connection_timeout',
  'connection_limit_reached',
  'tls_certificate_error',
  'http_request_denied',
]);
const BEARER_JWT = /^(?:bearer|dpop|jwt) +[\w-]+\.([\w-]+)\.[\w-]*$/i;

export function meaningOf(answer: Answer, circumstances: Circumstances = {}): Meaning {
  const { status } = answer;
  const declared = declaredOutcome(answer);
  if (declared) return declared;
  if (status < 300) return 'success';
  if (circumstances.applied?.includes(status)) return 'applied';
  if (circumstances.notApplied?.includes(status)) return 'not-applied';
  if (status === 303) return 'success';
  const saysNoWork = saysNoWorkWasDone(answer, circumstances);
  if (saysNoWork && !circumstances.mayFollowWrite) return 'not-applied';
  // Timeout middleware sends 408 while the handler goes on, and 499 stands for a client that left meanwhile.
  if (status >= 500 || status === 408 || status === 499) return 'unknown';
  const isRedirect = status < 400 && status !== 304;
  return saysNoWork || isRedirect || status === 401 || status === 403 || status === 429
    ? 'unclear'
    : 'refusal';
}

export function declaredOutcome({ headers }: Answer): Outcome | undefined {
  const value = headers?.get('idempotency-outcome')?.trim().toLowerCase();
  if (!value) return undefined;
  // A value that we cannot read, such as two that disagree, is still a warning.
  return value === 'applied' || value === 'not-applied' ? value : 'unknown';
}

/** Whether the server marks the answer as its record of the key, which speaks for earlier attempts too. */
export function isReplay(answer: Answer): boolean {
  return headerFlag(answer, ['idempotent-replayed', 'idempotency-replayed']) === true;
}

/** The first of these headers that says true or false. */
export function headerFlag({ headers }: Answer, names: string[]): boolean | undefined {
  for (const name of names) {
    const value = headers?.get(name)?.trim().toLowerCase();
    if (value === 'true' || value === 'false') return value === 'true';
  }
  return undefined;
}

function saysNoWorkWasDone({ status, headers }: Answer, { credentials }: Circumstances): boolean {
  if (status === 421 || status === 425) return true;
  if (status === 429 && headers?.get('retry-after')) return true;
  if (status === 401 && (headers?.get('www-authenticate') || hadExpired(credentials))) return true;
  return status >= 400 && wasNeverForwarded({ status, headers });
}

function hadExpired(credentials: Circumstances['credentials']): boolean {
  const payload = BEARER_JWT.exec(credentials?.authorization ?? '')?.[1];
  if (!credentials || !payload) return false;
  try {
    const { exp } = JSON.parse(atob(payload.replaceAll('-', '+').replaceAll('_', '/'))) as { exp?: unknown };
    return typeof exp === 'number' && exp * 1000 <= credentials.atMs;
  } catch {
    return false;
  }
}

/** Whether a proxy says that the app saw nothing. Only the first in the list, which is nearest to the app, can know. */
export function wasNeverForwarded({ headers }: Answer): boolean {
  const proxyStatus = headers?.get('proxy-status');
  if (!proxyStatus) return false;
  try {
    const error = parseList(proxyStatus)[0]?.[1].get('error') as { toString(): string } | undefined;
    return BEFORE_FORWARDING.has(String(error));
  } catch {
    return false;
  }
}
