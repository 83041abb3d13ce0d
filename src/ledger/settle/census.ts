import type { Engine } from '../engine.js';
import { isInternalKind } from '../record/documents.js';
import { notesOf } from '../record/notes.js';
import { stateOf, unknownSince } from '../record/states.js';
import { MAX_POSTPONEMENT_MS } from './background-checks.js';

/** A check or a retry settles what a deploy leaves unknown well within this time. */
const LINGERING_MS = 60_000;

/** The unsettled records, which are few enough to count. One that is asleep is neither running nor unknown. */
export interface Census {
  /** When each was first claimed. */
  running: number[];
  unknown: number[];
  /** How many have been unknown for over a minute. */
  lingering: number;
  /** On the store's clock. 0 if none is unknown. */
  oldestUnknownMs: number;
}

export async function takeCensus({ records, settings }: Engine): Promise<Census> {
  const census: Census = { running: [], unknown: [], lingering: 0, oldestUnknownMs: 0 };
  // Every lease and every postponed check ends within this time, so only flows that sleep for longer are left out.
  const dueWithinMs = Math.max(MAX_POSTPONEMENT_MS, settings.leaseMs);
  for await (const record of records.list({ done: false, due: true, dueWithinMs })) {
    const state = stateOf(record);
    if (state === 'running' && notesOf(record).vacant) continue;
    if (state !== 'done') census[state].push(record.createdAt);
    if (state !== 'unknown') continue;
    census.oldestUnknownMs = Math.max(census.oldestUnknownMs, record.readAt - record.createdAt);
    if (record.readAt - unknownSince(record) > LINGERING_MS) census.lingering++;
  }
  return census;
}

/** Whether the store has no record of any operation. */
export async function isUnused({ records }: Engine): Promise<boolean> {
  for await (const { kind } of records.list({})) if (!isInternalKind(kind)) return false;
  return true;
}
