/**
 * A client that follows a 307 or 308 sends the same key to another URL. The redirect is recorded, since its handler may
 * have written, and its record says which request may follow. That one is an operation of its own.
 */
import { stepId } from '../ledger/front.js';
import { hostNamesOf } from './fingerprint.js';
import { type HttpResponse, headerValue, type RequestHead, requestHeader } from './messages.js';

/** The request that follows a redirect. A stored format. */
export interface RedirectTarget {
  /** Of its method, path, query and body. */
  fingerprint: string;
  host: string;
  /** Set if nothing else tells it from the first request. */
  scheme?: string;
  port?: string;
}

/** Fingerprints the request at hand as if it had this head. */
type Fingerprinter = (head: RequestHead) => string;

const SCHEME_HEADERS = [
  'x-forwarded-proto',
  'x-forwarded-scheme',
  'x-scheme',
  'x-url-scheme',
  'cloudfront-forwarded-proto',
  'forwarded',
  'cf-visitor',
  'x-forwarded-ssl',
  'front-end-https',
];

export const REDIRECT_STEP = 'retrysafe:redirect';

/** The id of the operation that follows a redirect, from the id of the one that answered with it. */
export function idAfter(redirectId: string): string {
  return stepId(redirectId, REDIRECT_STEP);
}

/** Undefined unless `response` sends the request somewhere else. */
export function redirectTargetOf(
  head: RequestHead,
  { status, headers }: HttpResponse,
  isEvent: boolean,
  fingerprintOf: Fingerprinter,
): RedirectTarget | undefined {
  // Senders of webhooks follow no redirect, but after a 301 or 302 too, someone corrects the URL and delivers again.
  const keepsRequest = status === 307 || status === 308 || (isEvent && (status === 301 || status === 302));
  const location = keepsRequest ? headerValue(headers, 'location') : undefined;
  if (location === undefined) return undefined;
  const hosts = hostNamesOf(head);
  const here = `${schemeOf(head)}//${hosts[0] || 'localhost'}:${portOf(head)}${head.url}`;
  if (!URL.canParse(location, here)) return undefined;

  const { protocol, hostname, port, pathname, search } = new URL(location, here);
  const url = pathname + search;
  const target = { fingerprint: fingerprintOf({ method: head.method, url, headers: {} }), host: hostname };
  if (!leadsTo(target, head, fingerprintOf)) return target;
  if (protocol !== schemeOf(head)) return { ...target, scheme: protocol };
  // A redirect to the very same URL has no second request: following it is a retry.
  return port === portOf(head) ? undefined : { ...target, port };
}

export function leadsTo(target: RedirectTarget, head: RequestHead, fingerprintOf: Fingerprinter): boolean {
  const { fingerprint, host, scheme = schemeOf(head), port = portOf(head) } = target;
  if (!hostNamesOf(head).includes(host) || scheme !== schemeOf(head) || port !== portOf(head)) return false;
  return fingerprint === fingerprintOf({ method: head.method, url: head.url, headers: {} });
}

/** As the client used it, which a proxy that ends TLS reports in one of several ways. */
function schemeOf(head: RequestHead): string {
  const reported = SCHEME_HEADERS.map((name) => requestHeader(head, name)).filter(
    (value) => value !== undefined,
  );
  return head.secure || reported.some((value) => /\bhttps\b|^on$/i.test(value)) ? 'https:' : 'http:';
}

/** Empty for a scheme's usual port, as in a URL. */
function portOf(head: RequestHead): string {
  return /:(?!80$|443$)(\d+)$/.exec(requestHeader(head, 'host') ?? '')?.[1] ?? '';
}
