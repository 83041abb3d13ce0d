import type { Outcome } from '../base/errors.js';
import type { AttemptEnd } from '../retry/failures.js';

/** No event holds a path, a query, a header or a body, since those may hold credentials. */
export interface CallEvent {
  source: 'client';
  method: string;
  origin: string;
  key: string | undefined;
  status: number | undefined;
  /** The outcome of the call so far. */
  outcome: Outcome;
  reason: string;
  durationMs: number;
}

/** An attempt has ended. */
export interface AttemptEvent extends CallEvent {
  type: 'attempt';
  attempt: number;
  stage: AttemptEnd['stage'];
  /** The pause before the next attempt, if there will be one. */
  retryInMs: number | undefined;
}

/** A call has ended, with a response or an error. */
export interface OutcomeEvent extends CallEvent {
  type: 'outcome';
  attempts: number;
}

export type FetchEvent = AttemptEvent | OutcomeEvent;
