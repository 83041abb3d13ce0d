import { isUuid } from '../../base/bytes.js';
import { type ErrorCode, RetrysafeError } from '../../base/errors.js';
import { matching, readOptions, required } from '../../base/options.js';
import type { Engine } from '../engine.js';
import { isInternalKind } from '../record/documents.js';
import { notesOf } from '../record/notes.js';
import { stateOf } from '../record/states.js';
import { remark, withHistory } from './history.js';
import { readDescendants, retire } from './sweep.js';

export interface ForgetOptions {
  /** Why, and who decided, for the operation's history. Up to 2,000 characters each. */
  reason: string;
  by?: string;
}

const notBlank = matching<string>('text that says why', (value) => (value as string).trim());
const FORGET_OPTIONS = { reason: required((value, name) => notBlank(remark(value, name), name)), by: remark };

/** Ends the window of a done record now, as a person has decided. It goes with its steps, as in a sweep. */
export async function forget(
  { records, settings }: Engine,
  id: string,
  options: ForgetOptions,
): Promise<void> {
  const { reason, by } = readOptions('forget', options, FORGET_OPTIONS);
  const record = isUuid(id) ? await records.peek(id) : undefined;
  const refusal = (code: ErrorCode, why: string): RetrysafeError =>
    new RetrysafeError(code, `Operation ${id} ${why}`, { operationId: id });

  if (!record || isInternalKind(record.kind)) throw refusal('NOT_FOUND', 'has no record.');
  const { parent } = notesOf(record);
  if (parent) throw refusal('INVALID_ARGUMENT', `is part of ${parent}. Forget that operation instead.`);
  const unsettled = [record, ...(await readDescendants(records, record))].find(
    ({ state }) => state !== 'done',
  );
  if (unsettled) {
    const subject = unsettled === record ? 'is not done: it' : `has a step, ${unsettled.id}, that`;
    throw stateOf(unsettled) === 'running'
      ? refusal('IN_PROGRESS', `${subject} is still running.`)
      : refusal('OUTCOME_UNKNOWN', `${subject} has an unknown outcome. Resolve it.`);
  }
  const remove = async (): Promise<boolean> =>
    (await retire(records, record, settings.archive)) === 'removed';
  if (!(await withHistory(records, record, { outcome: 'forgotten', by, note: reason }, remove)))
    throw refusal('IN_PROGRESS', 'has changed meanwhile, or is being read. Look at it again.');
}
