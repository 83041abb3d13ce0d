/** What a probe can conclude. */
import { messageOf } from '../../base/errors.js';

/** Everything that makes a verdict `unsafe`. */
export const FAULTS = {
  'no-defence': {
    title: 'A repeat is applied again',
    fix: 'Take an Idempotency-Key, or put a unique index on a reference that the client chooses. Until then, clients must not retry.',
  },
  'put-appends': {
    title: 'The PUT adds where it should replace',
    fix: 'Make it replace the resource, or make it a POST with a key. Clients and proxies repeat a PUT unasked.',
  },
  'patch-increments': {
    title: 'The PATCH is relative, so a repeat adds again',
    fix: 'Take the new value in place of a difference, or require a key or If-Match.',
  },
  'delete-repeats': {
    title: 'A second DELETE removes something more',
    fix: 'Name the one thing to remove in the path. Clients and proxies repeat a DELETE unasked.',
  },
  'key-ignored': {
    title: 'The key is declared and ignored',
    fix: 'Claim the key with a unique insert before the effect, and replay the recorded response.',
  },
  'lock-without-record': {
    title: 'A lock stops duplicates for a moment, and no record is kept',
    fix: 'Keep a durable record of each key, with its response, for longer than any client retries.',
  },
  'check-then-insert': {
    title: 'Duplicates that arrive together are all applied',
    fix: 'Let a unique insert decide which request runs. A check before the insert lets every early arrival through.',
  },
  'duplicate-500': {
    title: 'A duplicate is blocked, but answered with a server error',
    fix: 'Catch the conflict and replay the first response, or answer 409. A 5xx makes the client retry for ever, or give up on a write that happened.',
  },
  'body-hash': {
    title: 'Duplicates are recognised by their content',
    fix: 'Identify a request by a key. A hash of the body refuses a real second purchase, and misses a retry with a new timestamp.',
  },
  'freed-on-hang-up': {
    title: 'A retry after a lost response is applied again',
    fix: 'Run a request to its end and record it, whether or not its client is still there.',
  },
  'key-with-other-body': {
    title: 'A key is applied again when the body differs',
    fix: 'Look records up by the key alone, and answer 422 when the body is not the one recorded.',
  },
  'response-leak': {
    title: "One user is given another's response",
    fix: 'Scope each key to the account that sent it.',
  },
} as const satisfies Record<string, { title: string; fix: string }>;

export type FaultName = keyof typeof FAULTS;

export interface ProbeResult {
  /** `inconclusive` blocks a verdict of safe. `warning` and `skipped` do not. */
  result: 'passed' | 'warning' | 'failed' | 'inconclusive' | 'skipped';
  detail: string;
  fault?: FaultName;
  /** Set if it is inconclusive because a request got no answer. */
  unanswered?: true;
}

export function isConclusive({ result }: ProbeResult): boolean {
  return result !== 'skipped' && result !== 'inconclusive';
}

export const passed = (detail: string): ProbeResult => ({ result: 'passed', detail });
export const warning = (detail: string): ProbeResult => ({ result: 'warning', detail });
export const skipped = (detail: string): ProbeResult => ({ result: 'skipped', detail });
export const failed = (fault: FaultName, detail: string): ProbeResult => ({
  result: 'failed',
  fault,
  detail,
});

/** Thrown when a probe cannot reach a conclusion. */
export class InconclusiveError extends Error {}
export class NoAnswerError extends InconclusiveError {}

export function inconclusive(error: unknown): ProbeResult {
  if (error instanceof NoAnswerError)
    return { result: 'inconclusive', detail: error.message, unanswered: true };
  // Node refuses a header that HTTP cannot carry, and the document may have declared one.
  const unsendable = /^ERR_INVALID_(?:CHAR|HTTP_TOKEN)$/.test(String((error as { code?: string }).code));
  if (error instanceof InconclusiveError || unsendable)
    return { result: 'inconclusive', detail: messageOf(error) };
  throw error;
}
