import { RetrysafeError } from '../../base/errors.js';
import type { Engine } from '../engine.js';
import { operationId } from '../record/identity.js';
import { encodeNotes, type Notes, notesOf } from '../record/notes.js';
import { stateOf } from '../record/states.js';
import { settleApplied } from '../settle/settle.js';
import type { RecordName, StoredRecord } from '../store/store.js';

/** The kind of a record that holds a late result whose own key has been claimed again. */
const LATE_RESULT_KIND = 'late-result';

interface LateAttempt {
  name: RecordName;
  token: string;
  notes: Notes;
}

/**
 * Keeps the result of an attempt that no longer holds its record, which now stands as `current`. Resolves to the
 * result that was recorded first, if one was. Throws when it should be tried again later.
 */
export async function keepLateResult(
  engine: Engine,
  attempt: LateAttempt,
  result: Uint8Array | null,
  current: StoredRecord | undefined,
): Promise<Uint8Array | undefined> {
  if (!current || !isStillCounted(attempt, current)) return keepUnexpected(engine, attempt, result, current);
  const state = stateOf(current);
  if (state === 'done' && (current.result || !result)) return current.result ?? undefined;
  if (state !== 'running' && (await settleApplied(engine.records, current, result))) return undefined;
  throw busy(attempt);
}

/** Whether the record allows that this attempt was applied. If not, someone declared that it was not. */
function isStillCounted(attempt: LateAttempt, record: StoredRecord): boolean {
  const { doubts = [], moreDoubts } = notesOf(record);
  if (moreDoubts) return record.fingerprint === attempt.name.fingerprint;
  return doubts.some((doubt) => doubt.attemptId === attempt.token);
}

async function keepUnexpected(
  engine: Engine,
  attempt: LateAttempt,
  result: Uint8Array | null,
  current: StoredRecord | undefined,
): Promise<undefined> {
  const { name, token, notes } = attempt;
  const aside = { kind: LATE_RESULT_KIND, scope: name.id, key: token };
  const place = current ? { ...name, ...aside, id: operationId(aside) } : name;
  const kept = await engine.records.put({
    type: 'insert',
    ...place,
    token,
    // Higher than any revision that the attempt has sent, so that none of its delayed writes can change this record.
    revision: 2 ** 30,
    state: 'done',
    notes: encodeNotes(current ? { window: notes.window, parent: name.id } : notes),
    result,
    dueInMs: notes.window,
  });
  if (kept !== true) throw busy(attempt);
  const consequence = current
    ? `The key is in use again, so the effect may have happened twice. This result is kept as ${place.id}.`
    : 'It is now recorded as done.';
  const message = `Attempt ${token} was applied after it had been declared not applied. ${consequence}`;
  engine.alarm({ code: 'LATE_RESULT', message, operationId: name.id });
  return undefined;
}

function busy({ name }: LateAttempt): RetrysafeError {
  return new RetrysafeError('IN_PROGRESS', 'Another attempt holds the record.', { operationId: name.id });
}
