import type { KindOptions } from '../ledger/front.js';
import type { StatusLists } from '../retry/meaning.js';
import type { KeySource } from './key-sources.js';
import { KEY_HEADER, MIB } from './messages.js';
import type { Verifier } from './signatures/verifier.js';
import type { Volatile } from './volatile.js';

/** The owner's changes to what tells callers apart. Names of headers are in lower case. */
export interface CallerRules {
  /** These count, though we would take them for harmless. */
  credentialHeaders?: readonly string[] | undefined;
  /** The only cookies that count, in a request that has any of them. */
  credentialCookies?: readonly string[] | undefined;
  /** These do not count. A name may end in `*`. */
  ignoredHeaders?: readonly string[] | undefined;
  ignoredCookies?: readonly string[] | undefined;
}

/** How the requests of one route are protected. */
export interface Rules extends KindOptions, StatusLists {
  kind: string;
  key: readonly KeySource[];
  /** Refuse a POST or PATCH that has no key. */
  requireKey: boolean;
  /** The key is an event's id, which alone identifies a delivery. */
  event: boolean;
  /** Is asked before anything is claimed or replayed. */
  verify?: Verifier | undefined;
  /** Anyone who knows an event's id may see its response. */
  publicResponse?: boolean | undefined;
  /** Protect the route whatever its method: some payment callbacks are GETs. */
  anyMethod: boolean;
  /** Refuse every write that has no key, since its handler cannot run without a transaction. */
  transactional: boolean;
  ignore: readonly Volatile[];
  /** Of a keyed request, both as it is sent and decompressed. */
  maxBodyBytes: number;
  callers: CallerRules;
  /** For a request that lacks this route's key, and may have the usual one. */
  otherwise?: Rules | undefined;
}

export const DEFAULT_RULES: Rules = {
  kind: 'http',
  key: [{ header: KEY_HEADER }],
  requireKey: false,
  event: false,
  anyMethod: false,
  transactional: false,
  ignore: [],
  maxBodyBytes: 10 * MIB,
  callers: {},
};

const SAFE_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'QUERY']);

/** Whether a request passes unprotected because of its method alone. */
export function isExempt(rules: Rules, method: string): boolean {
  return SAFE_METHODS.has(method) && !rules.anyMethod;
}
