/** The Idempotency-Key protocol, for any front: the gateway and each middleware only translate to this. */

import { hasCode } from '../base/errors.js';
import { claim, type Refusal } from '../ledger/claim.js';
import { faultInName, operationId } from '../ledger/identity.js';
import type { Ledger } from '../ledger/ledger.js';
import { policyFor } from '../ledger/options.js';
import type { RecordName } from '../ledger/store.js';
import { type Body, parseBody } from './body.js';
import { callerDigest } from './credentials.js';
import { Exchange } from './exchange.js';
import { eventFingerprint, requestFingerprint } from './fingerprint.js';
import { readCalls } from './json-rpc.js';
import { findKey, type KeySource } from './key-sources.js';
import { type HttpResponse, pathOf, type RequestHead, requestHeader } from './messages.js';
import { problem } from './problems.js';
import { Replies } from './replies.js';
import type { Rules } from './rules.js';
import type { SavedRequest } from './saved-request.js';

const SAFE_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'QUERY']);

export interface Incoming {
  head: RequestHead;
  /** The whole body, or undefined if it is over `MAX_BODY_BYTES`. Called once at most. */
  readBody: () => Promise<Buffer | undefined>;
  /** Whose request this is, or the answer that turns it away. Without this, keys are bound to credentials. */
  scope?(): Promise<string | undefined | HttpResponse>;
}

export type Admission =
  /** Not protected. `body` is set if it had to be read to find that out. */
  | { type: 'pass'; body?: Buffer }
  | { type: 'answer'; response: HttpResponse }
  | { type: 'run'; exchange: Exchange; body: Buffer };

/** A request that is to be protected, and has yet to meet the ledger. */
export interface Keyed {
  type: 'keyed';
  rules: Rules;
  name: RecordName;
  saved: SavedRequest;
  replies: Replies;
  body: Buffer;
}

export async function protect(ledger: Ledger, rules: Rules, incoming: Incoming): Promise<Admission> {
  const request = await identify(rules, incoming);
  return request.type === 'keyed' ? admit(ledger, request) : request;
}

/** Whether the request might have a key, as far as its head tells. If not, its body is never asked for. */
export function mayBeKeyed(rules: Rules, head: RequestHead): boolean {
  if (isExempt(rules, head)) return false;
  const present = (source: KeySource): boolean =>
    !('header' in source) || head.headers[source.header.toLowerCase()] !== undefined;
  return rules.key.every(present) || (rules.otherwise !== undefined && mayBeKeyed(rules.otherwise, head));
}

/** Names the operation that a request belongs to. `body` is given if it has been read already. */
export async function identify(
  rules: Rules,
  incoming: Incoming,
  body?: Body,
): Promise<Keyed | Exclude<Admission, { type: 'run' }>> {
  const { head } = incoming;
  if (isExempt(rules, head)) return { type: 'pass', body: body?.bytes };

  const keyInBody = rules.key.some((source) => 'field' in source);
  if (keyInBody) body ??= await readBody(incoming);
  if (keyInBody && !body) return answer(problem('body-too-large'));

  const found = findKey(rules.key, head, body);
  if ('fault' in found) return answer(problem('key-invalid', { reason: found.fault }));
  if ('absent' in found) {
    const asked = rules.anyMethod || head.method === 'POST' || head.method === 'PATCH';
    if (rules.transactional || (rules.requireKey && asked))
      return answer(problem('key-missing', { reason: found.absent }));
    return rules.otherwise ? identify(rules.otherwise, incoming, body) : { type: 'pass', body: body?.bytes };
  }

  const scope = incoming.scope ? await incoming.scope() : '';
  if (typeof scope === 'object') return answer(scope);
  if (scope === undefined || (incoming.scope && faultInName(scope))) return answer(problem('scope-missing'));

  body ??= await readBody(incoming);
  return body ? keyed(rules, head, body, scope, found.key) : answer(problem('body-too-large'));
}

export async function admit(ledger: Ledger, request: Keyed): Promise<Admission> {
  const { rules, name, saved, replies, body } = request;
  try {
    return await ledger.use(async (engine) => {
      const policy = policyFor(engine.settings, name.kind, rules);
      const claimed = await claim(engine, { name, policy, saved });
      if (claimed.type !== 'claimed') return answer(await replyTo(claimed, request));
      return {
        type: 'run',
        exchange: new Exchange(engine, claimed.attempt, replies, policy, rules.event),
        body,
      };
    });
  } catch (cause) {
    if (!hasCode(cause, 'STORE_UNAVAILABLE') && !hasCode(cause, 'LEDGER_CLOSED')) throw cause;
    return answer(storeDown(name, cause));
  }
}

export function storeDown({ id }: RecordName, cause: unknown): HttpResponse {
  const reason = 'The record of keys cannot be reached, so this request was not run.';
  return problem('unavailable', { reason, cause, operationId: id });
}

function isExempt(rules: Rules, head: RequestHead): boolean {
  return SAFE_METHODS.has(head.method) && !rules.anyMethod;
}

async function readBody(incoming: Incoming): Promise<Body | undefined> {
  const bytes = await incoming.readBody();
  return bytes && parseBody(requestHeader(incoming.head, 'content-type'), bytes);
}

/** The fingerprint is the request's digest, a dot and the caller's, so that a refusal can say which differs. */
function keyed(rules: Rules, head: RequestHead, body: Body, scope: string, key: string): Keyed {
  const { kind, event } = rules;
  const id = operationId({ kind, scope, key });
  const keyHeaders = keyHeadersOf(rules);
  const calls = readCalls(body);
  const request = event
    ? eventFingerprint(head)
    : requestFingerprint(head, calls?.body ?? body, rules.ignore);
  const caller = event || scope ? '' : callerDigest(head, rules.credentials, keyHeaders, id);
  return {
    type: 'keyed',
    rules,
    name: { id, kind, scope, key, fingerprint: `${request}.${caller}` },
    saved: { method: head.method, path: pathOf(head) },
    replies: new Replies(id, head, keyHeaders[0] && requestHeader(head, keyHeaders[0]), calls?.ids),
    body: body.bytes,
  };
}

export async function replyTo(claimed: Refusal, { name, replies }: Keyed): Promise<HttpResponse> {
  const details = { operationId: name.id };
  switch (claimed.type) {
    case 'done':
      return replies.replayed(claimed.record.result);
    case 'unknown':
      return replies.stillUnknown(claimed.record.result);
    case 'running':
      return problem('in-progress', details);
    case 'mismatch': {
      // The caller is compared first, so that a stranger cannot test guesses at the request.
      const sameCaller = claimed.record.fingerprint.split('.')[1] === name.fingerprint.split('.')[1];
      return problem(sameCaller ? 'key-reused' : 'caller-changed', details);
    }
  }
}

function keyHeadersOf(rules: Rules): string[] {
  return rules.key.filter((source) => 'header' in source).map((source) => source.header.toLowerCase());
}

function answer(response: HttpResponse): Extract<Admission, { type: 'answer' }> {
  return { type: 'answer', response };
}
