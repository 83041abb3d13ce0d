import { listen } from '../base/events.js';
import type { LedgerEvent } from '../ledger/front.js';
import type { Timeline } from './overview.js';

const STEP_MS = 5000;
const STEPS = 60;
const WATCHED = ['replayed', 'in-progress', 'mismatch'] as const;

export type LiveTimeline = Timeline<(typeof WATCHED)[number]>;

export interface DuplicateCounter {
  read(): LiveTimeline;
  stop(): void;
}

/** Counts this process's duplicates over the last five minutes. They leave no record, so no store knows of them. */
export function watchDuplicates(): DuplicateCounter {
  const steps = new Map<number, Record<string, number>>();
  const stepNow = (): number => Math.floor(Date.now() / STEP_MS);
  const stop = listen<LedgerEvent>((event) => {
    if (event.source !== 'ledger' || event.type !== 'call' || event.result === 'applied') return;
    const now = stepNow();
    if (!steps.has(now)) for (const step of steps.keys()) if (step <= now - STEPS) steps.delete(step);
    const counts = steps.get(now) ?? {};
    counts[event.result] = (counts[event.result] ?? 0) + 1;
    steps.set(now, counts);
  });
  return {
    stop,
    read() {
      const first = stepNow() - STEPS + 1;
      const series = WATCHED.map((name) => [
        name,
        Array.from({ length: STEPS }, (_, at) => steps.get(first + at)?.[name] ?? 0),
      ]);
      return { startMs: first * STEP_MS, stepMs: STEP_MS, counts: Object.fromEntries(series) };
    },
  };
}
