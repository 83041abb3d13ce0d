import { TIMED_OUT, within } from '../../base/clock.js';
import type { Outcome } from '../../base/errors.js';
import { type Check, unknown, type Verdict } from '../../base/verdicts.js';
import type { Engine } from '../engine.js';
import { publishSettled } from '../events.js';
import { type Doubt, notesOf } from '../record/notes.js';
import { encodeResult } from '../record/results.js';
import { doubtsOf, whyLive } from '../record/states.js';
import type { RecordAccess } from '../store/records.js';
import type { StoredRecord } from '../store/store.js';
import { settleApplied, settleNotApplied } from './settle.js';

/** Asks `check` about an unknown record and settles it if it can. Callers in one process share one question. */
export function settleByCheck(engine: Engine, record: StoredRecord, check: Check): Promise<Outcome> {
  let asking = engine.asking.get(record.token);
  if (!asking) {
    asking = askAndSettle(engine, engine.records, record, check).finally(() =>
      engine.asking.delete(record.token),
    );
    engine.asking.set(record.token, asking);
  }
  return asking;
}

/** One attempt that was applied settles the record. To free it, every attempt in doubt must be cleared. */
export async function askAndSettle(
  engine: Engine,
  records: RecordAccess,
  record: StoredRecord,
  check: Check,
): Promise<Outcome> {
  const settledAs = (outcome: Outcome, isWritten: boolean): Outcome => {
    if (isWritten) publishSettled(record, outcome, 'check');
    return isWritten ? outcome : 'unknown';
  };
  const notes = notesOf(record);
  const doubts = doubtsOf(record, notes);
  const verdicts = await Promise.all(doubts.map((doubt) => ask(engine, record, doubt, check)));

  const proof = verdicts.find((verdict) => verdict.outcome === 'applied');
  if (proof) {
    const result = 'value' in proof ? encodeResult(engine, record.id, proof.value) : null;
    return settledAs('applied', await settleApplied(records, record, result, { by: 'check' }));
  }
  const cleared = doubts.length > 0 && verdicts.every((verdict) => verdict.outcome === 'not-applied');
  if (!cleared || notes.moreDoubts || whyLive(record)) return 'unknown';
  return settledAs('not-applied', await settleNotApplied(records, record, { by: 'check' }));
}

async function ask(engine: Engine, record: StoredRecord, doubt: Doubt, check: Check): Promise<Verdict> {
  const { id, kind, scope, key } = record;
  const timeoutMs = engine.settings.checkTimeoutMs;
  const controller = new AbortController();
  const attempt = { attemptId: doubt.attemptId, startedAt: new Date(doubt.startedAt) };
  const { saved, front } = notesOf(record);
  const op = { id, kind, scope, key, ...attempt, saved, front, signal: controller.signal };
  try {
    const verdict = await within(engine.clock, timeoutMs, Promise.resolve(check(op)));
    if (verdict === TIMED_OUT) throw new Error(`it did not answer within ${timeoutMs} ms`);
    if (verdict !== undefined && !['applied', 'not-applied', 'unknown'].includes(verdict?.outcome))
      throw new Error('it must return applied(value), notApplied() or unknown()');
    engine.checkFailures.answered(kind);
    return verdict ?? unknown();
  } catch (cause) {
    controller.abort(cause);
    engine.checkFailures.failed(record, cause);
    return unknown();
  }
}
