import { messageOf, type Outcome } from '../base/errors.js';
import type { Verdict } from '../base/verdicts.js';
import type { FetchCall } from './call.js';
import { eitherSignal, timedOut } from './waiting.js';

export interface CheckFinding {
  outcome: Outcome;
  reason: string;
  /** If it was applied. */
  response?: Response;
}

/** Asks the caller's check about a write in doubt. It gets as long as an attempt does. */
export async function askCheck(call: FetchCall): Promise<CheckFinding> {
  const { facts, href, headers, body } = call;
  const ms = Math.min(call.timeoutMs, call.remainingMs);
  if (ms <= 0) return { outcome: 'unknown', reason: 'no time is left for the check' };
  const controller = new AbortController();
  const signal = eitherSignal(call.signal, controller.signal);
  const timer = setTimeout(() => controller.abort(timedOut('It', ms)), ms);
  try {
    signal.throwIfAborted();
    const request = {
      method: facts.method,
      url: new URL(href).href,
      headers: new Headers(headers),
      body,
      key: facts.key,
      signal,
    };
    const verdict = await new Promise<Verdict | undefined>((resolve, reject) => {
      signal.addEventListener('abort', () => reject(signal.reason), { once: true });
      Promise.resolve(call.check?.(request)).then(resolve, reject);
    });
    if (verdict?.outcome === 'applied') {
      return {
        outcome: 'applied',
        reason: 'the check found it applied',
        response: responseOf(verdict.value),
      };
    }
    if (verdict?.outcome === 'not-applied')
      return { outcome: 'not-applied', reason: 'the check proved it not applied' };
    if (verdict === undefined || verdict?.outcome === 'unknown') {
      return { outcome: 'unknown', reason: 'the check could not tell' };
    }
    throw new Error('It must return applied(value), notApplied() or unknown().');
  } catch (error) {
    return { outcome: 'unknown', reason: `the check failed (${messageOf(error)})` };
  } finally {
    clearTimeout(timer);
  }
}

/** What the caller gets for a check's or an operator's `applied(value)`. */
export function responseOf(value: unknown): Response {
  if (value instanceof Response) return value;
  return value === undefined ? new Response(null, { status: 204 }) : Response.json(value);
}
