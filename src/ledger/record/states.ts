/** What a stored record means at the time when it was read. Pure. */

import type { State, StoredRecord } from '../store/store.js';
import { type Doubt, type Notes, notesOf } from './notes.js';

const MAX_DOUBTS = 32;

/** A lapsed lease makes a record unknown without anyone having to write that down. */
export function stateOf(record: StoredRecord): State {
  const hasLapsed = record.state === 'running' && isDue(record);
  return hasLapsed && !isMerelyDue(record) ? 'unknown' : record.state;
}

/** Whether it waits for a process, and nothing is in doubt: its sleep is over, or it is resumable or provisional. */
export function isMerelyDue(record: StoredRecord): boolean {
  return record.state === 'running' && isDue(record) && doubtsOf(record).length === 0;
}

/** Why the record may not be settled as not applied, if its front knows that the effect has landed or still can. */
export function whyLive(record: StoredRecord): string | undefined {
  const { live } = notesOf(record);
  return live && record.readAt <= (live.until ?? record.readAt) ? live.reason : undefined;
}

export function isDue(record: StoredRecord): boolean {
  return record.dueAt !== null && record.dueAt <= record.readAt;
}

/** Whether it is unknown, and no check of it has been put off until later. With `withinMs`, whether it will be by then. */
export function isUnattended(record: StoredRecord, withinMs = 0): boolean {
  return record.state !== 'done' && (record.dueAt ?? 0) <= record.readAt + withinMs;
}

/** When the last attempt of an unknown record ended, or its lease ran out. */
export function unknownSince(record: StoredRecord): number {
  return record.state === 'running' ? (record.dueAt as number) : record.updatedAt;
}

type Attempted = Pick<StoredRecord, 'token' | 'createdAt' | 'notes'>;

/** Every attempt that may have been applied, oldest first. */
export function doubtsOf(record: Attempted, notes: Notes = notesOf(record)): Doubt[] {
  const earlier = notes.doubts ?? [];
  if (notes.vacant || notes.resumable || notes.provisional) return earlier;
  return [...earlier, { attemptId: record.token, startedAt: notes.startedAt ?? record.createdAt }];
}

/** The notes for whoever replaces the token of `record`: its attempt joins the earlier ones. */
export function inheritNotes(record: Attempted): Notes {
  const notes = notesOf(record);
  const doubts = doubtsOf(record, notes);
  return {
    ...notes,
    doubts: doubts.slice(-MAX_DOUBTS),
    moreDoubts: doubts.length > MAX_DOUBTS ? true : notes.moreDoubts,
    startedAt: undefined,
    vacant: true,
  };
}
