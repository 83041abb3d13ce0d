import { messageOf } from '../base/errors.js';
import {
  type Attempt,
  claim,
  type Engine,
  encodeResult,
  type Operation,
  operationOf,
  type Policy,
  provesNotApplied,
  settleByCheck,
} from '../ledger/front.js';
import type { Claimer } from './admit.js';
import { type Conduct, fateOf } from './fate.js';
import type { KeyedRequest } from './keyed-request.js';
import { type HttpResponse, headerValue } from './messages.js';
import { problem } from './problems.js';
import { REDIRECT_STEP } from './redirects.js';
import { type RequestSummary, requestOf } from './request-summary.js';
import { readStored } from './stored-response.js';

/** How long after a timeout an answer is still waited for, to be recorded. */
export const LATE_ANSWER_MS = 600_000;

export const claimForExchange: Claimer<Exchange> = async (engine, request, wanted) => {
  const claimed = await claim(engine, wanted);
  if (claimed.type !== 'claimed') return claimed;
  const { attempt } = claimed;
  return {
    type: 'run',
    exchange: new Exchange(engine, attempt, request, wanted.policy),
    withdraw: () => attempt.release(),
  };
};

/**
 * A request that has won its claim. The front runs the handler, reports how that went, and sends what it gets
 * back. After `timedOut`, a late answer may still be reported.
 */
export class Exchange {
  readonly attempt: Attempt;
  readonly request: KeyedRequest;
  readonly #engine: Engine;
  readonly #policy: Policy;

  constructor(engine: Engine, attempt: Attempt, request: KeyedRequest, policy: Policy) {
    this.attempt = attempt;
    this.request = request;
    this.#engine = engine;
    this.#policy = policy;
  }

  /** For a handler in this process. Call it once. */
  operation(): Operation {
    return operationOf(this.#engine, this.attempt);
  }

  provesNotApplied(error: unknown): boolean {
    return provesNotApplied(this.attempt, this.#policy, error);
  }

  /** The handler answered. If the body is over the limit, `response` has only its start, and is not `whole`. */
  async answered(response: HttpResponse, whole = true, conduct?: Conduct): Promise<HttpResponse> {
    const { attempt, request } = this;
    const { replies } = request;
    const { status } = response;
    const isInDoubt = status >= 300 && (await this.#isAnotherInDoubt());
    const fate = fateOf(response, request.factsWith(conduct), isInDoubt);
    const outcome = fate.type === 'record' ? fate.outcome : undefined;
    const stored = whole && fate.type !== 'free' ? request.toKeep(response, outcome) : undefined;
    const encode = (): Uint8Array | null =>
      stored ? encodeResult(this.#engine, attempt.name.id, stored) : null;

    switch (fate.type) {
      case 'record': {
        this.#note({ status });
        // As its step, the request that follows keeps this record from expiring while its own outcome is unknown.
        if (stored?.redirect)
          await attempt.note({ steps: [...(attempt.notes.steps ?? []), REDIRECT_STEP] }).catch(() => {});
        const earlier = await attempt.complete(encode());
        return earlier ? request.replay(readStored(earlier)) : replies.recorded(response, outcome);
      }
      case 'free':
        if (await attempt.release()) return replies.unrecorded(response, fate.outcome);
        return replies.unknown(`This attempt was refused with ${status}, but an earlier one may have run.`);
      case 'doubt':
        this.#note({ failedWith: status });
        await attempt.doubt(fate.reason, status < 500 ? null : encode());
        // Clients take any status below 500 for a final answer, so only a 5xx can stand for unknown.
        if (status < 500) return replies.unknown(fate.reason, status === 408 ? 504 : isInDoubt ? 500 : 502);
        return replies.unrecorded(response, 'unknown');
    }
  }

  /** Asks the kind's check now, if `reply` says unknown, and gives a better reply if that settles it. */
  async checked(reply: HttpResponse): Promise<HttpResponse> {
    if (headerValue(reply.headers, 'idempotency-outcome') !== 'unknown') return reply;
    const { records, checks } = this.#engine;
    const { name, replies } = this.request;
    const check = checks.get(name.kind);
    try {
      const record = await records.peek(name.id);
      const outcome =
        check && record?.state === 'unknown' && (await settleByCheck(this.#engine, record, check));
      if (outcome === 'applied') {
        const settled = await records.read(name.id);
        return this.request.replay(readStored(settled?.result), settled);
      }
      if (outcome !== 'not-applied') return reply;
    } catch {
      // The store is away or there is no room for the result, so a retry will have to find out.
      return reply;
    }
    if (!reply.problem) return replies.unrecorded(reply, 'not-applied');
    const { detail: reason, cause } = reply.problem;
    return problem('not-applied', { status: reply.status, reason, cause, operationId: name.id });
  }

  /** Keeps a status beside the method and the path, where a listing finds it without loading the response. */
  #note(status: Pick<RequestSummary, 'status' | 'failedWith'>): void {
    const { notes } = this.attempt;
    // Adding a member to a spread copy is many times slower, and so is each later use of that object.
    const http = Object.assign({}, requestOf(notes), status);
    this.attempt.noteLater({ front: { ...notes.front, http } });
  }

  /** On a repeatable route, that may also be an attempt which began after this one timed out. */
  async #isAnotherInDoubt(): Promise<boolean> {
    const { name, token, notes } = this.attempt;
    if (notes.doubts?.length) return true;
    if (!this.#policy.repeatable) return false;
    return this.#engine.records.peek(name.id).then(
      (record) => record !== undefined && record.token !== token,
      () => true,
    );
  }

  /** No byte of the request reached the handler, and none will. */
  async neverSent(reason: string, cause?: unknown): Promise<HttpResponse> {
    const outcome = (await this.attempt.release()) ? 'not-applied' : 'unknown';
    return problem('unavailable', { status: 502, outcome, reason, cause, operationId: this.attempt.name.id });
  }

  /** The handler may still be at work, and its answer is still awaited, but nobody is kept waiting for it. */
  async timedOut(reason: string): Promise<HttpResponse> {
    this.#note({ failedWith: 504 });
    await this.attempt.doubtWhileWaiting(reason, LATE_ANSWER_MS);
    return this.request.replies.unknown(reason, 504);
  }

  /** The request may have reached the handler, and no answer that settles it will come. */
  async lost(reason: string, status: number, cause?: unknown): Promise<HttpResponse> {
    this.#note({ failedWith: status });
    await this.attempt.doubt(cause === undefined ? reason : `${reason} (${messageOf(cause)})`);
    return this.request.replies.unknown(reason, status, cause);
  }
}
