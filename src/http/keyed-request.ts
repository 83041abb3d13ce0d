import type { Outcome } from '../base/errors.js';
import { notesOf, operationId, type RecordName, type Refusal, type StoredRecord } from '../ledger/front.js';
import type { Body } from './body.js';
import { Caller, cookiesSetBy } from './caller.js';
import { formerCallerFingerprint } from './caller-format-1.js';
import type { Conduct, Facts } from './fate.js';
import {
  digestRequest,
  eventFingerprint,
  type RequestDigest,
  requestFingerprint,
  withPlainPath,
} from './fingerprint.js';
import { type CallIds, readCalls } from './json-rpc.js';
import { type HttpResponse, pathOf, type RequestHead, requestHeader } from './messages.js';
import { problem } from './problems.js';
import { idAfter, leadsTo, type RedirectTarget, redirectTargetOf } from './redirects.js';
import { Replies } from './replies.js';
import { type RequestSummary, requestOf } from './request-summary.js';
import type { Rules } from './rules.js';
import { readStored, type StoredResponse, toResponse, toStored } from './stored-response.js';
import { acknowledgementOf, deliveryDigest, isAnswerTo, isUnverifiedEvent } from './unverified-event.js';
import { bodyAsSent, bodyOf, type WholeRequest } from './whole-request.js';

/** What a request is called under some settings. `id` is given where it does not follow from the rest. */
export interface RequestName {
  rules: Rules;
  scope: string;
  key: string;
  id?: string;
}

/** A request under one name: what it writes in its record, and how it compares with a record that is there already. */
export class KeyedRequest {
  readonly rules: Rules;
  /** Its fingerprint is the request's digest, a dot and the caller's, so that a refusal can say which differs. */
  readonly name: RecordName;
  readonly front: { http: RequestSummary };
  readonly replies: Replies;
  readonly whole: WholeRequest;
  /** Undefined where a scope or an event's id says whose request it is. */
  readonly #caller: Caller | undefined;
  readonly #callIds: CallIds | undefined;
  /** Only of an event whose signature we do not check. */
  readonly #delivery: string | undefined;

  /** `content` is the body as it has been parsed already, or its digest. */
  constructor(
    whole: WholeRequest,
    { rules, scope, key, id: givenId }: RequestName,
    content: Body | RequestDigest = bodyOf(whole),
  ) {
    const { head, reserveMemory } = whole;
    const { kind, event } = rules;
    const id = givenId ?? operationId({ kind, scope, key });
    const { fingerprint: request, callIds } =
      'fingerprint' in content ? content : digestOf(head, content, rules);
    const keyHeader = rules.key.find((source) => 'header' in source)?.header.toLowerCase();

    this.rules = rules;
    this.whole = whole;
    this.#caller = event || scope ? undefined : new Caller(head, rules);
    this.#callIds = callIds;
    this.#delivery = isUnverifiedEvent(rules)
      ? deliveryDigest(id, head, 'fingerprint' in content ? bodyOf(whole) : content, rules)
      : undefined;
    this.name = { id, kind, scope, key, fingerprint: `${request}.${this.#caller?.fingerprint(id) ?? ''}` };
    const caller = this.#caller?.digests(id);
    this.front = { http: { method: head.method, path: pathOf(head), caller, delivery: this.#delivery } };
    this.replies = new Replies({
      operationId: id,
      echo: keyHeader && requestHeader(head, keyHeader),
      acceptEncoding: requestHeader(head, 'accept-encoding'),
      callIds,
      reserveMemory,
    });
  }

  /** For deciding what its answer means. */
  factsWith<Seen extends Conduct | undefined>(conduct: Seen): Facts & { conduct: Seen } {
    const { head, arrivedAtMs: atMs } = this.whole;
    const credentials = { authorization: requestHeader(head, 'authorization'), atMs };
    return { rules: this.rules, credentials, conduct };
  }

  /** Whether a record with another fingerprint is of this request all the same, or redirects to it. */
  readonly matches = (record: StoredRecord): boolean => {
    if (this.#callerChanges(record).length > 0) return false;
    return this.isSameRequest(record) || this.isTargetOf(this.redirectIn(record));
  };

  /** The answer when its claim is refused. `stored` is the result in the record that refused it. */
  replyTo(refusal: Refusal, stored?: StoredResponse): HttpResponse {
    if (refusal.type === 'running') return problem('in-progress', { operationId: this.name.id });
    if (refusal.type === 'mismatch') return this.#mismatchWith(refusal.record, stored);
    if (refusal.type === 'done') return this.replay(stored, refusal.record);
    return this.replies.stillUnknown(stored && this.#maySee(stored, refusal.record) ? stored : undefined);
  }

  /** As much of a recorded response as this request may see. */
  replay(stored: StoredResponse | undefined, record?: StoredRecord): HttpResponse {
    if (!stored || this.#maySee(stored, record)) return this.replies.replayed(stored);
    return this.replies.replayed(stored, (response) => acknowledgementOf(response, this.name.key));
  }

  #maySee(stored: StoredResponse, record: StoredRecord | undefined): boolean {
    return this.#delivery === undefined || isAnswerTo(this.#delivery, stored, record);
  }

  #mismatchWith(record: StoredRecord, stored: StoredResponse | undefined): HttpResponse {
    const changed = this.#callerChanges(record);
    const status = record.state === 'done' ? (stored?.status ?? 0) : 0;
    // The caller is compared first, and is told no status, so that a stranger learns little of the first request.
    const reason =
      status >= 400
        ? `The first request was refused${changed.length > 0 ? '' : ` with ${status}`}, and that is recorded. If the API gives that status only before any work, its owner can list it under "notApplied" (--not-applied), which frees the key.`
        : undefined;
    const details = { operationId: record.id, reason };
    return changed.length > 0
      ? problem('caller-changed', { ...details, changed })
      : problem('key-reused', details);
  }

  /** Whether a record is of this request's caller. */
  isCallerOf(record: StoredRecord): boolean {
    return this.#callerChanges(record).length === 0;
  }

  /** Where a record's answer sends its request, if it is a redirect. */
  redirectIn(record: StoredRecord, stored = readStored(record.result)): RedirectTarget | undefined {
    if (stored?.redirect || !this.rules.event || ![301, 302].includes(stored?.status ?? 0))
      return stored?.redirect;
    // Format 1 recorded an event's redirect, and no target with it.
    const first = { ...this.whole.head, url: requestOf(notesOf(record))?.path ?? '/' };
    return redirectTargetOf(first, toResponse(stored), true, this.#fingerprintAt);
  }

  /** Whether this is the request that follows that redirect. */
  isTargetOf(redirect: RedirectTarget | undefined): boolean {
    return redirect !== undefined && leadsTo(redirect, this.whole.head, this.#fingerprintAt);
  }

  /** This request, as the operation that follows a redirect which the operation `id` answered with. */
  after(id: string): KeyedRequest {
    const { scope, key } = this.name;
    return new KeyedRequest(this.whole, { rules: this.rules, scope, key, id: idAfter(id) });
  }

  /** What to keep of this request's answer, for its retries. */
  toKeep(response: HttpResponse, outcome?: Outcome): StoredResponse {
    const stored: StoredResponse = toStored(response);
    stored.callIds = this.#callIds;
    stored.outcome = outcome;
    stored.delivery = this.#delivery;
    stored.cookies = this.#caller && cookiesSetBy(this.name.id, response.headers);
    stored.redirect = redirectTargetOf(this.whole.head, response, this.rules.event, this.#fingerprintAt);
    return stored;
  }

  readonly #fingerprintAt = (head: RequestHead): string =>
    this.rules.event
      ? eventFingerprint(head)
      : digestRequest(head, bodyOf(this.whole), this.rules.ignore).fingerprint;

  /** Whether a record is of this method, URL and body, whoever sent them. */
  isSameRequest(record: StoredRecord): boolean {
    const [recorded] = record.fingerprint.split('.');
    if (recorded === this.name.fingerprint.split('.')[0]) return true;
    if (notesOf(record).front) return false;
    // Format 1 took the path, the query and a compressed body just as they were sent.
    const { head } = this.whole;
    if (this.rules.event) return recorded === eventFingerprint(head);
    const body = bodyAsSent(this.whole);
    return recorded === requestFingerprint(head, readCalls(body)?.body ?? body, this.rules.ignore);
  }

  /** The names of the headers and cookies in which this request's caller differs from the record's. */
  #callerChanges(record: StoredRecord): string[] {
    if (!this.#caller) return [];
    const notes = notesOf(record);
    if (notes.front)
      return this.#caller.changesSince(
        record.id,
        requestOf(notes)?.caller,
        readStored(record.result)?.cookies,
      );
    const isSame =
      record.fingerprint.split('.')[1] === formerCallerFingerprint(this.whole.head, this.rules, record.id);
    return isSame ? [] : ['credentials'];
  }
}

function digestOf(head: RequestHead, body: Body, { event, ignore }: Rules): RequestDigest {
  if (!event) return digestRequest(head, body, ignore);
  return { fingerprint: eventFingerprint(withPlainPath(head)), callIds: readCalls(body)?.ids };
}
