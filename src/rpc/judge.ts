/** What one attempt at one call means. Pure: JSON-RPC's own layer, over the shared retry decision. */
import type { Outcome } from '../base/errors.js';
import { decideRetry } from '../retry/decide.js';
import type { AttemptEnd } from '../retry/failures.js';
import type { RpcErrorObject } from './errors.js';
import type { MethodKind } from './methods.js';

/** Parse error, invalid request, no such method and invalid params: the method did not start. */
const NOT_STARTED = new Set([-32700, -32600, -32601, -32602]);
/** Limits, internal errors, and a node that is behind (EIP-1474, and Solana's custom errors). */
const TRANSIENT = new Set([429, -32603, -32002, -32004, -32005, -32014, -32016]);
const TRANSIENT_TEXT = /header not found|unknown block|rate limit/i;

export interface AttemptFacts {
  kind: MethodKind;
  /** Given if the endpoint honours it. */
  key?: string;
  end: AttemptEnd;
  error?: RpcErrorObject;
  /** The outcome of the attempts before this one. */
  earlier: Outcome;
}

export interface Judgement {
  outcome: Outcome;
  /** `elsewhere`: this endpoint will not take it, but another may. */
  next: 'retry' | 'elsewhere' | 'stop';
  reason: string;
}

/** Whether a contract reverted. It chooses the message freely, so the message says nothing about the endpoint. */
export function isRevert({ code, message }: RpcErrorObject): boolean {
  return code === 3 || /revert/i.test(message);
}

export function isTransient(error: RpcErrorObject): boolean {
  const { code, message } = error;
  return (TRANSIENT.has(code) || TRANSIENT_TEXT.test(message)) && !/batch/i.test(message) && !isRevert(error);
}

/** For an attempt that brought no result. */
export function judge({ kind, key, end, error, earlier }: AttemptFacts): Judgement {
  const safe = kind === 'read';
  const status = 'status' in end ? end.status : 0;
  const request = { method: 'POST', safe, key, honoursKeys: key !== undefined };
  // A 2xx says only that HTTP worked. With no result in it, the call is judged as if no answer had come.
  const decision = decideRetry(
    request,
    status >= 200 && status < 300 ? { stage: 'no-answer' } : end,
    earlier,
  );
  const fromServer =
    error && (status < 300 || status === 400 || (!decision.retry && status >= (safe ? 500 : 404)));

  if (fromServer) {
    // With a 5xx, a parse error may be a proxy's, about the answer that it got.
    const started = !NOT_STARTED.has(error.code) || status >= 500;
    const outcome = safe ? 'not-applied' : started ? 'unknown' : earlier;
    const reason = `The server answered with error ${error.code}: ${error.message}`;
    return { outcome, next: safe && isTransient(error) ? 'retry' : 'stop', reason };
  }
  const outcome = safe ? 'not-applied' : decision.outcome;
  const { reason } = decision;
  if (kind === 'local') return { outcome, next: end.stage === 'never-sent' ? 'retry' : 'stop', reason };
  if (decision.retry) return { outcome, next: 'retry', reason };
  return { outcome, next: outcome === 'not-applied' ? 'elsewhere' : 'stop', reason };
}
