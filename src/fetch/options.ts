import type { Backoff } from '../base/backoff.js';
import { type Duration, parseDelay, parseDuration } from '../base/duration.js';
import { invalid } from '../base/errors.js';
import { assertMembers } from '../base/members.js';
import { KEY_HEADER } from '../http/messages.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Verdict } from '../ledger/verdicts.js';
import { type BudgetOptions, RetryBudget } from '../retry/budget.js';
import { ATTEMPT_HEADER, type ServedHeaders } from './attempt-header.js';
import type { FetchListener } from './events.js';

export type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** A write whose outcome is unknown. */
export interface CheckedRequest {
  method: string;
  url: string;
  headers: Headers;
  /** As it was sent, unless it was a stream. */
  body: string | Uint8Array | Blob | undefined;
  key: string | undefined;
  /** Aborts when the check has run out of time. */
  signal: AbortSignal;
}

/** Asks "did it happen?". Say `notApplied()` only if the request can no longer land. A throw counts as unknown. */
export type RequestCheck = (request: CheckedRequest) => Verdict | undefined | Promise<Verdict | undefined>;

/** What can be set for a client, or for one call. */
interface SharedOptions {
  /** The most that one call makes, the first included. Default 5. */
  attempts?: number;
  /** For one attempt. Default 30 s, but the whole deadline for a write that could not be repeated. */
  timeout?: Duration;
  /** For the call, waits included. Default 1 minute. */
  deadline?: Duration;
  check?: RequestCheck;
  /** With a ledger: whose keys these are, such as an account at the API. */
  scope?: string;
}

export interface KeyOptions {
  /** Default `Idempotency-Key`. */
  header?: string;
  /** How long the API says that it remembers a key. Default 24 hours. */
  window?: Duration;
  /** The only origins that honour keys. By default, all that this client calls. */
  origins?: string[];
}

export interface FetchOptions extends SharedOptions {
  /** Your word that the API runs each key once. Writes then carry a key, and are retried. */
  idempotencyKeys?: boolean | KeyOptions;
  /** The first pause, which doubles up to `max`. Default 100 ms and 5 s. */
  backoff?: { first?: Duration; max?: Duration };
  budget?: BudgetOptions | false;
  /** Default `Retrysafe-Attempt`. */
  attemptHeader?: string | false;
  /** Gives the headers of the request being served, if any. While that is itself a retry, calls are tried once. */
  serving?: () => ServedHeaders | undefined;
  /** Records each write before it is sent, so that it can be resumed after a crash. */
  ledger?: Ledger;
  /** The kind of those records. Default `fetch`. */
  kind?: string;
  /** Headers to save in them, besides those known to hold no credential. */
  saveHeaders?: string[];
  onEvent?: FetchListener;
  /** What sends each attempt. By default the global `fetch`, as it is when the client is made. */
  fetch?: Fetch;
}

export interface CallOptions extends SharedOptions {
  /** The name of the intent. A key in the request's headers counts the same. */
  idempotencyKey?: string;
  /** Your word on whether this request may be repeated, whatever its method. */
  idempotent?: boolean;
  /** Your word that this request changes nothing, such as a search sent as a POST. */
  safe?: boolean;
  /** The headers of the request being served. If that is itself a retry, this call is tried once. */
  serving?: ServedHeaders;
}

export interface Limits {
  attempts: number;
  timeoutMs: number | undefined;
  deadlineMs: number;
}

export interface Settings {
  options: FetchOptions;
  limits: Limits;
  backoff: Backoff;
  budget: RetryBudget | undefined;
  keyHeader: string;
  keyWindowMs: number;
  honoursKeys: (origin: string) => boolean;
  attemptHeader: string | false;
  /** `isWatched` once `send` has been seen to use the dispatcher that it is given. */
  transport: { send: Fetch; isGlobal: boolean; isWatched: boolean };
}

const DEFAULT_LIMITS: Limits = { attempts: 5, timeoutMs: undefined, deadlineMs: 60_000 };
const MEMBERS: (keyof FetchOptions)[] = [
  'attempts',
  'timeout',
  'deadline',
  'check',
  'scope',
  'idempotencyKeys',
  'backoff',
  'budget',
  'attemptHeader',
  'serving',
  'ledger',
  'kind',
  'saveHeaders',
  'onEvent',
  'fetch',
];

export function readOptions(options: FetchOptions): Settings {
  assertMembers('createFetch', options, MEMBERS);
  const { idempotencyKeys = false, attemptHeader = ATTEMPT_HEADER, backoff, budget, ledger } = options;
  for (const name of ['check', 'serving', 'onEvent', 'fetch'] as const)
    assertType(name, options[name], 'function');
  if (typeof idempotencyKeys !== 'object') assertType('idempotencyKeys', idempotencyKeys, 'boolean');
  if (ledger !== undefined && typeof ledger?.run !== 'function') {
    throw invalid('ledger must be what openLedger resolves to. Is an await missing?');
  }
  const keys: KeyOptions | undefined = idempotencyKeys === true ? {} : idempotencyKeys || undefined;
  // With `origins` misspelt, a key would license retries at every origin.
  if (keys) assertMembers('idempotencyKeys', keys, ['header', 'window', 'origins']);
  assertList('idempotencyKeys.origins', keys?.origins);
  assertList('saveHeaders', options.saveHeaders);
  const origins = keys?.origins && new Set(keys.origins.map(originOf));
  return {
    options,
    limits: refineLimits(DEFAULT_LIMITS, options),
    backoff: {
      firstMs: parseDelay('backoff.first', backoff?.first ?? 100),
      maxMs: parseDelay('backoff.max', backoff?.max ?? '5s'),
    },
    budget: budget === false ? undefined : new RetryBudget(budget),
    keyHeader: headerName('idempotencyKeys.header', keys?.header ?? KEY_HEADER),
    keyWindowMs: parseDuration('idempotencyKeys.window', keys?.window ?? '24h'),
    honoursKeys: (origin) => origins?.has(origin) ?? keys !== undefined,
    attemptHeader: attemptHeader && headerName('attemptHeader', attemptHeader),
    transport: { send: options.fetch ?? globalThis.fetch, isGlobal: !options.fetch, isWatched: false },
  };
}

export function refineLimits(base: Limits, { attempts, timeout, deadline }: SharedOptions): Limits {
  if (attempts === undefined && timeout === undefined && deadline === undefined) return base;
  if (attempts !== undefined && !(Number.isInteger(attempts) && attempts > 0)) {
    throw invalid(`attempts must be a whole number from 1, not "${attempts}".`);
  }
  return {
    attempts: attempts ?? base.attempts,
    timeoutMs: timeout === undefined ? base.timeoutMs : parseDelay('timeout', timeout),
    deadlineMs: deadline === undefined ? base.deadlineMs : parseDelay('deadline', deadline),
  };
}

/** A licence to repeat a write must not come from a truthy `'false'`. */
export function assertType(name: string, value: unknown, type: 'boolean' | 'function' | 'string'): void {
  if (value !== undefined && typeof value !== type) {
    throw invalid(`${name} must be a ${type}, not ${value === null ? 'null' : `a ${typeof value}`}.`);
  }
}

function assertList(name: string, value: unknown): void {
  if (value !== undefined && !Array.isArray(value)) throw invalid(`${name} must be a list.`);
}

function headerName(option: string, name: string): string {
  if (typeof name === 'string' && /^[\w!#$%&'*+.^`|~-]+$/.test(name)) return name.toLowerCase();
  throw invalid(`${option} must be the name of a header, not "${name}".`);
}

function originOf(url: string): string {
  if (/^https?:\/\//i.test(url) && URL.canParse(url)) return new URL(url).origin;
  throw invalid(`idempotencyKeys.origins must hold URLs such as https://api.example.com, not "${url}".`);
}
