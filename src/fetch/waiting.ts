import type { Answer } from '../retry/failures.js';
import { pauseMs } from '../retry/pause.js';
import { retryAfterMs } from '../retry/retry-after.js';
import type { FetchCall } from './call.js';

/** An attempt with less time than this could only turn a known outcome into an unknown one. */
const SHORTEST_ATTEMPT_MS = 25;

export function retryAfterOf({ headers }: Answer): number | undefined {
  return retryAfterMs(headers?.get('retry-after'), Date.now(), headers?.get('date'));
}

/** The pause after `attempts` attempts, or undefined if the deadline leaves no room for it. */
export function pauseFor(call: FetchCall, attempts: number, askedMs: number | undefined): number | undefined {
  const remainingMs = call.remainingMs - SHORTEST_ATTEMPT_MS;
  const ms = pauseMs(call.settings.backoff, {
    attempts,
    retryAfterMs: askedMs,
    remainingMs,
    random: Math.random(),
  });
  // Timers count whole milliseconds, and may fire within the last one.
  return ms === undefined ? undefined : Math.ceil(ms) + 1;
}

/** Resolves after `ms`, or as soon as `signal` aborts. */
export function wait(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    if (signal?.aborted) end();
    else signal?.addEventListener('abort', end);
  });
}

export function eitherSignal(first: AbortSignal | undefined, second: AbortSignal): AbortSignal {
  return first ? AbortSignal.any([first, second]) : second;
}

export function timedOut(what: string, ms: number): Error {
  return new DOMException(`${what} timed out after ${Math.round(ms)} ms.`, 'TimeoutError');
}
