/** Judges a client by the requests that it sent through the fault proxy. */
import type { FaultType, ProxiedExchange } from '../chaos/index.js';
import { methodProperties } from '../retry/methods.js';
import { attemptOf, type ClientAttempt } from './client-attempts.js';

const MAX_ATTEMPTS = 500_000;
const MAX_EXAMPLES = 5;
/** Timers fire a little early, and a hang-up may be noticed just after the retry that followed it. */
const SLACK_MS = 25;

export interface ClientFinding {
  count: number;
  /** The first few, as `POST /orders (requests 3 and 4)`. */
  examples: string[];
}

export interface ClientReport {
  requests: number;
  /** Requests that were not retries. */
  calls: number;
  /** Requests for each call. */
  amplification: number;
  mostAttempts: number;
  faults: Partial<Record<FaultType, number>>;
  resentWithoutKey: ClientFinding;
  resentWithChangedKey: ClientFinding;
  retryAfterIgnored: ClientFinding;
  /** Of the writes resent with no key or a changed one, how many the upstream accepted both times. */
  acceptedTwice: number;
  /** Requests beyond the limit, which were not judged. */
  unjudged: number;
}

interface SeenRetry {
  last: ClientAttempt;
  retry: ClientAttempt;
  /** Whether any earlier attempt of the call may have been applied, and whether the upstream did accept one. */
  inDoubt: boolean;
  accepted: boolean;
}

/** Give `observe` to the fault proxy as `onExchange`. */
export function auditClient(): { observe: (exchange: ProxiedExchange) => void; report: () => ClientReport } {
  const attempts: ClientAttempt[] = [];
  const faults: ClientReport['faults'] = {};
  let unjudged = 0;
  return {
    observe(exchange) {
      if (exchange.fault) faults[exchange.fault.type] = (faults[exchange.fault.type] ?? 0) + 1;
      if (attempts.length < MAX_ATTEMPTS) attempts.push(attemptOf(exchange));
      else unjudged++;
    },
    report: () => ({ ...judgeCalls(callsOf(attempts)), faults: { ...faults }, unjudged }),
  };
}

/**
 * Groups requests into calls. A request is a retry if it has an earlier request's key. It is also one if it has the
 * content of an earlier request that failed, and whose own key, if it had one, is never sent again.
 */
function callsOf(all: ClientAttempt[]): ClientAttempt[][] {
  const attempts = all.toSorted((a, b) => a.number - b.number);
  const nameOf = ({ key, method, path }: ClientAttempt): string | undefined =>
    key && `${key} ${method} ${path}`;
  const lastWithKey = new Map(attempts.map((attempt) => [nameOf(attempt), attempt]));
  const calls: ClientAttempt[][] = [];
  const byKey = new Map<string | undefined, ClientAttempt[]>();
  const awaitingRetry = new Map<string, Set<ClientAttempt[]>>();

  for (const attempt of attempts) {
    const waiting = awaitingRetry.get(attempt.intent) ?? new Set();
    const call = (attempt.key ? byKey.get(nameOf(attempt)) : undefined) ?? likeliest(waiting, attempt) ?? [];
    if (call.push(attempt) === 1) calls.push(call);
    byKey.set(nameOf(attempt), call);
    waiting.delete(call);
    if (attempt.failed && (!attempt.key || lastWithKey.get(nameOf(attempt)) === attempt)) {
      awaitingRetry.set(attempt.intent, waiting.add(call));
    }
  }
  return calls;
}

/** Picks the failed call that `retry` belongs to. One whose `Retry-After` has passed is preferred, so as not to blame the client wrongly. */
function likeliest(waiting: Set<ClientAttempt[]>, retry: ClientAttempt): ClientAttempt[] | undefined {
  let early: ClientAttempt[] | undefined;
  for (const call of waiting) {
    const last = call.at(-1) as ClientAttempt;
    if (last.endedAt > retry.arrivedAt + SLACK_MS) continue;
    if (!isEarly(last, retry)) return call;
    early ??= call;
  }
  return early;
}

function judgeCalls(calls: ClientAttempt[][]): Omit<ClientReport, 'faults' | 'unjudged'> {
  const retries = calls.flatMap(retriesOf);
  const risky = retries.filter(
    ({ last, retry, inDoubt }) =>
      inDoubt && !methodProperties(retry.method).idempotent && (!last.key || last.key !== retry.key),
  );
  const finding = (pairs: SeenRetry[]): ClientFinding => ({
    count: pairs.length,
    examples: pairs
      .slice(0, MAX_EXAMPLES)
      .map(
        ({ last, retry: { method, path, number } }) =>
          `${method} ${path} (requests ${last.number} and ${number})`,
      ),
  });
  const requests = calls.length + retries.length;
  return {
    requests,
    calls: calls.length,
    amplification: requests === 0 ? 1 : Number((requests / calls.length).toFixed(2)),
    mostAttempts: calls.reduce((most, call) => Math.max(most, call.length), 0),
    resentWithoutKey: finding(risky.filter(({ retry }) => !retry.key)),
    resentWithChangedKey: finding(risky.filter(({ retry }) => retry.key)),
    retryAfterIgnored: finding(retries.filter(({ last, retry }) => isEarly(last, retry))),
    acceptedTwice: risky.filter(({ accepted, retry }) => accepted && retry.accepted).length,
  };
}

function retriesOf(call: ClientAttempt[]): SeenRetry[] {
  let [inDoubt, accepted] = [false, false];
  return call.slice(1).map((retry, at) => {
    const last = call[at] as ClientAttempt;
    // A refusal covers one attempt, and says nothing of those before it.
    inDoubt ||= last.mayBeApplied;
    accepted ||= last.accepted;
    return { last, retry, inDoubt, accepted };
  });
}

function isEarly({ notBefore = 0 }: ClientAttempt, retry: ClientAttempt): boolean {
  return retry.arrivedAt < notBefore - SLACK_MS;
}
