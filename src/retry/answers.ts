/** The third layer of the decision: what do the status and the headers say? */
import type { Outcome } from '../base/errors.js';
import type { Answer } from './failures.js';
import { idempotenceOf, type RequestFacts } from './idempotence.js';
import { declaredOutcome, headerFlag, isReplay, type Meaning, meaningOf } from './meaning.js';

export interface AnswerVerdict {
  /** Of this attempt alone. */
  outcome: Outcome;
  /** Asking again may get a better answer. Whether that is safe is for the other layers. */
  invitesRetry: boolean;
  /** It is the server's record of the whole operation, so it speaks for earlier attempts too. */
  recorded: boolean;
  words: string;
}

const SHOULD_RETRY_HEADERS = ['stripe-should-retry', 'x-should-retry', 'should-retry'];
/** Refusals that may be gone by the next attempt. */
const NOT_NOW = new Set([421, 425, 429]);
/** Server errors that waiting does not mend. */
const LASTING = new Set([501, 505, 506, 508, 510, 511]);
/** These often come before a key is looked up, so an echo on one may be from a server that echoes on everything. */
const BEFORE_THE_KEY = new Set([401, 403, 408, 499, ...NOT_NOW]);

export function readAnswer(request: RequestFacts, answer: Answer, inDoubt: boolean): AnswerVerdict {
  const { status } = answer;
  const declared = declaredOutcome(answer);
  // A replay answers the first request, whose token may have been valid.
  const meaning = meaningOf(answer, isReplay(answer) ? { notApplied: request.notApplied } : request);
  const outcome = declared ?? outcomeOf(request, answer, meaning);
  if (status < 400) return { outcome, invitesRetry: false, recorded: false, words: `answered ${status}` };

  const shouldRetry = headerFlag(answer, SHOULD_RETRY_HEADERS);
  if (
    isReplay(answer) ||
    declared === 'applied' ||
    (!declared && !shouldRetry && echoes(request, answer, inDoubt))
  ) {
    return {
      outcome: meaning === 'refusal' ? 'not-applied' : outcome,
      invitesRetry: false,
      recorded: true,
      words: `answered ${status} from its record`,
    };
  }
  const advice = shouldRetry === undefined ? '' : ` and said ${shouldRetry ? 'to' : 'not to'} retry`;
  return {
    outcome,
    invitesRetry: shouldRetry ?? mayPass(request, answer, outcome),
    recorded: false,
    words: `answered ${status}${advice}`,
  };
}

function outcomeOf(request: RequestFacts, { status, redirected }: Answer, meaning: Meaning): Outcome {
  // After a 302, a 200 may be the receipt or the login page, and a 404 may follow a write that succeeded.
  if (redirected) return 'unknown';
  if (meaning === 'success') return 'applied';
  if (meaning === 'unclear') return idempotenceOf(request) === 'safe' ? 'not-applied' : 'unknown';
  // A 409 may mean that this key is still running.
  if (meaning === 'refusal') return status === 409 && request.key !== undefined ? 'unknown' : 'not-applied';
  return meaning;
}

/** Whether another attempt may get a better answer. */
function mayPass(request: RequestFacts, answer: Answer, outcome: Outcome): boolean {
  const { status } = answer;
  if (status >= 500) return !LASTING.has(status);
  // A server that honours keys records a bare 429, since it may have followed a write, and would only replay it.
  if (NOT_NOW.has(status))
    return meaningOf(answer, request) !== 'unclear' || idempotenceOf(request) !== 'by-key';
  return (
    status === 408 || status === 499 || (status === 409 && request.key !== undefined && outcome === 'unknown')
  );
}

/** Whether the answer carries the key back, which is how a server marks the result that it has just recorded. */
function echoes({ key, honoursKeys }: RequestFacts, answer: Answer, inDoubt: boolean): boolean {
  const { status, headers } = answer;
  if (!honoursKeys || key === undefined || status >= 500 || BEFORE_THE_KEY.has(status)) return false;
  // This may be "in progress" from a server that always echoes. If it is a record, the retry gets a replay.
  if (status === 409 && (inDoubt || headers?.get('retry-after'))) return false;
  return headers?.get('idempotency-key') === key;
}
