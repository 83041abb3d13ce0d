import { Activity } from '../base/activity.js';
import { type Clock } from '../base/clock.js';
import type { Outcome } from '../base/errors.js';
import { systemClock } from '../base/system-clock.js';
import type { Check } from '../base/verdicts.js';
import { type AlarmListener, alarmsTo } from './alarms.js';
import { Failover } from './failover/failover.js';
import { Healer } from './failover/healer.js';
import { type LedgerOptions, type LedgerSettings, readSettings } from './options.js';
import { Leases } from './run/leases.js';
import { CheckFailures } from './settle/check-failures.js';
import { Backlog } from './store/backlog.js';
import { Expiry } from './store/expiry.js';
import { Gate } from './store/gate.js';
import { Opening } from './store/opening.js';
import { Records } from './store/records.js';
import type { Transactions } from './store/store.js';
import { TransactionReplays } from './transaction/replays.js';
import { StoredRoutines } from './transaction/session-isolation.js';

/** The state of one open ledger, which the functions of this folder work on. */
export interface Engine {
  readonly settings: LedgerSettings;
  readonly clock: Clock;
  readonly opening: Opening;
  readonly records: Records;
  readonly transactions: Transactions<unknown> | undefined;
  /** Both are absent for a store that cannot fail over. */
  readonly failover: Failover | undefined;
  readonly healer: Healer | undefined;
  readonly leases: Leases;
  readonly backlog: Backlog;
  /** Calls and attempts under way. */
  readonly activity: Activity;
  readonly alarm: AlarmListener;
  /** By kind. */
  readonly checks: Map<string, Check>;
  readonly checkFailures: CheckFailures;
  /** Checks under way, by the token that they ask about. */
  readonly asking: Map<string, Promise<Outcome>>;
  /** Read from the database for `SessionIsolation`. */
  readonly routines: StoredRoutines;
  readonly replays: TransactionReplays;
  /** When a transaction last got its connection and its claim, which shows that the store is alive. */
  lastTransactionAt: number;
  closing: boolean;
}

export function createEngine(options: LedgerOptions, caller = 'openLedger'): Engine {
  const settings = readSettings(caller, options);
  const clock = options.clock ?? systemClock;
  const alarm = alarmsTo(options.onAlarm);
  const { store } = options;
  const gate = new Gate(clock, settings.storeTimeoutMs, alarm);
  const expiry = store.simulatesTime ? undefined : new Expiry(clock, alarm);
  const healer = store.identify && new Healer(clock, alarm);
  const failover = healer && new Failover({ store, settings, clock, alarm, gate, healer });
  const opening = new Opening(store, { timeoutMs: settings.storeTimeoutMs, leaseMs: settings.leaseMs });
  if (failover) opening.addStep(() => failover.start());
  const records = new Records(store, clock, settings.storeTimeoutMs, { gate, expiry, healer });
  return {
    settings,
    clock,
    opening,
    records,
    transactions: store.transactions && behind(gate, store.transactions),
    failover,
    healer,
    leases: new Leases(clock, settings.leaseMs, store),
    backlog: new Backlog(clock),
    activity: new Activity(),
    alarm,
    checks: new Map(),
    checkFailures: new CheckFailures(clock, alarm),
    asking: new Map(),
    routines: new StoredRoutines(clock),
    replays: new TransactionReplays(records),
    lastTransactionAt: Number.NEGATIVE_INFINITY,
    closing: false,
  };
}

/** A transaction makes a claim, so it waits at the gate like any other. */
function behind(gate: Gate, transactions: Transactions<unknown>): Transactions<unknown> {
  return {
    ...transactions,
    begin: () => gate.passOnce((instance) => transactions.begin(instance)),
    join: (session) => gate.passOnce(() => transactions.join(session)),
  };
}
