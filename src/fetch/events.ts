import type { Outcome } from '../base/errors.js';
import { isHeard, type Listener, publish } from '../base/events.js';
import type { AttemptEnd } from '../retry/failures.js';
import type { Call } from './call.js';
import type { Ending } from './report.js';

/** No event holds a path, a query, a header or a body, since those may hold credentials. */
interface CallEvent {
  source: 'client';
  method: string;
  origin: string;
  key: string | undefined;
  status: number | undefined;
  /** Of the call so far. */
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
export type FetchListener = Listener<FetchEvent>;

export function publishAttempt(
  call: Call,
  end: AttemptEnd,
  ending: Ending,
  startedAt: number,
  retryInMs: number | undefined,
): void {
  const { onEvent } = call.settings.options;
  if (!onEvent && !isHeard()) return;
  const event: AttemptEvent = Object.assign(describeCall(call, ending, startedAt), {
    type: 'attempt' as const,
    status: 'status' in end ? end.status : undefined,
    attempt: ending.attempts,
    stage: end.stage,
    retryInMs,
  });
  publish(event, onEvent);
}

export function publishOutcome(call: Call, ending: Ending): void {
  const { onEvent } = call.settings.options;
  if (!onEvent && !isHeard()) return;
  const event: OutcomeEvent = Object.assign(describeCall(call, ending, call.startedAt), {
    type: 'outcome' as const,
    attempts: ending.attempts,
  });
  publish(event, onEvent);
}

function describeCall({ facts, origin }: Call, ending: Ending, since: number): CallEvent {
  return {
    source: 'client',
    method: facts.method,
    origin,
    key: facts.key,
    status: ending.response?.status,
    outcome: ending.outcome,
    reason: ending.reason,
    durationMs: performance.now() - since,
  };
}
