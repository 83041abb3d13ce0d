/** What makes two requests the same request. Stored records are compared with this, so it must never change. */
import { digest, digestParts } from '../base/digest.js';
import type { Body } from './body.js';
import { type CallIds, readCalls } from './json-rpc.js';
import { pathOf, type RequestHead, requestHeader } from './messages.js';
import { rawPathOf, segmentsOf } from './paths.js';
import { pairName, steadyBody, steadyUrl, type Volatile } from './volatile.js';

/** What a keyed request needs of its body. */
export interface RequestDigest {
  fingerprint: string;
  /** Of a JSON-RPC request. They are left out of the fingerprint. */
  callIds: CallIds | undefined;
}

export function digestRequest(head: RequestHead, body: Body, ignore?: readonly Volatile[]): RequestDigest {
  const calls = readCalls(body);
  return {
    fingerprint: requestFingerprint(withSortedQuery(head), calls?.body ?? body, ignore),
    callIds: calls?.ids,
  };
}

export function requestFingerprint(head: RequestHead, whole: Body, ignore: readonly Volatile[] = []): string {
  const body = steadyBody(whole, ignore);
  // No line break can occur in the first three, so the parts cannot run together.
  const target = `${head.method}\n${hostNamesOf(head).join(' ')}\n${steadyUrl(head, ignore)}\n`;
  if (body.type === 'json') return digestParts([`${target}json`, body.canonical]);
  if (body.type === 'multipart') return digestParts([`${target}${body.mediaType}`, ...body.parts]);
  return digestParts([`${target}bytes`, body.bytes]);
}

/** A redelivered event may come to another host, with a new timestamp and signature anywhere but in its path. */
export function eventFingerprint(head: RequestHead): string {
  return digest(`${head.method}\n${pathOf(head)}\nevent`);
}

/** The request with its query's parameters in order of name. Those that make up one list or object keep their order. */
export function withSortedQuery(head: RequestHead): RequestHead {
  if (!head.url.includes('&')) return head;
  const path = pathOf(head);
  const pairs = head.url
    .slice(path.length + 1)
    .split('&')
    .map((pair) => ({ pair, root: pairName(pair).split(/[[.]/, 1)[0]?.toLowerCase() ?? '' }))
    .sort((a, b) => Number(a.root > b.root) - Number(a.root < b.root));
  return path === head.url ? head : { ...head, url: `${path}?${pairs.map(({ pair }) => pair).join('&')}` };
}

/** The request with one spelling of its path, so that an event is the same at `/hook` and `/hook/`. */
export function withPlainPath(head: RequestHead): RequestHead {
  return { ...head, url: `/${segmentsOf(rawPathOf(head)).map(encodeURIComponent).join('/')}` };
}

/**
 * The names that the client may have asked for: first the one that a proxy reports, if it differs. Not the port, since
 * one API may have several gateways on one machine.
 */
export function hostNamesOf(head: RequestHead): string[] {
  const own = hostName(requestHeader(head, 'host') ?? '');
  const header = requestHeader(head, 'x-forwarded-host');
  const forwarded = header === undefined ? own : hostName(header);
  return forwarded === own ? [own] : [forwarded, own];
}

function hostName(host: string): string {
  return host.replace(/:\d*$/, '').toLowerCase();
}
