import type { Outcome } from '../base/errors.js';
import { type AnswerVerdict, readAnswer } from './answers.js';
import type { AttemptEnd } from './failures.js';
import { describeIdempotence, idempotenceOf, type RequestFacts } from './idempotence.js';

export interface Decision {
  /** Another attempt is both safe and worth making. Counts, deadlines and budgets are the caller's. */
  retry: boolean;
  /** Of the call so far, earlier attempts included. Give it to the next decision as `earlier`. */
  outcome: Outcome;
  /** The answer reads as a refusal, but an earlier attempt was or may have been applied. Do not pass it on as it is. */
  misleading: boolean;
  /** The answer is a refusal or an error from the server's record of the key, so it will not change. */
  recorded: boolean;
  reason: string;
}

/**
 * Whether to send a request again, and what is known of it. A write that may have been applied is repeated only if
 * it is known to be idempotent.
 *
 * `earlier` is the outcome of the attempts before this one, those before a crash included.
 */
export function decideRetry(
  request: RequestFacts,
  end: AttemptEnd,
  earlier: Outcome = 'not-applied',
): Decision {
  const idempotence = idempotenceOf(request);
  const before = idempotence === 'safe' ? 'not-applied' : earlier;
  const reading = read(request, end, before !== 'not-applied');
  const outcome = combine(before, reading);
  const unsettled = before !== 'not-applied' && reading.outcome !== 'applied' && !reading.recorded;
  const misleading =
    unsettled &&
    'status' in end &&
    (reading.outcome === 'not-applied' || (end.status >= 400 && end.status < 500));
  const decision = (retry: boolean, why: string): Decision => {
    return { retry, outcome, misleading, recorded: reading.recorded, reason: `${reading.words}, ${why}` };
  };

  if (!reading.invitesRetry) {
    return decision(false, misleading ? 'which says nothing of an earlier attempt' : 'which is final');
  }
  if (request.resendable === false) return decision(false, 'and its body cannot be sent again');
  if (outcome === 'not-applied') return decision(true, 'so nothing was applied');
  return decision(idempotence !== 'none', `and ${describeIdempotence(request, idempotence)}`);
}

function read(request: RequestFacts, end: AttemptEnd, inDoubt: boolean): AnswerVerdict {
  if (end.stage === 'never-sent') {
    return {
      outcome: 'not-applied',
      invitesRetry: true,
      recorded: false,
      words: 'The request was never taken in',
    };
  }
  if (end.stage === 'no-answer') {
    return { outcome: 'unknown', invitesRetry: true, recorded: false, words: 'The request got no answer' };
  }
  const reading = readAnswer(request, end, inDoubt);
  reading.words = `The server ${reading.words}`;
  if (end.stage === 'cut-short') {
    // The status stands. What a retry can bring is the body, which matters in a success or a record.
    reading.invitesRetry ||= end.status < 300 || reading.recorded;
    reading.words += ' but was cut short';
  }
  return reading;
}

/** A proof of "not applied" covers one attempt: an earlier request may still be on its way. */
function combine(earlier: Outcome, { outcome, recorded }: AnswerVerdict): Outcome {
  if (earlier === 'applied' || outcome === 'applied') return 'applied';
  return earlier === 'unknown' && !recorded ? 'unknown' : outcome;
}
