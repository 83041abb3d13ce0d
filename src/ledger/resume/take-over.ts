/**
 * Passing a record from one attempt to a later one, in any process.
 *
 * A record that sleeps between two attempts is `running` and `vacant`, and its `dueAt` is the time to wake it. So a
 * duplicate call is told that it is in progress, nothing renews it, and `findDue` returns it when its time has come.
 */
import type { Engine } from '../engine.js';
import { decideClaim } from '../record/claim-decision.js';
import { encodeNotes, type Notes, notesOf } from '../record/notes.js';
import { isMerelyDue } from '../record/states.js';
import { Attempt } from '../run/attempt.js';
import type { RecordName, StoredRecord, Update } from '../store/store.js';
import { type NewContent, updateAfter } from '../store/writes.js';

/** Stands for a sleep with no end, since the SQL stores require a time of every running record. */
export const LONGEST_SLEEP_MS = 100 * 365 * 86_400_000;

export function nameOf({ id, kind, scope, key, fingerprint }: StoredRecord): RecordName {
  return { id, kind, scope, key, fingerprint };
}

/**
 * Starts an attempt on a due record, unless it has changed since it was read. While an earlier attempt is in doubt,
 * only a `repeatable` operation is taken over.
 */
export async function takeOver(
  engine: Engine,
  record: StoredRecord,
  { repeatable }: { repeatable: boolean },
): Promise<Attempt | undefined> {
  const decision = decideClaim(record, { fingerprint: record.fingerprint, canResume: true, repeatable });
  if (!isMerelyDue(record) && decision.type !== 'take-over') return undefined;
  const attempt = new Attempt(engine, nameOf(record), notesOf(record));
  return (await attempt.claim(record)) === true ? attempt : undefined;
}

/**
 * Ends an attempt that had no effect outside its steps, and makes its record due in `forMs`. Resolves to false if the
 * attempt had lost the record. If it throws, the record is due at the latest when the sleep or the lease ends.
 *
 * `wakeRecord` does nothing to a record that is not yet asleep. So an attempt that waits for something passes
 * `hasArrived`, which is asked once the record is asleep. Until it has answered, the sleep is no longer than a lease,
 * in case this process dies.
 */
export function suspend(
  engine: Engine,
  attempt: Attempt,
  forMs: number,
  hasArrived?: () => Promise<boolean>,
): Promise<boolean> {
  const { records, leases, activity } = engine;
  return activity.during(async () => {
    const firstMs = hasArrived ? Math.min(forMs, leases.durationMs) : forMs;
    const first = await endWith(engine, attempt, asleep(attempt.notes, firstMs));
    if (!first) return false;
    // This write is refused if the record has been woken meanwhile.
    if (hasArrived)
      await records.put(updateAfter(first, asleep(attempt.notes, (await hasArrived()) ? 0 : forMs)));
    return true;
  });
}

/** Ends an attempt with a write that replaces its token. Resolves to that write, if it applied. */
export async function endWith(
  { records }: Engine,
  attempt: Attempt,
  content: NewContent,
): Promise<Update | undefined> {
  const { follows, token } = attempt;
  const write = updateAfter(attempt.handOver(), content);
  if ((await (follows ? records.putAfter(follows, write) : records.put(write))) === true) return write;
  if (!follows || (await follows.applied)) return undefined;

  // The attempt's notes rest on a result that was not recorded. So the record keeps the notes that it has, and is due now.
  const record = await records.peek(write.id);
  if (record?.token === token) await records.put(updateAfter(record, asleep(notesOf(record), 0)));
  return undefined;
}

/** Makes a sleeping record due now. Resolves to false if it is not asleep. Store what it waits for first. */
export async function wakeRecord({ records }: Pick<Engine, 'records'>, id: string): Promise<boolean> {
  let record = await records.peek(id);
  // The write is refused only if someone else has written, and it then gives the record as they left it.
  while (record?.state === 'running' && notesOf(record).vacant) {
    const current = await records.put(updateAfter(record, asleep(notesOf(record), 0)));
    if (current === true) return true;
    record = current;
  }
  return false;
}

/** The content of a record that sleeps for `forMs`. */
export function asleep(notes: Notes, forMs: number): NewContent {
  const dueInMs = Math.ceil(Math.min(Math.max(0, forMs), LONGEST_SLEEP_MS));
  return { state: 'running', notes: encodeNotes({ ...notes, vacant: true }), result: null, dueInMs };
}
