/** Finds the operation that a request belongs to, for any front. */
import { faultInName, type ReserveMemory } from '../ledger/front.js';
import type { RequestDigest } from './fingerprint.js';
import { findKey, type KeySource } from './key-sources.js';
import { KeyedRequest } from './keyed-request.js';
import { type HttpResponse, hasBody, MIB, queryOf, type RequestHead } from './messages.js';
import { problem } from './problems.js';
import { isExempt, type Rules } from './rules.js';
import type { Verifier } from './signatures/verifier.js';
import { bodyOf, isCompressed, type WholeRequest } from './whole-request.js';

export interface Incoming {
  head: RequestHead;
  /** The whole body, or undefined if it is over `maxBytes`. Called once at most. */
  readBody: (maxBytes: number) => Promise<Buffer | undefined>;
  /** Whose request this is, or the answer that turns it away. Without this, keys are bound to their callers. */
  scope?: (() => Promise<string | undefined | HttpResponse>) | undefined;
  /** Hears of the memory that replaying a response is about to take. */
  reserveMemory?: ReserveMemory;
  digest?: Digester;
}

/** Digests a request off the event loop, or returns undefined for one that is quicker to digest on it. */
export type Digester = (whole: WholeRequest, ignore: Rules['ignore']) => Promise<RequestDigest> | undefined;

export type Identified =
  /** Not protected. `body` is set if it had to be read to find that out. */
  | { type: 'pass'; body?: Buffer | undefined }
  | { type: 'answer'; response: HttpResponse }
  | { type: 'keyed'; request: KeyedRequest };

/** Whether the request might have a key, as far as its head tells. If not, its body is never asked for. */
export function mayBeKeyed(rules: Rules, head: RequestHead): boolean {
  if (isExempt(rules, head.method)) return false;
  if (rules.verify) return mayBeSigned(rules.verify, head);
  const mayBePresent = (source: KeySource): boolean => {
    if ('header' in source) return head.headers[source.header.toLowerCase()] !== undefined;
    return !('query' in source) || queryOf(head).has(source.query);
  };
  return (
    rules.key.every(mayBePresent) || (rules.otherwise !== undefined && mayBeKeyed(rules.otherwise, head))
  );
}

function mayBeSigned({ header }: Verifier, head: RequestHead): boolean {
  return header === undefined || head.headers[header] !== undefined;
}

/** `received` is given if the body has been read already, and its signature is then not checked again. */
export async function identify(
  rules: Rules,
  incoming: Incoming,
  received?: WholeRequest,
): Promise<Identified> {
  const { head, reserveMemory } = incoming;
  const { maxBodyBytes } = rules;
  if (isExempt(rules, head.method)) {
    // A provider's handshake passes, but a handler may read a body whatever the method.
    if (rules.verify && hasBody(head)) return forged(`A signed path takes no ${head.method} with a body.`);
    return { type: 'pass', body: received?.bytes };
  }
  const arrivedAtMs = Date.now();
  const receive = async (): Promise<WholeRequest | undefined> => {
    const bytes = await incoming.readBody(maxBodyBytes);
    return bytes && { head, bytes, maxBodyBytes, arrivedAtMs, reserveMemory };
  };

  if (rules.verify && !received) {
    if (!mayBeSigned(rules.verify, head)) return forged(`The request has no ${rules.verify.header} header.`);
    received = await receive();
    if (!received) return tooLarge(rules);
    const fault = await rules.verify.faultIn(received);
    if (fault) return forged(fault);
  }

  let body: ReturnType<typeof bodyOf> | undefined;
  if (rules.key.some((source) => 'field' in source)) {
    received ??= await receive();
    body = received && bodyOf(received);
    if (!body || body.isTooLarge) return tooLarge(rules);
  }
  const found = findKey(rules.key, head, body);
  if ('fault' in found) return answer(problem('key-invalid', { reason: found.fault }));
  if ('absent' in found) {
    const asked =
      rules.anyMethod || rules.verify !== undefined || head.method === 'POST' || head.method === 'PATCH';
    if (rules.transactional || (rules.requireKey && asked))
      return answer(problem('key-missing', { reason: found.absent }));
    return rules.otherwise
      ? identify(rules.otherwise, incoming, received)
      : { type: 'pass', body: received?.bytes };
  }

  // Many requests may wait for their scope at once, and nothing has counted their decompressed bodies.
  if (incoming.scope && received && isCompressed(received)) body = undefined;
  const scope = incoming.scope ? await incoming.scope() : '';
  if (typeof scope === 'object') return answer(scope);
  if (scope === undefined || (incoming.scope && faultInName(scope))) return answer(problem('scope-missing'));

  received ??= await receive();
  if (!received) return tooLarge(rules);
  const digesting = body || rules.event ? undefined : incoming.digest?.(received, rules.ignore);
  const content = digesting ? await digesting : body;
  return { type: 'keyed', request: new KeyedRequest(received, { rules, scope, key: found.key }, content) };
}

function forged(reason: string): Identified {
  return answer(problem('signature-invalid', { reason }));
}

function tooLarge({ maxBodyBytes }: Rules): Identified {
  return answer(problem('body-too-large', { reason: `The limit is ${maxBodyBytes / MIB} MiB.` }));
}

function answer(response: HttpResponse): Identified {
  return { type: 'answer', response };
}
