/** What becomes of a queued webhook, given the answer that its sender would have had. Pure. */
import { backoffMs } from '../../base/clock.js';
import { messageOf } from '../../base/errors.js';
import { answerOf } from '../../http/fate.js';
import { type HttpResponse, headerValue } from '../../http/messages.js';
import type { DeliveryEnd } from '../../messaging/webhooks/dispatcher.js';
import type { DeliveryProgress } from '../../messaging/webhooks/entry.js';
import { declaredOutcome, isReplay, wasNeverForwarded } from '../../retry/meaning.js';
import { retryAfterMs } from '../../retry/retry-after.js';
import type { RouteQueueSettings } from './options.js';

/** Between two looks at an event that another attempt, a check or a person has yet to settle. */
const MAX_WATCH_MS = 30_000;
/** What an app that is overloaded, or a proxy before one that is down, answers to every request. */
const BUSY_STATUSES = [429, 502, 503, 504];
const MAX_ERROR_LENGTH = 500;

export interface DeliveryTry {
  reply: HttpResponse;
  /** False if the event's record answered, and the upstream was not asked. */
  wasSent: boolean;
  /** The upstream's own answer, which `reply` may stand in for. */
  answer?: HttpResponse | undefined;
}

export interface RetryFacts {
  nowMs: number;
  /** When the upstream last took one of this queue's webhooks. */
  lastSuccessMs: number;
  random: number;
}

export function decideRetry(
  { reply, wasSent, answer }: DeliveryTry,
  { failures = 0, pauses = 0, triedAt, error: lastError }: DeliveryProgress,
  { attempts, backoff }: RouteQueueSettings,
  { nowMs, lastSuccessMs, random }: RetryFacts,
): DeliveryEnd {
  // Only a recorded answer comes with no outcome.
  if ((declaredOutcome(answerOf(reply)) ?? 'applied') === 'applied' || isReplay(answerOf(reply)))
    return { type: 'delivered' };
  const type = reply.problem?.type;
  if (type === 'unavailable' || (answer && answer.status >= 500 && wasNeverForwarded(answerOf(answer))))
    return { type: 'outage' };

  const pauseMs = backoffMs(backoff, pauses + 1, random);
  const error = errorOf(reply, answer);
  if (!wasSent && type !== 'key-reused') {
    const progress = { pauses: pauses + 1, error: lastError ?? error };
    return { type: 'failed', progress, inMs: Math.min(pauseMs, MAX_WATCH_MS) };
  }
  // Such an answer is this event's fault only if the upstream has taken another since its last try.
  const isExcused = BUSY_STATUSES.includes(answer?.status ?? 0) && lastSuccessMs < (triedAt ?? nowMs);
  const progress: DeliveryProgress = {
    failures: failures + (isExcused ? 0 : 1),
    pauses: pauses + 1,
    triedAt: nowMs,
    error,
  };
  if (!wasSent || (!isExcused && failures + 1 >= attempts)) progress.parked = true;
  const askedMs = (answer && retryAfterMs(headerValue(answer.headers, 'retry-after'), nowMs)) ?? 0;
  return { type: 'failed', progress, inMs: Math.max(pauseMs, Math.min(askedMs, backoff.maxMs)) };
}

function errorOf({ problem, status }: HttpResponse, answer: HttpResponse | undefined): string {
  if (answer || !problem) return `The upstream answered ${answer?.status ?? status}.`;
  const cause = problem.cause === undefined ? '' : ` (${messageOf(problem.cause)})`;
  return (problem.detail + cause).slice(0, MAX_ERROR_LENGTH);
}
