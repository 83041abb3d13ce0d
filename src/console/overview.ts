import { isInternalKind, type Ledger, type State, type StoreSample, takeCensus } from '../ledger/front.js';
import type { MessageStatus, Messages } from '../messaging/held-messages.js';

/** Done records are never counted, since that would take a scan or an index that every claim pays for. */
const SAMPLE_SIZE = 5000;
/** Sampling a large store is most of an overview's time, and its estimates change slowly, so a sample is kept this long. */
const KEEP_SAMPLE_MS = 60_000;
const MAX_BUCKETS = 60;
const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
const STEPS_MS = [SECOND, 5 * SECOND, 15 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR];

/** Counts for each stretch of `stepMs`, the first of which starts at `startMs`. */
export interface Timeline<Name extends string> {
  startMs: number;
  stepMs: number;
  counts: Record<Name, number[]>;
}

export interface Overview {
  counts: Record<State, number>;
  oldestUnknownMs: number;
  /** How many records the figures for `done` are estimated from. Absent if they are exact. */
  sampled?: number;
  /** Records by the time of their first claim. */
  timeline: Timeline<State>;
  /** Absent on a store with no transactions. */
  messages?: MessageStatus;
}

const samples = new WeakMap<Ledger, { sample: StoreSample; keepUntil: number }>();

export async function sampleOf(ledger: Ledger): Promise<StoreSample> {
  const kept = samples.get(ledger);
  if (kept && kept.keepUntil > performance.now()) return kept.sample;
  const sample = await ledger.use(({ records }) => records.sample(SAMPLE_SIZE));
  if (sample.total > sample.records.length)
    samples.set(ledger, { sample, keepUntil: performance.now() + KEEP_SAMPLE_MS });
  return sample;
}

/** The timeline covers the last `spanMs`, or else all the records. */
export async function overviewOf(ledger: Ledger, messages: Messages, spanMs?: number): Promise<Overview> {
  const [{ running, unknown, oldestUnknownMs }, { records, total }] = await Promise.all([
    ledger.use(takeCensus),
    sampleOf(ledger),
  ]);
  const done = records
    .filter(({ state, kind }) => state === 'done' && !isInternalKind(kind))
    .map(({ createdAt }) => createdAt);
  const weight = total / records.length || 1;
  const all = [done, running, unknown].flat();
  const end = all.reduce((latest, at) => Math.max(latest, at), Date.now());
  const span = spanMs ?? all.reduce((longest, at) => Math.max(longest, end - at), MINUTE);
  const stepMs =
    STEPS_MS.find((step) => span / step <= MAX_BUCKETS) ??
    Math.ceil(span / MAX_BUCKETS / (24 * HOUR)) * 24 * HOUR;
  const startMs = Math.floor((end - span) / stepMs) * stepMs;

  const tally = (times: number[], each = 1): number[] => {
    const counts = Array.from({ length: Math.floor((end - startMs) / stepMs) + 1 }, () => 0);
    for (const at of times) if (at >= startMs) (counts[Math.floor((at - startMs) / stepMs)] as number)++;
    return counts.map((count) => Math.round(count * each));
  };
  return {
    counts: { done: Math.round(done.length * weight), running: running.length, unknown: unknown.length },
    oldestUnknownMs,
    sampled: weight > 1 ? records.length : undefined,
    timeline: {
      startMs,
      stepMs,
      counts: { done: tally(done, weight), running: tally(running), unknown: tally(unknown) },
    },
    messages: await messages.status(),
  };
}
