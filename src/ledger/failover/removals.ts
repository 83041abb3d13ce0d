/**
 * Removals that a failover must not undo. A record that came back would be acted on again: a sender would carry out a
 * send that it had reported as not applied.
 *
 * A removal leaves nothing in the store, and another process may hold an earlier version of its record. So a process
 * that heals first publishes its removals, in documents that are a stored format.
 */
import { readDocument, rewriteDocument } from '../record/documents.js';
import type { Version } from '../record/notes.js';
import type { RecordAccess } from '../store/records.js';
import type { State } from '../store/store.js';

const KIND = 'retrysafe:removals';
/** Longer than any process keeps its writes. */
const KEPT_MS = 3_600_000;

/** The store applied it between the times `from` and `to`. */
export interface Removal extends Pick<Version, 'from' | 'to'> {
  /** The token that it removed, and those that are known to have led to that one. */
  tokens: string[];
  wasDone: boolean;
  archive: boolean;
}

/**
 * The removal that did away with this version of a record, if there is one. Where that is in doubt the record stays,
 * since it may be a later use of the key. Pure.
 */
export function removalCovering(removals: Removal[], state: State, version: Version): Removal | undefined {
  const covers = (removal: Removal, { token, to }: Version): boolean =>
    removal.tokens.includes(token) || to < removal.from;
  // A late result has the token of its attempt, and is kept although that attempt's record was removed.
  const fitting = removals.filter(({ wasDone, to }) => state !== 'done' || (wasDone && version.from <= to));
  const areRivalsGone = (version.rivals ?? []).every((rival) => removals.some((one) => covers(one, rival)));
  return areRivalsGone ? fitting.find((removal) => covers(removal, version)) : undefined;
}

export async function readRemovals(records: RecordAccess, id: string): Promise<Removal[]> {
  return (await readDocument<Removal[]>(records, { kind: KIND, key: id })) ?? [];
}

export async function publishRemovals(records: RecordAccess, id: string, own: Removal[]): Promise<void> {
  const isOwn = ({ tokens }: Removal): boolean => own.some((removal) => removal.tokens[0] === tokens[0]);
  const change = (all: Removal[] = []): Removal[] => [...all.filter((removal) => !isOwn(removal)), ...own];
  await rewriteDocument(records, { kind: KIND, key: id }, change, KEPT_MS);
}
