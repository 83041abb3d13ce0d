/**
 * Changes to a record by someone other than its attempt. Each applies only if the record is exactly as it was
 * read, and replaces the token, which shuts the attempt out.
 */
import { encodeNotes, type Notes } from '../record/notes.js';
import { inheritNotes } from '../record/states.js';
import { readSteps } from '../record/step-names.js';
import type { RecordAccess } from '../store/records.js';
import type { StoredRecord } from '../store/store.js';
import { updateAfter } from '../store/writes.js';

export function settleApplied(
  records: RecordAccess,
  record: StoredRecord,
  result: Uint8Array | null,
  settled?: Notes['settled'],
): Promise<boolean> {
  const notes = inheritNotes(record);
  return replace(records, record, 'done', { ...notes, settled: settled ?? notes.settled }, result);
}

/** Frees the key. If steps have records, the operation stays, and its next call goes on from them. */
export async function settleNotApplied(
  records: RecordAccess,
  record: StoredRecord,
  settled: Notes['settled'],
): Promise<boolean> {
  const notes = { ...inheritNotes(record), doubts: undefined, moreDoubts: undefined, settled };
  const steps = await readSteps(records, record.id, notes);
  return steps.length === 0 ? records.remove(record) : replace(records, record, 'unknown', notes, null);
}

async function replace(
  records: RecordAccess,
  record: StoredRecord,
  state: 'done' | 'unknown',
  notes: Notes,
  result: Uint8Array | null,
): Promise<boolean> {
  const dueInMs = state === 'done' ? notes.window : null;
  return (
    (await records.put(updateAfter(record, { state, notes: encodeNotes(notes), result, dueInMs }))) === true
  );
}
