import type { Outcome } from '../base/errors.js';
import { publish } from '../base/events.js';
import type { Alarm } from './alarms.js';
import type { RecordName } from './store/store.js';

/** The outcome of a call that ran the effect, or why it did not. `blocked` is by an earlier unknown outcome. */
export type CallResult = Outcome | 'replayed' | 'in-progress' | 'mismatch' | 'blocked' | 'unavailable';

/** No event holds a key, a scope, input or a result. */
export type LedgerEvent = { source: 'ledger' } & (
  | { type: 'call'; kind: string; operationId: string; result: CallResult; durationMs: number }
  | {
      type: 'settled';
      kind: string;
      operationId: string;
      outcome: Outcome;
      by: 'check' | 'operator' | 'late-answer';
    }
  | { type: 'swept'; removed: number }
  | ({ type: 'alarm' } & Alarm)
);

export const REFUSAL_RESULTS = {
  done: 'replayed',
  running: 'in-progress',
  mismatch: 'mismatch',
  unknown: 'blocked',
} as const;

export function publishCall({ id, kind }: RecordName, result: CallResult, durationMs: number): void {
  publish<LedgerEvent>({ source: 'ledger', type: 'call', kind, operationId: id, result, durationMs });
}

export function publishSettled(
  { id, kind }: RecordName,
  outcome: Outcome,
  by: 'check' | 'operator' | 'late-answer',
): void {
  publish<LedgerEvent>({ source: 'ledger', type: 'settled', kind, operationId: id, outcome, by });
}
