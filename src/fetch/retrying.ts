import type { Outcome } from '../base/errors.js';
import { type Decision, decideRetry } from '../retry/decide.js';
import { idempotenceOf } from '../retry/idempotence.js';
import { type AttemptResult, attempt } from './attempt.js';
import type { FetchCall } from './call.js';
import { askCheck } from './check.js';
import { type CallEnd, publishEvent } from './report.js';
import { currentPage } from './url.js';
import { pauseFor, retryAfterOf, wait } from './waiting.js';
import { discard } from './whole-body.js';

/** Makes the attempts of one call. `earlier` is the outcome of those before a crash. */
export async function makeAttempts(call: FetchCall, earlier: Outcome): Promise<CallEnd> {
  const { budget } = call.settings;
  budget?.earn(call.origin, call.startedAt);
  let ending: CallEnd = { outcome: earlier, attempts: 0, reason: 'No request was sent', isError: true };
  /** A success that was cut short. It is returned if no retry brings the whole body. */
  let success: CallEnd | undefined;

  while (!call.signal?.aborted && call.remainingMs > 0) {
    const attempts = ending.attempts + 1;
    const startedAt = performance.now();
    const sentAtMs = Date.now();
    const result = await attempt(call, call.firstNumber + attempts - 1, ending.outcome !== 'not-applied');
    const { end, response, error } = result;
    if (result.leftOrigin) call.facts.honoursKeys = false;
    if (response?.status === 401)
      call.facts.credentials = { authorization: call.headers.get('authorization'), atMs: sentAtMs };
    const decision = decide(call, result, ending.outcome);
    const { outcome, reason, misleading, recorded } = decision;
    const retryAfterMs = 'status' in end && end.status >= 300 ? retryAfterOf(end) : undefined;
    ending = {
      outcome,
      attempts,
      reason,
      retryAfterMs,
      response,
      recorded,
      cause: error,
      isError: !response || misleading,
    };

    const retry = needsCheck(call, result, decision)
      ? await settleByCheck(call, result, ending)
      : decision.retry;
    const retryInMs = retry && !result.isRefused ? planRetry(call, ending) : undefined;
    const event = { type: 'attempt', attempt: attempts, stage: end.stage, retryInMs } as const;
    publishEvent(call, ending, startedAt, event, 'status' in end ? end.status : undefined);

    const isSuccess =
      call.isWrite && outcome === 'applied' && response !== undefined && !misleading && response.ok;
    if (isSuccess) success = ending;
    if (retryInMs === undefined) {
      if (attempts > 1 && !retry && !ending.isError && outcome !== 'unknown') {
        budget?.refund(call.origin, performance.now(), attempts - 1);
      }
      break;
    }
    if (!isSuccess) {
      discard(response);
      ending.response = undefined;
      ending.isError = true;
    }
    await wait(retryInMs, call.signal);
  }

  if (success && success !== ending) {
    discard(ending.response);
    success.attempts = ending.attempts;
    return success;
  }
  return ending;
}

function decide(
  { facts, isWrite }: FetchCall,
  { end, mayHaveWritten }: AttemptResult,
  earlier: Outcome,
): Decision {
  const followsRedirect = isWrite && mayHaveWritten;
  // A browser resends a request unasked when a reused connection closes, so a refusal may answer a second copy.
  const mayBeSecondCopy = currentPage() !== undefined;
  if (!followsRedirect && !mayBeSecondCopy) return decideRetry(facts, end, earlier);
  const decision = decideRetry(facts, end, earlier === 'not-applied' ? 'unknown' : earlier);
  // Even a recorded refusal speaks only for the redirect's target.
  if (followsRedirect && decision.outcome === 'not-applied') decision.outcome = 'unknown';
  // Neither case is likely enough to throw for, so the caller gets the refusal, with an unknown outcome.
  if (earlier === 'not-applied') decision.misleading = false;
  return decision;
}

function needsCheck(call: FetchCall, { end }: AttemptResult, { outcome }: Decision): boolean {
  if (outcome !== 'unknown' || !call.check) return false;
  return idempotenceOf(call.facts) === 'none' && !('status' in end && end.status < 400);
}

/** Puts the check's finding in `ending`. Resolves to whether the request should be sent again. */
async function settleByCheck(call: FetchCall, { end }: AttemptResult, ending: CallEnd): Promise<boolean> {
  const finding = await askCheck(call);
  ending.outcome = finding.outcome;
  ending.reason += `; ${finding.reason}`;
  if (finding.response) {
    discard(ending.response);
    ending.response = finding.response;
    ending.isError = false;
  }
  return finding.outcome === 'not-applied' && decideRetry({ ...call.facts, idempotent: true }, end).retry;
}

/** The pause before a retry that is safe. If a limit forbids it, `ending` says which. */
function planRetry(call: FetchCall, ending: CallEnd): number | undefined {
  const { attempts, retryAfterMs } = ending;
  const ms = pauseFor(call, attempts, retryAfterMs);
  let limit: string;
  if (call.signal?.aborted) return undefined;
  if (attempts >= call.maxAttempts) {
    limit = call.firstNumber > 1 ? 'the request being served is itself a retry' : 'no attempt is left';
  } else if (ms === undefined) {
    limit = retryAfterMs
      ? `Retry-After asks for ${retryAfterMs / 1000} s, past the deadline`
      : 'the deadline has come';
  } else if (call.settings.budget?.spend(call.origin, performance.now()) === false) {
    limit = 'the retry budget is spent';
  } else {
    return ms;
  }
  ending.reason += `, but ${limit}`;
  return undefined;
}
