import { type Backoff, backoffMs } from '../base/clock.js';

export interface PauseFacts {
  /** Attempts made so far. */
  attempts: number;
  /** What the server asked for, if it did. */
  retryAfterMs?: number;
  /** Until the deadline. */
  remainingMs: number;
  /** In [0, 1). */
  random: number;
}

/** Callers that were given one `Retry-After` come back over this share of it, and not all at its end. */
const SPREAD = 0.5;

/** How long to wait before the next attempt, or undefined if that would pass the deadline. Never less than asked. */
export function pauseMs(backoff: Backoff, facts: PauseFacts): number | undefined {
  const { attempts, retryAfterMs = 0, remainingMs, random } = facts;
  if (retryAfterMs >= remainingMs) return undefined;
  // Half of the time to spare is left for the attempt itself.
  const spreadMs = Math.min(retryAfterMs * SPREAD, (remainingMs - retryAfterMs) / 2);
  const ms = Math.max(backoffMs(backoff, attempts, random), retryAfterMs + spreadMs * random);
  return ms < remainingMs ? ms : undefined;
}
