/** What a handler's answer does to its key. Pure. */
import type { Outcome } from '../base/errors.js';
import type { Answer } from '../retry/failures.js';
import { type Circumstances, declaredOutcome, isReplay, type Meaning, meaningOf } from '../retry/meaning.js';
import { type HttpResponse, headerValue } from './messages.js';
import type { Rules } from './rules.js';

/** What is known of a handler in this process, besides its answer. */
export interface Conduct {
  notApplied: boolean;
  keepWrites: boolean;
  /**
   * A `refusal` is a framework's own HTTP error, which is just a way to answer. A `relayed` error carries another
   * service's answer, as those of HTTP clients do. Any other is a `fault`.
   */
  threw: 'refusal' | 'relayed' | 'fault' | undefined;
}

export interface Facts extends Pick<Circumstances, 'credentials'> {
  rules: Rules;
  conduct?: Conduct | undefined;
}

export type Fate =
  /** `outcome` is what to tell clients, where they would read the answer otherwise. */
  | { type: 'record'; outcome?: Outcome | undefined }
  /** An event that may be repeated is freed without a proof, so its outcome stays unknown. */
  | { type: 'free'; outcome: 'not-applied' | 'unknown' }
  | { type: 'doubt'; reason: string };

/** `isInDoubt` says that another attempt may have been applied. */
export function fateOf(response: HttpResponse, facts: Facts, isInDoubt: boolean): Fate {
  const { rules, conduct } = facts;
  const meaning = meaningFor(response, facts);
  const said = `The answer was ${response.status}`;
  if (meaning === 'not-applied') return { type: 'free', outcome: 'not-applied' };
  if (meaning === 'unknown') return { type: 'doubt', reason: `${said}.` };
  if (meaning === 'applied' || meaning === 'success' || conduct?.keepWrites)
    return recording(response, meaning, facts);
  if (isInDoubt && !isReplay(answerOf(response)))
    return { type: 'doubt', reason: `${said}, which says nothing about another attempt.` };
  if (!rules.event) return recording(response, meaning, facts);
  // A recorded refusal would answer every redelivery, and the event would be lost.
  if (rules.repeatable) return { type: 'free', outcome: 'unknown' };
  return { type: 'doubt', reason: `${said}, which the route does not list under "notApplied".` };
}

/** In a transaction the outcome is always known: the writes either commit with the record, or roll back. */
export function fateInTransaction(
  response: HttpResponse,
  facts: Facts & { conduct: Conduct },
): Exclude<Fate, { type: 'doubt' }> {
  const { conduct } = facts;
  const meaning = meaningFor(response, facts);
  const isWanted = conduct.keepWrites || (!conduct.threw && (meaning === 'applied' || response.status < 400));
  return isWanted && meaning !== 'not-applied' && meaning !== 'unknown'
    ? recording(response, meaning, facts)
    : { type: 'free', outcome: 'not-applied' };
}

function meaningFor(response: HttpResponse, { rules, conduct, credentials }: Facts): Meaning {
  if (conduct?.notApplied) return 'not-applied';
  // Frameworks answer with a thrown error's status and headers, which may be another service's, from after the write.
  if (conduct?.threw === 'relayed' && declaredOutcome(answerOf(response)) !== 'unknown')
    return meaningOf({ status: response.status }, { mayFollowWrite: true });
  return meaningOf(answerOf(response), {
    applied: rules.applied,
    notApplied: conduct?.keepWrites ? undefined : rules.notApplied,
    credentials,
    mayFollowWrite: conduct?.keepWrites || conduct?.threw === 'fault',
  });
}

function recording(
  response: HttpResponse,
  meaning: Meaning,
  { conduct, credentials }: Facts,
): Fate & { type: 'record' } {
  if (meaning === 'success') return { type: 'record' };
  if (meaning === 'applied') return { type: 'record', outcome: 'applied' };
  // Clients read a refusal as "not applied", but a handler that failed midway may have written first.
  const hasFailed = conduct?.threw === 'relayed' || conduct?.threw === 'fault';
  const wouldMislead = hasFailed || meaningOf(answerOf(response), { credentials }) === 'not-applied';
  return { type: 'record', outcome: wouldMislead ? 'unknown' : undefined };
}

export function answerOf({ status, headers }: HttpResponse): Answer {
  return { status, headers: { get: (name) => headerValue(headers, name) } };
}
