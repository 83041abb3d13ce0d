/**
 * The one decision of healing: what to write, given this process's last version of a record and the store's. Pure.
 *
 * Processes heal in any order, and some twice, so each rule gives the same end whichever version came first:
 *
 * - The later version stands, except that a done operation beats an unfinished one.
 * - An attempt that either version has in doubt stays in doubt, unless this process saw it settled.
 * - No key becomes free. A record gives way only to a later one of its key.
 * - A version that loses, but may be the later, is noted as a rival. Removing the winner again must not free its key.
 */
import { type Doubt, encodeNotes, type Notes, notesOf, type Version } from '../record/notes.js';
import { doubtsOf, inheritNotes, isDue } from '../record/states.js';
import type { RecordName, StoredRecord, Write, WrittenContent } from '../store/store.js';
import { removalOf } from '../store/writes.js';

/** This process's last write to a record. Times are on the store's clock, and `dueInMs` is what is left. */
export interface Written extends WrittenContent, Version {
  name: RecordName | undefined;
  /** No later than when the record was made, if this process made it. */
  createdAt: number;
  /** The tokens that this process has replaced or removed. */
  replaced: ReadonlySet<string>;
}

type Content = Omit<WrittenContent, 'notes' | 'revision'> & { notes: Notes };

/** The writes to apply, in order. `newToken` is used if whoever holds the record must be shut out. */
export function mend(mine: Written, stored: StoredRecord | undefined, newToken: string): Write[] {
  if (!stored) return hasExpired(mine) ? [] : insertion(mine, newToken);
  const theirs = versionOf(stored);
  const isSameRequest = (mine.name ?? stored).fingerprint === stored.fingerprint;

  if (!prevails(mine, stored, isSameRequest)) {
    const unseen = isSameRequest && mine.token !== theirs.token ? missingDoubts(mine, stored) : [];
    const version = withRival(theirs, mine);
    if (unseen.length > 0) return [update(stored, inDoubt(stored, unseen, newToken), version)];
    if (version === theirs || stored.state !== 'done') return [];
    const dueInMs = stored.dueAt === null ? null : Math.max(0, stored.dueAt - stored.readAt);
    return [update(stored, restored({ ...stored, dueInMs }, newToken), version)];
  }
  // The key was freed and then used for other input, and an update cannot change a fingerprint.
  if (!isSameRequest) return [removalOf(stored), ...insertion(mine, newToken)];

  const unseen = missingDoubts(stored, mine).filter(({ attemptId }) => !mine.replaced.has(attemptId));
  // An attempt cannot go on from a revision above its own: it would take each refusal for a copy of its write.
  const canGoOn = mine.state === 'done' || mine.revision > stored.revision || notesOf(mine).resumable;
  const content = unseen.length === 0 && canGoOn ? restored(mine, newToken) : inDoubt(mine, unseen, newToken);
  return [update(stored, content, withRival(mine, theirs, mine.replaced))];
}

/** Shuts out the run of an unfinished flow, so that the next one starts from what the store has. */
export function interruption(stored: StoredRecord, newToken: string): Write[] {
  if (stored.state === 'done' || !notesOf(stored).resumable) return [];
  return [update(stored, restored({ ...stored, dueInMs: 0 }, newToken), versionOf(stored))];
}

export function hasExpired({ state, dueInMs }: WrittenContent): boolean {
  return state === 'done' && dueInMs === 0;
}

/** Whether `mine` was written after the version that the store has. */
export function isLater(mine: Written, stored: StoredRecord): boolean {
  const theirs = versionOf(stored);
  if (mine.token === theirs.token) return mine.revision > theirs.revision;
  if (mine.replaced.has(theirs.token)) return true;
  // Revisions start again when a key is freed and claimed anew, so they decide only where the times overlap.
  if (mine.from > theirs.to || mine.to < theirs.from) return mine.from > theirs.to;
  return mine.revision > theirs.revision;
}

function prevails(mine: Written, stored: StoredRecord, isSameRequest: boolean): boolean {
  // A flow removes a done step to try it again, and a sender may reopen a done record. There only the order counts.
  const canUndoDone = [mine, stored].map(notesOf).some(({ parent, reopened }) => parent || reopened);
  if ((mine.state === 'done') === (stored.state === 'done') || canUndoDone) return isLater(mine, stored);
  if (mine.state === 'done') return isLater(mine, stored) || (isSameRequest && !hasExpired(mine));
  return isLater(mine, stored) && (isDue(stored) || mine.replaced.has(versionOf(stored).token));
}

export function versionOf(stored: StoredRecord): Version {
  const { token, revision, updatedAt } = stored;
  const { healed } = notesOf(stored);
  // Later writes may carry the note along, and it then no longer speaks of this version.
  return healed?.as === revision ? healed : { token, revision, from: updatedAt, to: updatedAt + 1 };
}

/** Returns `winner` itself if `loser` adds no rival to it. */
function withRival(winner: Version, loser: Version, replaced?: ReadonlySet<string>): Version {
  const { rivals = [] } = winner;
  const known = new Set([winner, ...rivals].map(({ token }) => token));
  const added = [loser, ...(loser.rivals ?? [])]
    .filter(({ token, to }) => !known.has(token) && !replaced?.has(token) && to >= winner.from)
    .map(({ token, revision, from, to }) => ({ token, revision, from, to }));
  return added.length === 0 ? winner : { ...winner, rivals: [...rivals, ...added] };
}

/** The attempts that `source` has in doubt, and `target` does not know of. */
function missingDoubts(source: Written | StoredRecord, target: Written | StoredRecord): Doubt[] {
  if (source.state === 'done' || target.state === 'done') return [];
  const known = [target.token, ...doubtsOf(target).map(({ attemptId }) => attemptId)];
  return doubtsOf(source).filter(({ attemptId }) => !known.includes(attemptId));
}

/**
 * The record as it was, so that a live attempt can go on. A flow's run is shut out instead, since it may have gone past
 * a transaction that was lost.
 */
function restored(written: WrittenContent, newToken: string): Content {
  const { token, state, result, dueInMs } = written;
  const notes = notesOf(written);
  if (state === 'done' || !notes.resumable) return { token, state, notes, result, dueInMs };
  return { token: newToken, state, notes: { ...notes, vacant: true }, result, dueInMs: 0 };
}

/** The record with its holder shut out, and with `others` in doubt too. A late result still settles it. */
function inDoubt(record: Written | StoredRecord, others: Doubt[], newToken: string): Content {
  const notes = inheritNotes(record);
  const doubts = [...others, ...(notes.doubts ?? [])];
  return {
    token: newToken,
    state: 'unknown',
    notes: { ...notes, doubts },
    result: record.result,
    dueInMs: null,
  };
}

function insertion(mine: Written, newToken: string): Write[] {
  if (!mine.name) return [];
  const content = restored(mine, newToken);
  // The store gives the record a new creation time, and a check must not take that for the start of the attempt.
  content.notes.startedAt ??= mine.createdAt;
  return [{ type: 'insert', ...mine.name, ...stamped(content, mine, mine.revision) }];
}

function update(stored: StoredRecord, content: Content, version: Version): Write {
  const revision = Math.max(version.revision, stored.revision + 1);
  return { type: 'update', id: stored.id, ifToken: stored.token, ...stamped(content, version, revision) };
}

function stamped(
  content: Content,
  { token, revision, from, to, rivals }: Version,
  as: number,
): WrittenContent {
  const notes = encodeNotes({ ...content.notes, healed: { token, revision, from, to, rivals, as } });
  return { ...content, notes, revision: as };
}
