/**
 * The one decision about a claim. Every front inserts its record first, and asks here what to do when another record
 * is in the way. Pure.
 */
import type { StoredRecord } from '../store/store.js';
import { doubtsOf, isDue, stateOf } from './states.js';

/** Says whether a record with another fingerprint is nevertheless of the same request. */
export type Matcher = (record: StoredRecord) => boolean;

/** What the decision needs to know about the caller. */
export interface Claimant {
  fingerprint: string;
  matches?: Matcher | undefined;
  /** A check is registered for the kind, and this call has not asked it yet. */
  canCheck?: boolean;
  /** It can go on from the steps that an earlier attempt finished. */
  canResume?: boolean;
  /** Its effect deduplicates downstream, so it may run while an earlier attempt is in doubt. */
  repeatable?: boolean;
}

/** Why a call does not run. A `running` claim has no record to show if it has yet to commit. */
export type Refusal = { type: 'running' } | { type: 'done' | 'unknown' | 'mismatch'; record: StoredRecord };

export type ClaimDecision =
  | Refusal
  /** The record's window has ended. Remove it with `retire`, and claim again. */
  | { type: 'retire' }
  /** Ask the kind's check about the record, and claim again. */
  | { type: 'check' }
  /** Replace the record's token, and run. */
  | { type: 'take-over' };

export function decideClaim(
  record: StoredRecord,
  claimant: Pick<Claimant, 'fingerprint' | 'matches'> & {
    canCheck?: false;
    canResume?: false;
    repeatable?: false;
  },
): Refusal | { type: 'retire' };
export function decideClaim(record: StoredRecord, claimant: Claimant): ClaimDecision;
export function decideClaim(record: StoredRecord, claimant: Claimant): ClaimDecision {
  const state = stateOf(record);
  if (state === 'done' && isDue(record)) return { type: 'retire' };
  if (record.fingerprint !== claimant.fingerprint && !claimant.matches?.(record))
    return { type: 'mismatch', record };
  if (state === 'running') return { type: 'running' };
  if (state === 'done') return { type: 'done', record };

  // With no attempt in doubt, the record remains only because some of its steps have records.
  const isInDoubt = doubtsOf(record).length > 0;
  if (isInDoubt && claimant.canCheck) return { type: 'check' };
  if (isInDoubt ? claimant.repeatable : claimant.canResume) return { type: 'take-over' };
  return { type: 'unknown', record };
}
