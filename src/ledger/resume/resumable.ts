/**
 * Operations that act only in their steps, and that any process goes on with. Such an operation is never in doubt
 * itself: when its lease runs out it is simply due. Its key is never freed, since its caller may not come back.
 */
import { messageOf, NotAppliedError, RetrysafeError } from '../../base/errors.js';
import type { Engine } from '../engine.js';
import { decideClaim } from '../record/claim-decision.js';
import { stepId } from '../record/identity.js';
import { encodeNotes, type Notes, notesOf } from '../record/notes.js';
import { refusalError } from '../record/refusals.js';
import { LOST_START } from '../record/step-names.js';
import { Attempt } from '../run/attempt.js';
import type { ClaimRequest } from '../run/claim.js';
import { retire } from '../settle/sweep.js';
import { type RecordAccess, recordsWithin } from '../store/records.js';
import type { SqlSession, StoredRecord } from '../store/store.js';
import { insertOf, updateAfter } from '../store/writes.js';
import { transactionsOf } from '../transaction/transaction.js';
import { asleep, endWith } from './take-over.js';

/** Another round is needed only when the record in the way has been removed. */
const MAX_ROUNDS = 10;

/** Claims a new operation, or gives the record of the one that has its name and input. */
export function claimResumable(engine: Engine, request: ClaimRequest): Promise<Attempt | StoredRecord> {
  return insertOrFind(engine, engine.records, request, async (notes) => {
    const attempt = new Attempt(engine, request.name, notes);
    const found = await attempt.claim();
    return found === true ? attempt : found;
  });
}

/** As `claimResumable`, but the new operation is left due, for any process. With `within`, once that commits. */
export async function storeResumable(
  engine: Engine,
  request: ClaimRequest,
  within?: SqlSession,
): Promise<true | StoredRecord> {
  const store = async (records: RecordAccess): Promise<true | StoredRecord> => {
    const found = await insertOrFind(engine, records, request, (notes) =>
      records.put(insertOf(request.name, asleep({ ...notes, joined: within && true }, 0))),
    );
    // The user has asked for it again, so what a failover took of the first time is back.
    const lostStart = found !== true && (await readLostStart(records, found.id, notesOf(found)));
    if (lostStart) await records.remove(lostStart);
    return found;
  };
  if (!within) return store(engine.records);

  const transaction = await transactionsOf(engine).join(within);
  const stored = await store(recordsWithin(transaction)).catch(async (error: unknown) => {
    await transaction.rollBack();
    throw error;
  });
  const ending = await transaction.commit([]);
  if (ending.type === 'committed') return stored;
  const cause = 'cause' in ending ? ending.cause : new Error('it has already ended');
  const details = { operationId: request.name.id, cause };
  const message = `The transaction did not take the record: ${messageOf(cause)}`;
  throw ending.type === 'rolled-back'
    ? new NotAppliedError(message, details)
    : new RetrysafeError('OUTCOME_UNKNOWN', message, details);
}

/** Finds a record if a failover has lost the transaction that stored this operation. */
export async function readLostStart(
  records: RecordAccess,
  id: string,
  { joined }: Notes,
): Promise<StoredRecord | undefined> {
  return joined && records.read(stepId(id, LOST_START));
}

/** Ends the operation. Resolves to false if the attempt had lost the record, and its result then counts for nothing. */
export async function finishResumable(
  engine: Engine,
  attempt: Attempt,
  result: Uint8Array | null,
): Promise<boolean> {
  const { notes } = attempt;
  const content = { state: 'done', notes: encodeNotes(notes), result, dueInMs: notes.window } as const;
  return (await endWith(engine, attempt, content)) !== undefined;
}

/**
 * Changes the front's notes of an unfinished operation, and makes it due. That shuts out any attempt that holds it.
 * Resolves to the notes as they then stand. If `change` returns its argument, nothing is written.
 */
export async function interruptResumable(
  { records }: Engine,
  record: StoredRecord,
  change: (front: Notes['front']) => Notes['front'],
): Promise<Notes['front']> {
  // The write is refused only if someone else has written, and it then gives the record as they left it.
  for (let current: StoredRecord | undefined = record; current; ) {
    const notes = notesOf(current);
    const front = current.state === 'done' ? notes.front : change(notes.front);
    if (front === notes.front) return front;
    const found = await records.put(updateAfter(current, asleep({ ...notes, front }, 0)));
    if (found === true) return front;
    current = found;
  }
  return undefined;
}

async function insertOrFind<Won extends true | Attempt>(
  engine: Engine,
  records: RecordAccess,
  { name, policy, front }: ClaimRequest,
  insert: (notes: Notes) => Promise<Won | StoredRecord | undefined>,
): Promise<Won | StoredRecord> {
  const { archive } = engine.settings;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const found = await insert({ window: policy.windowMs, archive, front, resumable: true, steps: [] });
    if (found === true || found instanceof Attempt) return found;
    if (!found) continue;
    const decision = decideClaim(engine.records.vet(found), name);
    if (decision.type === 'mismatch') throw refusalError(name, decision);
    if (decision.type !== 'retire') return found;
    await retire(records, found, archive);
  }
  // With no record to see, the one in the way has yet to commit.
  throw refusalError(name, { type: 'running' });
}
