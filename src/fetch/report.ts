/** What the caller and the event listeners are told when an attempt or a call ends. */
import { BRAND, messageOf, type Outcome, RetrysafeError } from '../base/errors.js';
import { isHeard, publish } from '../base/events.js';
import { causesOf } from '../retry/failures.js';
import { idempotenceOf } from '../retry/idempotence.js';
import type { FetchCall } from './call.js';
import type { AttemptEvent, CallEvent, OutcomeEvent } from './events.js';
import { randomKey } from './headers.js';

export interface CallReport {
  outcome: Outcome;
  /** The idempotency key that was sent. To try again later, send the same one. */
  key: string | undefined;
  /** How many this call made. 0 if the ledger answered. */
  attempts: number;
  /** Why the call ended where it did. */
  reason: string;
  /** What the last answer's `Retry-After` asked for. */
  retryAfterMs: number | undefined;
}

/** How a call ended, or would end if no further attempt were made. */
export interface CallEnd {
  outcome: Outcome;
  attempts: number;
  reason: string;
  retryAfterMs?: number;
  response?: Response;
  cause?: unknown;
  /** The call throws: there is no response, or only a refusal that hides an earlier attempt. */
  isError: boolean;
  /** The response is a refusal from the server's record. */
  recorded?: boolean;
}

const REPORT = Symbol.for('retrysafe.report');

/** A call that ended with no response, or with a refusal that hides an earlier attempt. */
export class FetchError extends RetrysafeError implements CallReport {
  /** For an abort, the name of its reason, such as `AbortError`: that is what callers of `fetch` look for. */
  override name = 'FetchError';
  readonly key: string | undefined;
  readonly attempts: number;
  readonly reason: string;
  readonly retryAfterMs: number | undefined;
  /** The refusal, unread. */
  readonly response: Response | undefined;

  /** @internal */
  get [REPORT](): CallReport {
    const { outcome, key, attempts, reason, retryAfterMs } = this;
    return { outcome, key, attempts, reason, retryAfterMs };
  }

  /** @internal */
  constructor(call: FetchCall, ending: CallEnd) {
    const isUnknown = ending.outcome !== 'not-applied';
    super(isUnknown ? 'OUTCOME_UNKNOWN' : 'NOT_APPLIED', messageFor(call, ending, isUnknown), {
      cause: ending.cause,
      // Without an id of its own, this would free the key of any ledger effect that it is thrown through, though
      // that effect may have done more than this one request.
      operationId: call.operationId ?? randomKey(),
    });
    this.key = call.facts.key;
    this.attempts = ending.attempts;
    this.reason = ending.reason;
    this.retryAfterMs = ending.retryAfterMs;
    // axios assigns to `error.response.headers`. On a `Response` that would throw, and hide this error.
    this.response =
      ending.response &&
      Object.defineProperty(ending.response, 'headers', { value: ending.response.headers, writable: true });
    if (call.signal?.aborted)
      this.name = call.signal.reason?.name === 'TimeoutError' ? 'TimeoutError' : 'AbortError';
  }

  /** @internal */
  override get [BRAND](): string {
    return 'FetchError';
  }
}

/** The report on a response or an error of the client, also when a library has wrapped it in an error of its own. */
export function reportOf(result: unknown): CallReport | undefined {
  for (const each of causesOf(result)) {
    const holder = each as { [REPORT]?: CallReport; response?: { [REPORT]?: CallReport } };
    const report = holder[REPORT] ?? holder.response?.[REPORT];
    if (report) return report;
  }
  return undefined;
}

/** Whether the call behind a response or an error was applied. Unknown for what did not come from the client. */
export function outcomeOf(result: unknown): Outcome {
  if (result instanceof RetrysafeError) return result.outcome;
  return reportOf(result)?.outcome ?? 'unknown';
}

/** Gives the response, or throws. */
export function conclude(call: FetchCall, ending: CallEnd): Response {
  if (ending.isError && call.signal?.aborted) {
    ending.cause = call.signal.reason;
    ending.reason += '; the call was aborted';
  }
  const { outcome, attempts, reason, retryAfterMs, response } = ending;
  publishEvent(call, ending, call.startedAt, { type: 'outcome', attempts }, response?.status);
  if (response) {
    const report: CallReport = { outcome, key: call.facts.key, attempts, reason, retryAfterMs };
    (response as { [REPORT]?: CallReport })[REPORT] = report;
  }
  if (!response || ending.isError) throw new FetchError(call, ending);
  return response;
}

/** The message names no path or query, since some APIs put their secret there. */
function messageFor(
  { facts, origin, isWrite }: FetchCall,
  { reason, cause }: CallEnd,
  isUnknown: boolean,
): string {
  const root = causesOf(cause).at(-1);
  const story = `${reason}${root ? ` (${messageOf(root)})` : ''}.`;
  const subject = `A ${facts.method} to ${origin}`;
  if (!isWrite) return `${subject} failed. ${story}`;
  if (!isUnknown) return `${subject} was not applied. ${story}`;
  const next =
    idempotenceOf(facts) === 'by-key'
      ? 'Retry with the same key, never a new one.'
      : 'Look it up before you repeat it.';
  return `${subject} may or may not have been applied. ${story} ${next}`;
}

/** `details` holds what is particular to an attempt's event, or to a call's. */
export function publishEvent(
  { facts: { method, key }, origin, settings }: FetchCall,
  { outcome, reason }: CallEnd,
  startedAt: number,
  details: Omit<AttemptEvent, keyof CallEvent> | Omit<OutcomeEvent, keyof CallEvent>,
  status: number | undefined,
): void {
  const { onEvent } = settings.options;
  if (!onEvent && !isHeard()) return;
  const durationMs = performance.now() - startedAt;
  publish(
    { source: 'client', method, origin, key, status, outcome, reason, durationMs, ...details },
    onEvent,
  );
}
