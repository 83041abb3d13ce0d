import { isUuid } from '../../base/bytes.js';
import { invalid, RetrysafeError } from '../../base/errors.js';
import { readOptions, text } from '../../base/options.js';
import type { Verdict } from '../../base/verdicts.js';
import type { Engine } from '../engine.js';
import { publishSettled } from '../events.js';
import { notesOf } from '../record/notes.js';
import { encodeWithin, MAX_RESULT_BYTES } from '../record/results.js';
import { doubtsOf, stateOf, whyLive } from '../record/states.js';
import { wakeRecord } from '../resume/take-over.js';
import { isAnswerAwaited } from '../run/late-answer-wait.js';
import { remark, withHistory } from './history.js';
import { settleApplied, settleNotApplied } from './settle.js';

export interface ResolveOptions {
  /** Who decided, and why, for the operation's history. Up to 2,000 characters each. */
  by?: string;
  note?: string;
  /** The unknown attempt that was looked into. Refuse if the record has been settled, or attempted again, since. */
  attemptId?: string;
}

const RESOLVE_OPTIONS = { by: remark, note: remark, attemptId: text };

/** A person's verdict on an unknown record. With no `attemptId`, it can also give a result to a done record that has none. */
export async function resolve(
  { records }: Engine,
  id: string,
  verdict: Verdict,
  options: ResolveOptions,
): Promise<void> {
  if (verdict?.outcome !== 'applied' && verdict?.outcome !== 'not-applied') {
    throw invalid('resolve takes applied(value) or notApplied().');
  }
  const { by, note, attemptId } = readOptions('resolve', options, RESOLVE_OPTIONS);
  const hasValue = verdict.outcome === 'applied' && 'value' in verdict;
  const result = hasValue ? encodeWithin(MAX_RESULT_BYTES, verdict.value) : null;
  const record = isUuid(id) ? await records.read(id) : undefined;
  const refusal = (code: 'NOT_FOUND' | 'IN_PROGRESS' | 'ALREADY_DONE', reason: string): RetrysafeError =>
    new RetrysafeError(code, `Operation ${id} ${reason}`, { operationId: id });

  if (!record) throw refusal('NOT_FOUND', 'has no record.');
  const state = stateOf(record);
  const objection = state !== 'done' && verdict.outcome === 'not-applied' && whyLive(record);
  if (objection) throw refusal('IN_PROGRESS', objection);
  if (state === 'running' && notesOf(record).provisional)
    throw refusal('IN_PROGRESS', 'has been seen, and ends by itself once its sender finds it final.');
  if (state === 'running') {
    throw refusal(
      'IN_PROGRESS',
      'has an attempt that is alive. Wait for it to end, or for its lease to run out.',
    );
  }
  const addsResult = result && !record.result && attemptId === undefined;
  if (state === 'done' && !addsResult) throw refusal('ALREADY_DONE', 'is already done.');

  const { outcome } = verdict;
  if (outcome === 'not-applied' && (await isAnswerAwaited(records, record))) {
    throw refusal(
      'IN_PROGRESS',
      'timed out, but its answer is still awaited, so it may yet be applied. Wait for that, or stop the upstream.',
    );
  }
  const settle = (): Promise<boolean> =>
    outcome === 'applied'
      ? settleApplied(records, record, result, { by: 'operator' })
      : settleNotApplied(records, record, { by: 'operator' });
  const unchanged = attemptId === undefined || attemptId === doubtsOf(record).at(-1)?.attemptId;
  const written = unchanged && (await withHistory(records, record, { outcome, by, note }, settle));
  if (!written) throw refusal('IN_PROGRESS', 'has changed meanwhile. Look at it again.');
  publishSettled(record, outcome, 'operator');
  // A flow that waits for this step also looks again by itself, so the decision stands even if this fails.
  const { parent } = notesOf(record);
  if (parent) await wakeRecord({ records }, parent).catch(() => {});
}
