import { invalid } from '../base/errors.js';
import { assertMembers } from '../base/options.js';
import { type KindOptions, type LedgerSettings, policyFor } from './options.js';
import { fingerprintOf, type OperationName, readName } from './record/identity.js';
import type { ClaimRequest } from './run/claim.js';

export interface RunRequest extends OperationName, KindOptions {
  /** What the effect acts on. Only its digest is kept, to tell a retry from a reused key. */
  input?: unknown;
}

/** A transaction leaves no unknown outcome to repeat. */
export interface TransactionRequest extends Omit<RunRequest, 'repeatable'> {
  /** Lets this call share a commit with concurrent ones. On SQLite, quick handlers do unless this is false. */
  shared?: boolean;
}

const COMMON = ['kind', 'scope', 'key', 'input', 'window', 'wait', 'repeatable'];
const MEMBERS = { run: COMMON, transaction: [...COMMON, 'within', 'shared'] };

/** Checks what the user passed to `method`. */
export function readRequest(
  settings: LedgerSettings,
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

/** Checks what the user passed to `get`, which may also be a request or a record, and gives the id. */
export function readOperationId(operation: string | OperationName): string {
  if (typeof operation === 'string') return operation;
  if (typeof operation !== 'object' || operation === null)
    throw invalid('get needs an id, or { kind, scope, key }.');
  // A misspelt scope would find the record that has none.
  if (!('scope' in operation)) assertMembers('get', operation, MEMBERS.transaction);
  return readName(operation).id;
}
