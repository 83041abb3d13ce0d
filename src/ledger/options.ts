import type { Clock } from '../base/clock.js';
import { type Duration, parseDuration } from '../base/duration.js';
import { invalid } from '../base/errors.js';
import { callback, delay, duration, flag, matching, or, readOptions, required } from '../base/options.js';
import type { AlarmListener } from './alarms.js';
import type { Store } from './store/store.js';

/** What can be set for a whole ledger's kind, or for one call. */
export interface KindOptions {
  /** How long a finished record answers retries: a duration, or `'forever'`. */
  window?: Duration;
  /** The effect deduplicates downstream, on `op.id`, so it may run again after an unknown outcome. */
  repeatable?: boolean;
  /** How long a duplicate waits for the running attempt's result before it gets `IN_PROGRESS`. */
  wait?: Duration;
}

export interface LedgerOptions<Client = unknown> extends Pick<KindOptions, 'window' | 'wait'> {
  store: Store<Client>;
  /** How long an attempt may be silent before its outcome is unknown. Renewed while it runs. Default 30 s. */
  lease?: Duration;
  kinds?: Record<string, KindOptions>;
  /** How long the store may be silent before calls get `STORE_UNAVAILABLE`. Default 5 s. */
  storeTimeout?: Duration;
  /** How long a check may take before its answer counts as unknown. Default 10 s. */
  checkTimeout?: Duration;
  /** How often to remove expired records, or `'never'`. Default 1 minute. */
  sweepEvery?: Duration;
  /** Move expired records to the store's archive, instead of deleting them. They answer no retry there. */
  archive?: boolean;
  /** How often to look for unknown records whose check is due. Default `'never'`. */
  reconcileEvery?: Duration;
  /** Hears what a person should. By default, one line on standard error. */
  onAlarm?: AlarmListener;
  /** @internal */
  clock?: Clock;
}

export interface Policy {
  windowMs: number | null;
  repeatable: boolean;
  waitMs: number;
}

export interface LedgerSettings {
  policy: Policy;
  policies: Map<string, Policy>;
  leaseMs: number;
  storeTimeoutMs: number;
  checkTimeoutMs: number;
  archive: true | undefined;
  sweepEveryMs: number | null;
  reconcileEveryMs: number | null;
}

const DEFAULT_POLICY: Policy = { windowMs: parseDuration('window', '30d'), repeatable: false, waitMs: 0 };

/** The readers of `KindOptions`. */
const KIND_OPTIONS = { window: or('forever', duration), repeatable: flag, wait: or(0, delay) };

const LEDGER_OPTIONS = {
  store: required((store) => {
    if (typeof (store as Store | undefined)?.write === 'function') return store as Store;
    throw invalid("it needs a store, such as sqliteStore('ledger.db') from retrysafe/sqlite.");
  }),
  window: KIND_OPTIONS.window,
  wait: KIND_OPTIONS.wait,
  lease: delay,
  kinds: matching<Record<string, unknown>>('an object', (value) => typeof value === 'object'),
  storeTimeout: delay,
  checkTimeout: delay,
  sweepEvery: or('never', delay),
  archive: flag,
  reconcileEvery: or('never', delay),
  onAlarm: callback<AlarmListener>(),
  clock: matching<Clock>('a clock', Boolean),
};

export function readSettings(caller: string, options: LedgerOptions): LedgerSettings {
  const read = readOptions(caller, options, LEDGER_OPTIONS);
  const { sweepEvery = 60_000, reconcileEvery = 'never' } = read;
  if (read.archive && !read.store.archives) throw invalid('This store has no archive. The SQL stores do.');
  const policy = refinePolicy(DEFAULT_POLICY, read);
  const policies = new Map<string, Policy>();
  for (const [kind, own] of Object.entries(read.kinds ?? {}))
    policies.set(kind, refinePolicy(policy, readOptions(`The kind ${kind}`, own, KIND_OPTIONS)));
  return {
    policy,
    policies,
    leaseMs: read.lease ?? 30_000,
    storeTimeoutMs: read.storeTimeout ?? 5000,
    checkTimeoutMs: read.checkTimeout ?? 10_000,
    archive: read.archive ? true : undefined,
    sweepEveryMs: sweepEvery === 'never' ? null : sweepEvery,
    reconcileEveryMs: reconcileEvery === 'never' ? null : reconcileEvery,
  };
}

/** The call's options override the kind's, which override the ledger's. */
export function policyFor(settings: LedgerSettings, kind: string, options: KindOptions): Policy {
  return refinePolicy(settings.policies.get(kind) ?? settings.policy, options);
}

function refinePolicy(base: Policy, { window, repeatable, wait }: KindOptions): Policy {
  if (window === undefined && repeatable === undefined && wait === undefined) return base;
  const policy = { ...base };
  if (repeatable !== undefined) policy.repeatable = flag(repeatable, 'repeatable');
  if (wait !== undefined) policy.waitMs = KIND_OPTIONS.wait(wait, 'wait');
  if (window !== undefined) policy.windowMs = window === 'forever' ? null : duration(window, 'window');
  return policy;
}
