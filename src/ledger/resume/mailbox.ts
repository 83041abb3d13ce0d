/**
 * Messages for a resumable operation, from any process. A stored format.
 *
 * A sender cannot add to the notes of an operation that an attempt may hold. So messages are the steps of a mailbox,
 * which is a step that every resumable operation is taken to have. They are swept with it.
 */
import { RetrysafeError } from '../../base/errors.js';
import type { Engine } from '../engine.js';
import { stepId } from '../record/identity.js';
import { notesOf } from '../record/notes.js';
import { appendSteps, doneStep, MAILBOX } from '../record/step-names.js';
import type { RecordName, StoredRecord } from '../store/store.js';
import { updateAfter } from '../store/writes.js';
import { wakeRecord } from './take-over.js';

/** A round is lost only to another sender, so this many may send to one operation at the same instant. */
const MAX_ROUNDS = 200;

export function readMessage(
  { records }: Engine,
  id: string,
  name: string,
): Promise<StoredRecord | undefined> {
  return records.read(stepId(stepId(id, MAILBOX), name));
}

/** Keeps the first message of each name, and wakes the operation. Resolves to whether this one was the first. */
export async function sendMessage(
  engine: Engine,
  to: RecordName,
  name: string,
  content: Uint8Array,
): Promise<boolean> {
  const mailbox = { ...to, id: stepId(to.id, MAILBOX), kind: MAILBOX };
  let isFirst = false;
  if (!(await readMessage(engine, to.id, name))) {
    // It is named before it is written, so that a crash leaves nothing that a sweep cannot find.
    await addName(engine, mailbox, to.id, name);
    const message = { ...mailbox, id: stepId(mailbox.id, name) };
    const found = await engine.records.put(doneStep(message, { parent: mailbox.id }, content));
    if (!found) throw busy(to.id);
    isFirst = found === true;
  }
  // A repeat wakes it too, since the first sender may have died before it could.
  await wakeRecord(engine, to.id);
  return isFirst;
}

async function addName(
  { records }: Engine,
  mailbox: RecordName,
  parent: string,
  name: string,
): Promise<void> {
  let current: StoredRecord | undefined;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const list = await appendSteps(records, mailbox.id, current ? notesOf(current) : {}, [name]);
    const insert = doneStep(mailbox, { parent, ...list }, null);
    const content = { state: 'done', notes: insert.notes, result: null, dueInMs: null } as const;
    const found = await records.put(current ? updateAfter(current, content) : insert);
    if (found === true) return;
    current = found;
  }
  throw busy(parent);
}

function busy(operationId: string): RetrysafeError {
  return new RetrysafeError('IN_PROGRESS', 'Others are sending to it. Send it again.', { operationId });
}
