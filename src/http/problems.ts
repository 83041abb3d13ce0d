import type { Outcome } from '../base/errors.js';
import { type HeaderList, type HttpResponse, OUTCOME_HEADER } from './messages.js';

interface ProblemType {
  status: number;
  /** `unknown` wherever an earlier request with this key may have run. */
  outcome: Outcome;
  title: string;
  /** What the client should do. */
  next: string;
  retryAfterSeconds?: number;
}

const PROBLEMS = {
  'key-invalid': {
    status: 400,
    outcome: 'not-applied',
    title: 'The idempotency key is not valid',
    next: 'Send one key of 1 to 255 printable ASCII characters, such as a UUID.',
  },
  'key-missing': {
    status: 400,
    outcome: 'not-applied',
    title: 'An idempotency key is required',
    next: 'Give each intent its own key, and send the same key on every retry of it.',
  },
  'path-ambiguous': {
    status: 400,
    outcome: 'not-applied',
    title: 'Servers differ on what this path means',
    next: 'Send it with no dot segment, backslash, semicolon or escaped slash.',
  },
  'signature-invalid': {
    status: 401,
    outcome: 'unknown',
    title: 'The signature is not valid',
    next: "Sign the body's exact bytes with this endpoint's secret, as of now.",
  },
  'path-reserved': {
    status: 403,
    outcome: 'not-applied',
    title: 'This path is for the gateway alone',
    next: 'Clients cannot use it.',
  },
  'scope-missing': {
    status: 403,
    outcome: 'unknown',
    title: 'The caller is not identified',
    next: 'Authenticate, then retry with the same key.',
  },
  'in-progress': {
    status: 409,
    outcome: 'unknown',
    title: 'The first request with this key is still running',
    next: 'Wait, then retry with the same key to get its result.',
    retryAfterSeconds: 1,
  },
  'key-reused': {
    status: 422,
    outcome: 'unknown',
    title: 'The key was used for a different request',
    next: 'Send the first request again unchanged, or use a new key for a new intent.',
  },
  'caller-changed': {
    status: 422,
    outcome: 'unknown',
    title: 'The key was used with different credentials',
    next: 'If that request was yours, it may have been applied: retry with its credentials, or look it up before you use a new key.',
  },
  'flow-failed': {
    status: 422,
    outcome: 'not-applied',
    title: 'The request failed, and what could be undone was undone',
    next: 'That is final for this key. Use a new key to try again.',
  },
  'body-too-large': {
    status: 413,
    outcome: 'not-applied',
    title: 'The body is too large for a request with a key',
    next: `Send less, or ask the API's owner to raise "maxBodyMib" (--max-body-mib).`,
  },
  'result-not-kept': {
    status: 410,
    outcome: 'applied',
    title: 'The request was applied, but its response is not kept',
    next: 'Do not repeat it. Look the result up instead.',
  },
  'outcome-unknown': {
    status: 500,
    outcome: 'unknown',
    title: 'The request may or may not have been applied',
    next: 'Retry later with the same key, never a new one: it gets the result once the outcome is settled.',
  },
  'not-applied': {
    status: 500,
    outcome: 'not-applied',
    title: 'The request failed, and nothing was applied',
    next: 'It is safe to retry with the same key.',
  },
  misconfigured: {
    status: 500,
    outcome: 'unknown',
    title: 'The server cannot protect this request, and did not run it',
    next: "Tell the API's owner, and retry with the same key once it is put right.",
  },
  unavailable: {
    status: 503,
    outcome: 'unknown',
    title: 'The request could not be passed on',
    next: 'Retry with the same key.',
    retryAfterSeconds: 1,
  },
} satisfies Record<string, ProblemType>;

export interface ProblemDetails extends Partial<Pick<ProblemType, 'status' | 'outcome' | 'next'>> {
  /** A sentence on this occurrence, for the client. */
  reason?: string;
  operationId?: string;
  /** For the log only. */
  cause?: unknown;
  /** For the log only: the names of the headers and cookies in which the caller differs. */
  changed?: string[];
}

/** A refusal in the form of RFC 9457. */
export function problem(type: keyof typeof PROBLEMS, details: ProblemDetails = {}): HttpResponse {
  const { status, outcome, title, next, retryAfterSeconds, reason, operationId, cause, changed } = {
    ...(PROBLEMS[type] as ProblemType),
    ...details,
  };
  const detail = reason ? `${reason} ${next}` : next;
  const body = { type: `urn:retrysafe:problems/${type}`, title, status, detail, outcome, operationId };
  const headers: HeaderList = [
    ['Content-Type', 'application/problem+json'],
    ['Cache-Control', 'no-store'],
    [OUTCOME_HEADER, outcome],
  ];
  if (retryAfterSeconds) headers.push(['Retry-After', String(retryAfterSeconds)]);
  return {
    status,
    headers,
    body: Buffer.from(`${JSON.stringify(body)}\n`),
    problem: { type, detail: reason ?? title, operationId, cause, changed },
  };
}
