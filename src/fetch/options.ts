import type { Backoff } from '../base/clock.js';
import type { Duration } from '../base/duration.js';
import type { Listener } from '../base/events.js';
import {
  anyText,
  callback,
  definedIfGiven,
  delay,
  duration,
  flag,
  headerName,
  httpUrl,
  listOf,
  matching,
  members,
  type OptionValues,
  openedLedger,
  or,
  readOptions,
  text,
  wholeNumber,
} from '../base/options.js';
import type { Verdict } from '../base/verdicts.js';
import { KEY_HEADER } from '../http/messages.js';
import type { Ledger } from '../ledger/front.js';
import { type BudgetOptions, RetryBudget } from '../retry/budget.js';
import { statusList } from '../retry/meaning.js';
import type { FetchEvent } from './events.js';
import { ATTEMPT_HEADER, type ServedHeaders } from './headers.js';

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
  /** With a ledger: whose keys these are, such as an account at the API. If it is given, it must not be undefined. */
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
  /** Your word that the API gives these statuses only before any work, such as a 429 with no `Retry-After`. */
  notApplied?: number[];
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
  onEvent?: Listener<FetchEvent>;
  /** What sends each attempt. By default the global `fetch`, as it is at the time of each attempt. */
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

export interface FetchSettings {
  options: FetchOptions;
  /** A call may override these. `timeout` and `deadline` are in milliseconds. */
  limits: Pick<OptionValues<typeof SHARED_OPTIONS>, 'attempts' | 'timeout' | 'deadline'>;
  backoff: Backoff;
  budget: RetryBudget | undefined;
  notApplied: number[] | undefined;
  keyHeader: string;
  keyWindowMs: number;
  honoursKeys: (origin: string) => boolean;
  attemptHeader: string | false;
  /** A `fetch` that has been seen to use the dispatcher that it is given. */
  watchedFetch?: Fetch | undefined;
}

const amount = matching<number>('0 or more', (value) => Number.isFinite(value) && (value as number) >= 0);
const keyOptions = members({ header: headerName, window: duration, origins: listOf(httpUrl) });

const SHARED_OPTIONS = {
  attempts: wholeNumber(1),
  timeout: delay,
  deadline: delay,
  check: callback(),
  scope: definedIfGiven(anyText),
};
export const CALL_OPTIONS = { ...SHARED_OPTIONS, idempotencyKey: anyText, idempotent: flag, safe: flag };
const CLIENT_OPTIONS = {
  ...SHARED_OPTIONS,
  idempotencyKeys: (value: unknown, name: string) =>
    (typeof value === 'object' ? keyOptions : flag)(value, name),
  notApplied: statusList,
  backoff: members({ first: delay, max: delay }),
  budget: or(false, members({ ratio: amount, reserve: amount })),
  attemptHeader: or(false, headerName),
  serving: callback(),
  ledger: openedLedger,
  kind: text,
  saveHeaders: listOf(headerName),
  onEvent: callback(),
  fetch: callback(),
};

export function settingsOf(options: FetchOptions): FetchSettings {
  const read = readOptions('createFetch', options, CLIENT_OPTIONS);
  const { idempotencyKeys, attemptHeader = ATTEMPT_HEADER, backoff, budget } = read;
  const keys = typeof idempotencyKeys === 'object' ? idempotencyKeys : undefined;
  const origins = keys?.origins && new Set(keys.origins.map((url) => url.origin));
  return {
    options,
    limits: read,
    backoff: { firstMs: backoff?.first ?? 100, maxMs: backoff?.max ?? 5000 },
    budget: budget === false ? undefined : new RetryBudget(budget),
    notApplied: read.notApplied,
    keyHeader: (keys?.header ?? KEY_HEADER).toLowerCase(),
    keyWindowMs: keys?.window ?? 24 * 3_600_000,
    honoursKeys: (origin) => origins?.has(origin) ?? Boolean(idempotencyKeys),
    attemptHeader: attemptHeader && attemptHeader.toLowerCase(),
  };
}
