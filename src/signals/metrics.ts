import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { assertMembers } from '../base/members.js';
import { takeCensus } from '../ledger/census.js';
import type { Ledger } from '../ledger/ledger.js';
import { Messages, type MessageTables } from '../messaging/held-messages.js';
import { subscribe } from './events.js';
import { SIGNALS, type Signal, signalOf } from './signal.js';

/** Further subjects of one metric count as `other`: a kind or an origin may be made from what callers send. */
const MAX_SUBJECTS = 100;
const BUCKETS_S = [0.005, 0.025, 0.1, 0.5, 2.5, 10, 60];

const GAUGES = {
  store_up: 'Whether the store answered this scrape',
  unknown_records: 'Records whose outcome is unknown',
  oldest_unknown_seconds: 'The time since the oldest of them was first claimed',
  running_records: 'Records whose attempt is alive',
  outbox_lag_seconds: 'The age of the oldest unsent event',
  outbox_unsent_events: 'Events that are not yet published',
  outbox_stuck_keys: 'Keys that wait for an event that has failed',
  inbox_parked_messages: 'Messages that wait for a person',
};

type Readings = Partial<Record<keyof typeof GAUGES, number>>;

export interface MetricsOptions extends MessageTables {
  /** With it, each scrape also reads the unknown queue and the outbox from the store. */
  ledger?: Ledger;
  /** Of `prom-client`. By default a new one. */
  registry?: Registry;
}

export interface Metrics {
  /** Serve `await registry.metrics()`, as `registry.contentType`. */
  registry: Registry;
  /** Stops counting. */
  close(): void;
}

/** Counts this process's events for Prometheus. */
export function createMetrics(options: MetricsOptions = {}): Metrics {
  assertMembers('createMetrics', options, ['ledger', 'registry', 'inboxTable', 'outboxTable']);
  const { ledger, registry = new Registry() } = options;
  const registers = [registry];
  const counters = new Map(
    Object.keys(SIGNALS).map((name) => [name, counterOf(name as Signal['name'], registry)]),
  );
  const durations = new Histogram({
    name: 'retrysafe_operation_seconds',
    help: 'From claim to recorded result, of the calls that were applied',
    labelNames: ['kind'],
    buckets: BUCKETS_S,
    registers,
  });
  if (ledger) addGauges(registry, () => read(ledger, new Messages(ledger, options)));

  const close = subscribe((event) => {
    const signal = signalOf(event);
    const kind = signal && counters.get(signal.name)?.(signal);
    if (signal?.name === 'operations' && signal.result === 'applied')
      durations.observe({ kind }, (signal.durationMs ?? 0) / 1000);
  });
  return { registry, close };
}

/** The function counts a signal, and returns the subject that it was counted under. */
function counterOf(name: Signal['name'], registry: Registry): (signal: Signal) => string {
  const [label, help] = SIGNALS[name];
  /** By subject and result, since the last scrape. `inc` checks and hashes its labels, which is too dear for each event. */
  const counts = new Map<string, Map<string, number>>();
  const counter: Counter = new Counter({
    name: `retrysafe_${name}_total`,
    help,
    labelNames: [...(label ? [label] : []), 'result'],
    registers: [registry],
    collect(): void {
      for (const [subject, results] of counts) {
        for (const [result, count] of results)
          counter.inc(label ? { [label]: subject, result } : { result }, count);
        results.clear();
      }
    },
  });
  return ({ subject = '', result, count = 1 }) => {
    const bounded = counts.size < MAX_SUBJECTS || counts.has(subject) ? subject : 'other';
    const results = counts.get(bounded) ?? new Map<string, number>();
    counts.set(bounded, results.set(result, (results.get(result) ?? 0) + count));
    return bounded;
  };
}

/** The gauges of one scrape share one reading. One that cannot be read has no value, since 0 would say all is well. */
function addGauges(registry: Registry, readAll: () => Promise<Readings>): void {
  let reading: Promise<Readings> | undefined;
  for (const [name, help] of Object.entries(GAUGES)) {
    const gauge = new Gauge({
      name: `retrysafe_${name}`,
      help,
      registers: [registry],
      async collect(): Promise<void> {
        reading ??= readAll().finally(() => (reading = undefined));
        const value = (await reading)[name as keyof Readings];
        if (value === undefined) gauge.remove();
        else gauge.set(value);
      },
    });
  }
}

async function read(ledger: Ledger, messages: Messages): Promise<Readings> {
  try {
    // A plain read fails within seconds, where a search may take its time.
    await ledger.ping();
    const [census, boxes] = [await ledger.use(takeCensus), await messages.status()];
    return {
      store_up: 1,
      unknown_records: census.unknown.length,
      oldest_unknown_seconds: census.oldestUnknownMs / 1000,
      running_records: census.running.length,
      outbox_lag_seconds: boxes && boxes.lagMs / 1000,
      outbox_unsent_events: boxes?.unsent,
      outbox_stuck_keys: boxes?.stuck,
      inbox_parked_messages: boxes?.parked,
    };
  } catch {
    return { store_up: 0 };
  }
}
