import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { matching, openedLedger, readOptions, text } from '../base/options.js';
import { type Ledger, takeCensus } from '../ledger/front.js';
import { Messages, type MessageTables } from '../messaging/held-messages.js';
import { SIGNALS, type Signal, subscribeToSignals } from './signal.js';

/** Further subjects of one metric count as `other`: a kind or an origin may be made from what callers send. */
const MAX_SUBJECTS = 100;
const BUCKETS_S = [0.005, 0.025, 0.1, 0.5, 2.5, 10, 60];

const GAUGES = {
  store_up: 'Whether the store answered this scrape',
  unknown_records: 'Records whose outcome is unknown',
  oldest_unknown_seconds: 'The time since the oldest of them was first claimed',
  lingering_unknown_records: 'Records that have been unknown for over a minute',
  running_records: 'Records whose attempt is alive',
  outbox_lag_seconds: 'The age of the oldest unsent event',
  outbox_unsent_events: 'Events that are not yet published',
  outbox_stuck_keys: 'Keys that wait for an event that has failed',
  inbox_parked_messages: 'Messages and webhooks that wait for a person',
  queued_webhooks: 'Webhooks that are acknowledged and not yet delivered',
  webhook_lag_seconds: 'The age of the oldest of them',
};

type GaugeValues = Partial<Record<keyof typeof GAUGES, number>>;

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
  readOptions('createMetrics', options, {
    ledger: openedLedger,
    registry: matching('a Registry of prom-client', (value) => 'registerMetric' in Object(value)),
    inboxTable: text,
    outboxTable: text,
  });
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

  const close = subscribeToSignals((signal) => {
    const kind = counters.get(signal.name)?.(signal);
    if (signal.name === 'operations' && signal.result === 'applied')
      durations.observe({ kind }, (signal.durationMs ?? 0) / 1000);
  });
  return { registry, close };
}

/** Registers a counter. Returns a function that counts a signal, and gives the subject that it was counted under. */
function counterOf(name: Signal['name'], registry: Registry): (signal: Signal) => string {
  const [label, help] = SIGNALS[name];
  const subjects = new Set<string>();
  const counter = new Counter({
    name: `retrysafe_${name}_total`,
    help,
    labelNames: [...(label ? [label] : []), 'result'],
    registers: [registry],
  });
  return ({ subject = '', result, count = 1 }) => {
    if (subjects.size < MAX_SUBJECTS) subjects.add(subject);
    const bounded = subjects.has(subject) ? subject : 'other';
    counter.inc(label ? { [label]: bounded, result } : { result }, count);
    return bounded;
  };
}

/** The gauges of one scrape share one reading. A gauge that cannot be read is left out, since 0 would say that all is well. */
function addGauges(registry: Registry, readAll: () => Promise<GaugeValues>): void {
  let reading: Promise<GaugeValues> | undefined;
  for (const [name, help] of Object.entries(GAUGES)) {
    const gauge = new Gauge({
      name: `retrysafe_${name}`,
      help,
      registers: [registry],
      async collect(): Promise<void> {
        reading ??= readAll().finally(() => (reading = undefined));
        const value = (await reading)[name as keyof GaugeValues];
        if (value === undefined) gauge.remove();
        else gauge.set(value);
      },
    });
  }
}

async function read(ledger: Ledger, messages: Messages): Promise<GaugeValues> {
  try {
    // If the store is down, a ping fails within seconds. The census could wait for minutes.
    await ledger.ping();
    const [census, boxes] = [await ledger.use(takeCensus), await messages.status()];
    return {
      store_up: 1,
      unknown_records: census.unknown.length,
      oldest_unknown_seconds: census.oldestUnknownMs / 1000,
      lingering_unknown_records: census.lingering,
      running_records: census.running.length,
      outbox_lag_seconds: boxes && boxes.lagMs / 1000,
      outbox_unsent_events: boxes?.unsent,
      outbox_stuck_keys: boxes?.stuck,
      inbox_parked_messages: boxes?.parked,
      queued_webhooks: boxes?.webhooks.queued ?? 0,
      webhook_lag_seconds: (boxes?.webhooks.lagMs ?? 0) / 1000,
    };
  } catch {
    return { store_up: 0 };
  }
}
