import { invalid } from '../base/errors.js';
import { assertMembers } from '../base/members.js';
import type { ClaimRequest } from './claim.js';
import { fingerprintOf, type OperationName, readName } from './identity.js';
import { type KindOptions, policyFor, type Settings } from './options.js';

export interface RunRequest extends OperationName, KindOptions {
  /** What the effect acts on. Only its digest is kept, to tell a retry from a reused key. */
  input?: unknown;
}

/** A transaction leaves no unknown outcome to repeat. */
export type TransactionRequest = Omit<RunRequest, 'repeatable'>;

const SHARED = ['kind', 'scope', 'key', 'input', 'window', 'wait', 'repeatable'];
const MEMBERS = { run: SHARED, transaction: [...SHARED, 'within'] };

/** Checks what the user passed to `method`. */
export function readRequest(
  settings: Settings,
  method: keyof typeof MEMBERS,
  request: RunRequest,
  effect: unknown,
): ClaimRequest {
  if (typeof request !== 'object' || request === null || typeof effect !== 'function') {
    throw invalid(`${method} needs { kind, key } and then a function.`);
  }
  // A misspelt scope or input would switch its protection off in silence.
  assertMembers(method, request, MEMBERS[method]);
  const name = readName(request, fingerprintOf(request.input));
  return { name, policy: policyFor(settings, name.kind, request) };
}
