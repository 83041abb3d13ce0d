/**
 * Who is calling, for an API that names no scope. Every header and cookie counts, unless it is known to say nothing
 * about the caller: one that we took for harmless by mistake would give a tenant another's response.
 */
import { digest } from '../base/digest.js';
import { isHarmlessCookie, isHarmlessHeader, looksLikeCredential } from './harmless-names.js';
import { type HeaderList, hasName, queryOf, type RequestHead, requestHeader } from './messages.js';
import type { Rules } from './rules.js';

/** By name, such as `authorization` or `cookie sid`, a short digest of each value. A stored format. */
export type CallerDigests = Record<string, string>;

/** 66 bits, which nobody can guess by sending requests. */
const DIGEST_LENGTH = 11;
const COOKIE = 'cookie ';

/** The parts of one request that tell its caller from others. */
export class Caller {
  /** By the names that `CallerDigests` uses. */
  readonly #values = new Map<string, string>();
  readonly #rules: Rules;
  /** The request has one of the cookies that the owner named, so the others do not count. */
  readonly #hasNamedCookie: boolean;

  constructor(head: RequestHead, rules: Rules) {
    this.#rules = rules;
    const cookies = pairsOf(requestHeader(head, 'cookie'), ';');
    this.#hasNamedCookie = cookies.some(([name]) => rules.callers.credentialCookies?.includes(name));
    for (const name in head.headers) if (name !== 'cookie') this.#add(name, requestHeader(head, name) ?? '');
    for (const [name, value] of cookies) this.#add(COOKIE + name, value);
    // Tracing data changes on each retry, but some apps put the tenant in it.
    for (const [name, value] of pairsOf(requestHeader(head, 'baggage'), ','))
      if (looksLikeCredential(name) && !name.startsWith('sentry-')) this.#add(`baggage ${name}`, value);
    // The other parameters are in the request's own fingerprint.
    for (const part of rules.ignore) {
      if (!('query' in part) || !looksLikeCredential(part.query)) continue;
      for (const value of queryOf(head).getAll(part.query)) this.#add(`query ${part.query}`, value);
    }
  }

  /** The same for all the requests of one account, as near as can be told. It holds secrets, so it is never stored. */
  account(): string {
    const credentials = [...this.#values].filter(([name]) => looksLikeCredential(name));
    return linesOf(credentials.length > 0 ? credentials : [...this.#values]);
  }

  /**
   * One digest of it all. Here and below the operation's id is the salt, so that the store cannot be searched for a
   * known token, nor two records be linked to one caller.
   */
  fingerprint(operationId: string): string {
    return this.#values.size === 0 ? '' : digest(`${operationId}\n${linesOf([...this.#values])}`);
  }

  digests(operationId: string): CallerDigests | undefined {
    return this.#values.size === 0 ? undefined : digestsOf(operationId, [...this.#values]);
  }

  /** The names of what has changed since an operation's first request, other than to a cookie that its answer `set`. */
  changesSince(operationId: string, first: CallerDigests = {}, set: CallerDigests = {}): string[] {
    const now = this.digests(operationId) ?? {};
    const wasSet = (name: string): boolean => Object.hasOwn(set, name) && now[name] === set[name];
    return Object.keys({ ...first, ...now }).filter(
      (name) => this.#counts(name) && now[name] !== first[name] && !wasSet(name),
    );
  }

  /** Repeats keep their order: of two cookies with one name, servers heed the first. */
  #add(name: string, value: string): void {
    if (!this.#counts(name)) return;
    const earlier = this.#values.get(name);
    this.#values.set(name, earlier === undefined ? value : `${earlier}\n${value}`);
  }

  #counts(name: string): boolean {
    const { credentialHeaders, credentialCookies, ignoredHeaders, ignoredCookies } = this.#rules.callers;
    if (name.startsWith(COOKIE)) {
      const cookie = name.slice(COOKIE.length);
      // Where no named cookie is sent the usual rule applies, or a misspelt name would make all callers one.
      if (this.#hasNamedCookie) return credentialCookies?.includes(cookie) === true;
      return !isHarmlessCookie(cookie) && !isListed(cookie, ignoredCookies);
    }
    if (credentialHeaders?.includes(name)) return true;
    if (isHarmlessHeader(name) || isListed(name, ignoredHeaders)) return false;
    return !this.#rules.key.some((source) => 'header' in source && source.header.toLowerCase() === name);
  }
}

/**
 * The cookies that a response sets, which an honest retry may then carry. Deletions are left out: after a response
 * that ends a session, a request with no cookie could be anyone's.
 */
export function cookiesSetBy(operationId: string, headers: HeaderList): CallerDigests | undefined {
  const set: HeaderList = [];
  for (const header of headers) {
    if (!hasName(header, 'set-cookie')) continue;
    const [[name, value] = ['', ''], ...attributes] = pairsOf(header[1], ';');
    const isDeletion = attributes.some(
      ([attribute, given]) =>
        (/^max-age$/i.test(attribute) && Number(given) <= 0) ||
        (/^expires$/i.test(attribute) && Date.parse(given) <= Date.now()),
    );
    if (!isDeletion && value !== '' && value !== '""') set.push([COOKIE + name, value]);
  }
  return set.length === 0 ? undefined : digestsOf(operationId, set);
}

/** A piece with no `=` is all value, since it may be a secret, and names are stored. */
function pairsOf(text: string | undefined, separator: string): HeaderList {
  const pairs: HeaderList = [];
  for (const piece of text?.split(separator) ?? []) {
    const at = piece.indexOf('=');
    if (piece.trim()) pairs.push([piece.slice(0, Math.max(at, 0)).trim(), piece.slice(at + 1).trim()]);
  }
  return pairs;
}

function digestsOf(operationId: string, values: HeaderList): CallerDigests {
  return Object.fromEntries(
    values.map(([name, value]) => [
      name,
      digest(`${operationId}\n${name}\n${value}`).slice(0, DIGEST_LENGTH),
    ]),
  );
}

function linesOf(values: HeaderList): string {
  return values
    .map(([name, value]) => `${name}:${value}`)
    .sort()
    .join('\n');
}

/** A pattern may end in `*`. */
function isListed(name: string, patterns: readonly string[] = []): boolean {
  return patterns.some((pattern) =>
    pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : name === pattern,
  );
}
