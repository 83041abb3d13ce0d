import { type HeaderList, type HttpResponse, headerValue, withoutHeaders } from '../http/messages.js';
import { NO_SCOPE } from '../http/naming.js';
import { problem } from '../http/problems.js';
import type { ClientCall } from './server.js';
import { ask } from './side-request.js';
import { forwardedHeaders } from './upstream.js';

const AUTH_TIMEOUT_MS = 5000;
const DEFAULT_AUTH_SCOPE_HEADER = 'Idempotency-Scope';
/** The auth endpoint gets no body, and learns of the request from us alone. */
const NOT_FOR_AUTH = new Set(['content-length', 'content-encoding', 'x-forwarded-method', 'x-forwarded-uri']);

export interface ScopeOptions {
  authUrl?: URL;
  /** Of the request or, with `authUrl`, of that endpoint's answer. */
  scopeHeader?: string;
}

export type ScopeOf = (call: ClientCall) => Promise<string | undefined | HttpResponse>;

/** Where the scope comes from, in words that a store remembers. The auth endpoint may move, so its URL is left out. */
export function describeScope({ authUrl, scopeHeader }: ScopeOptions): string {
  const flags = [authUrl && '--auth-url', scopeHeader && `--scope-header ${scopeHeader.toLowerCase()}`];
  return flags.filter(Boolean).join(' and ') || NO_SCOPE;
}

/** How to tell whose request it is. Undefined if nothing was configured. */
export function scopeReader({ authUrl, scopeHeader }: ScopeOptions): ScopeOf | undefined {
  if (authUrl) return (call) => askAuth(authUrl, scopeHeader ?? DEFAULT_AUTH_SCOPE_HEADER, call);
  if (!scopeHeader) return undefined;
  const name = scopeHeader.toLowerCase();
  return async ({ request }) => {
    // Two values mean that the client's own got past the proxy.
    const values = request.headersDistinct[name];
    return values?.length === 1 ? values[0] : undefined;
  };
}

/** Forward auth, as nginx and Traefik do it: a 2xx lets the request in, and a 3xx or 4xx goes to the client. */
async function askAuth(
  url: URL,
  scopeHeader: string,
  { request, head }: ClientCall,
): Promise<string | HttpResponse> {
  const name = scopeHeader.toLowerCase();
  const headers: HeaderList = [
    ...withoutHeaders(forwardedHeaders(request), new Set([...NOT_FOR_AUTH, name])),
    ['X-Forwarded-Method', head.method],
    ['X-Forwarded-Uri', head.url],
  ];
  try {
    const answer = await ask(url, { method: 'GET', headers, signal: AbortSignal.timeout(AUTH_TIMEOUT_MS) });
    if (answer.status >= 300 && answer.status < 500) return answer;
    if (answer.status >= 500) throw new Error(`The auth endpoint answered ${answer.status}.`);
    const scope = headerValue(answer.headers, name);
    if (scope) return scope;
    return problem('scope-missing', { cause: `The auth endpoint's answer has no ${scopeHeader} header.` });
  } catch (cause) {
    return problem('unavailable', { reason: 'The caller could not be identified just now.', cause });
  }
}
