import type { Clock } from '../base/clock.js';
import { type Duration, parseDelay, parseDuration } from '../base/duration.js';
import { invalid } from '../base/errors.js';
import { assertMembers } from '../base/members.js';
import type { AlarmListener } from './alarms.js';
import type { Store } from './store.js';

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
  /** How often to run the checks over unknown records. Default `'never'`. */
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

export interface Settings {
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

const MEMBERS =
  'store window wait lease kinds storeTimeout checkTimeout sweepEvery archive reconcileEvery onAlarm clock'.split(
    ' ',
  );

export function readOptions(options: LedgerOptions): Settings {
  if (typeof options?.store?.write !== 'function') {
    throw invalid("openLedger needs a store, such as sqliteStore('ledger.db') from retrysafe/sqlite.");
  }
  assertMembers('openLedger', options, MEMBERS);
  if (options.archive && !options.store.archives)
    throw invalid('This store has no archive. The SQL stores do.');
  const policy = refinePolicy(DEFAULT_POLICY, { window: options.window, wait: options.wait });
  const kinds = Object.entries(options.kinds ?? {});
  for (const [kind, own] of kinds) assertMembers(`The kind ${kind}`, own, ['window', 'wait', 'repeatable']);
  return {
    policy,
    policies: new Map(kinds.map(([kind, own]) => [kind, refinePolicy(policy, own)])),
    leaseMs: parseDelay('lease', options.lease ?? '30s'),
    storeTimeoutMs: parseDelay('storeTimeout', options.storeTimeout ?? '5s'),
    checkTimeoutMs: parseDelay('checkTimeout', options.checkTimeout ?? '10s'),
    archive: options.archive ? true : undefined,
    sweepEveryMs: parseInterval('sweepEvery', options.sweepEvery ?? '1m'),
    reconcileEveryMs: parseInterval('reconcileEvery', options.reconcileEvery ?? 'never'),
  };
}

/** The ledger's defaults, under the kind's options, under the call's. */
export function policyFor(settings: Settings, kind: string, options: KindOptions): Policy {
  return refinePolicy(settings.policies.get(kind) ?? settings.policy, options);
}

function refinePolicy(base: Policy, { window, repeatable, wait }: KindOptions): Policy {
  if (window === undefined && repeatable === undefined && wait === undefined) return base;
  if (repeatable !== undefined && typeof repeatable !== 'boolean') {
    throw invalid(`repeatable must be true or false, not a ${typeof repeatable}.`);
  }
  const policy = { ...base, repeatable: repeatable ?? base.repeatable };
  if (window !== undefined) policy.windowMs = window === 'forever' ? null : parseDuration('window', window);
  if (wait !== undefined) policy.waitMs = wait === 0 ? 0 : parseDelay('wait', wait);
  return policy;
}

function parseInterval(name: string, value: Duration): number | null {
  return value === 'never' ? null : parseDelay(name, value);
}
