/** How format 1 told callers apart. Records that it wrote are compared in this way, so this must never change. */
import { digest } from '../base/digest.js';
import { type RequestHead, requestHeader } from './messages.js';
import type { Rules } from './rules.js';

const IDENTIFYING =
  /auth|token|key|secret|session|cookie|user|tenant|account|jwt|oidc|cert|email|principal|client-id/;
const NOT_IDENTIFYING = /user-agent|[cx]srf|^idempotency-key$|^sec-fetch-user$/;
const CSRF_COOKIE = /[cx]srf|antiforgery/i;
const ANALYTICS_COOKIE =
  /^(?:_ga(?:_.*)?|_gid|_gat(?:_.*)?|_gcl_.*|_gac_.*|__utm.|_fb[pc]|_hj[A-Z].*|_pk_.*|_clck|_clsk|_uet[sv]id|_ttp|_dd_s|ajs_anonymous_id|(?:amp|AMP)_[\da-f]+|mp_.*_mixpanel|ph_.*_posthog|__hs(?:tc|sc|src)|hubspotutk|__cf_bm|AWSALB(?:TG)?(?:CORS)?)$/;

export function formerCallerFingerprint(
  head: RequestHead,
  { callers, key }: Rules,
  operationId: string,
): string {
  const keyHeaders = key.flatMap((source) => ('header' in source ? source.header.toLowerCase() : []));
  const lines: string[] = [];
  for (const name in head.headers) {
    const counts =
      callers.credentialHeaders?.includes(name) || (IDENTIFYING.test(name) && !NOT_IDENTIFYING.test(name));
    if (!counts || keyHeaders.includes(name)) continue;
    const whole = requestHeader(head, name) ?? '';
    const value = name === 'cookie' ? identifyingCookies(whole, callers.credentialCookies) : whole;
    if (value) lines.push(`${name}:${value}`);
  }
  return lines.length === 0 ? '' : digest(`${operationId}\n${lines.sort().join('\n')}`);
}

function identifyingCookies(header: string, only: readonly string[] | undefined): string {
  const cookies = header
    .split(';')
    .map((cookie) => ({ name: cookie.split('=', 1)[0]?.trim() ?? '', cookie: cookie.trim() }));
  const named = cookies.filter(({ name }) => only?.includes(name));
  const usual = cookies.filter(({ name }) => !ANALYTICS_COOKIE.test(name) && !CSRF_COOKIE.test(name));
  return (named.length > 0 ? named : usual)
    .sort((a, b) => Number(a.name > b.name) - Number(a.name < b.name))
    .map(({ cookie }) => cookie)
    .join(';');
}
