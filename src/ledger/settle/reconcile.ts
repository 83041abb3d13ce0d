import type { Engine } from '../engine.js';
import { stateOf } from '../record/states.js';
import { settleByCheck } from './checks.js';

const CONCURRENT_CHECKS = 8;

export interface ReconcileReport {
  applied: number;
  notApplied: number;
  /** Still unknown: no check for the kind, or no proof. */
  unknown: number;
}

/** Asks about every unknown record now, whenever its next check is due. */
export async function reconcile(engine: Engine): Promise<ReconcileReport> {
  const counts = { applied: 0, 'not-applied': 0, unknown: 0 };
  const unsettled = engine.records.list({ done: false });
  const work = async (): Promise<void> => {
    for await (const record of unsettled) {
      if (engine.closing) return;
      if (stateOf(record) !== 'unknown') continue;
      const check = engine.checks.get(record.kind);
      const outcome = check ? await settleByCheck(engine, record, check) : 'unknown';
      counts[outcome]++;
    }
  };
  await Promise.all(Array.from({ length: CONCURRENT_CHECKS }, work));
  return { applied: counts.applied, notApplied: counts['not-applied'], unknown: counts.unknown };
}
