import { resolve } from 'node:path';
import { invalid } from '../base/errors.js';
import type { Dialect } from '../ledger/front.js';

export interface StoreLocation {
  type: Dialect | 'redis';
  /** A URL, or an absolute path. It may hold a password, so no message repeats a URL. */
  address: string;
}

const SCHEMES = new Map<string, StoreLocation['type']>([
  ['postgres', 'postgres'],
  ['postgresql', 'postgres'],
  ['mysql', 'mysql'],
  ['mariadb', 'mysql'],
  ['redis', 'redis'],
  ['rediss', 'redis'],
]);

export function parseStoreLocation(flag: string, text: string): StoreLocation {
  // A stray space must not turn a shared database's URL into the name of a local file.
  const url = text.trim();
  const scheme = /^([a-z][a-z\d+.-]+):/i.exec(url)?.[1]?.toLowerCase();
  if (scheme === undefined) {
    if (url === '' || url === ':memory:')
      throw invalid(`${flag} must name a file: records have to outlive the process.`);
    return { type: 'sqlite', address: resolve(text) };
  }
  const type = SCHEMES.get(scheme);
  if (!type)
    throw invalid(`${flag} must be a path, or a postgres://, mysql:// or redis:// URL, not ${scheme}:.`);
  // Postgres also takes a user with no host, for a socket that the query names.
  if (!URL.canParse(url.replace('@/', '@socket/'))) {
    throw invalid(`${flag} is not a valid URL. In a password, write # as %23, / as %2F and ? as %3F.`);
  }
  return { type, address: url };
}

/** The whole path, or the URL without its password and without the options that could hold one. */
export function printableAddress({ type, address }: StoreLocation): string {
  if (type === 'sqlite') return address;
  const url = new URL(address.replace('@/', '@socket/'));
  const place = [...url.searchParams].filter(([name]) => ['host', 'port', 'socketPath'].includes(name));
  const query = place.length > 0 ? `?${place.map((pair) => pair.join('=')).join('&')}` : '';
  return `${url.protocol}//${url.username && `${url.username}@`}${url.host}${url.pathname}${query}`;
}
