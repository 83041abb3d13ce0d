/**
 * Who may see the response to an event whose signature we do not check. Its id is no secret, and a replay never reaches
 * the app's own check. A provider's redelivery may be signed anew, so it cannot be told from a stranger's request. It needs
 * only an acknowledgement, however, and that is what both get.
 */
import { digest } from '../base/digest.js';
import { doubtsOf, notesOf, type StoredRecord } from '../ledger/front.js';
import type { Body } from './body.js';
import { Caller } from './caller.js';
import { codingsOf, decode } from './content-coding.js';
import { digestRequest, withPlainPath } from './fingerprint.js';
import { type HeaderList, type HttpResponse, headerValue, pathOf, type RequestHead } from './messages.js';
import { requestOf } from './request-summary.js';
import type { Rules } from './rules.js';
import type { StoredResponse } from './stored-response.js';

const MAX_ACKNOWLEDGEMENT_BYTES = 512;

/** A body that has no other words says only that the event arrived. No number here can be an amount or an id worth hiding. */
const ACKNOWLEDGING_WORDS = new Set(
  `ok okay tsok success successful successfully succeeded accepted ack acknowledged received processed handled confirm
  confirmed done thanks true yes s 成功 0 00 0000 1 200 null none no hello api event webhook notification response result
  return status code message msg rsp err errno errcode errmsg error tips data xml cdata`.split(/\s+/),
);
const XML_DECLARATION = /^<\?xml version="1\.0"(?: encoding="utf-8")?(?: standalone="yes")?\?>/i;
/** Words end at ASCII punctuation and white space, and where camelCase has a capital. */
const BETWEEN_WORDS = /[\s!-/:-@[-`{-~]+|(?<=[a-z])(?=[A-Z])/;

/** Whether these rules let anyone claim to be an event's sender, and so must keep its response from them. */
export function isUnverifiedEvent({ event, verify, publicResponse }: Rules): boolean {
  return event && !verify && !publicResponse;
}

/** Of all that the app may have checked a delivery by: its URL, its body, and the headers that tell callers apart. */
export function deliveryDigest(operationId: string, head: RequestHead, body: Body, rules: Rules): string {
  const caller = new Caller(head, rules).fingerprint(operationId);
  const url = withPlainPath(head).url + head.url.slice(pathOf(head).length);
  return digest(`${operationId}\n${digestRequest({ ...head, url }, body).fingerprint}\n${caller}`);
}

/** Whether `stored` is the answer to a delivery with this digest. */
export function isAnswerTo(delivery: string, stored: StoredResponse, record?: StoredRecord): boolean {
  if (stored.delivery !== undefined || !record) return stored.delivery === delivery;
  const notes = notesOf(record);
  // Format 1 kept nothing to tell deliveries apart by.
  if (!notes.front) return true;
  // A check, a receipt or a person gave the response. After several attempts, it may be that of any of them.
  return doubtsOf(record, notes).length <= 1 && requestOf(notes)?.delivery === delivery;
}

/** The status of `response`, and its body only if that is a plain acknowledgement, which may repeat the event's id. */
export function acknowledgementOf({ status, headers, body }: HttpResponse, eventId: string): HttpResponse {
  const bytes = decode(body, codingsOf(headerValue(headers, 'content-encoding')), MAX_ACKNOWLEDGEMENT_BYTES);
  if (typeof bytes === 'string' || !isAcknowledgement(bytes, eventId))
    return { status, headers: [['Retrysafe-Body-Withheld', 'true']], body: Buffer.alloc(0) };
  const type = headerValue(headers, 'content-type');
  const kept: HeaderList = type === undefined ? [] : [['Content-Type', type]];
  return { status, headers: kept, body: bytes };
}

function isAcknowledgement(body: Buffer, eventId: string): boolean {
  if (body.length > MAX_ACKNOWLEDGEMENT_BYTES) return false;
  const wordsOf = (text: string): string[] => text.split(BETWEEN_WORDS).map((word) => word.toLowerCase());
  const known = wordsOf(eventId);
  return wordsOf(body.toString().replace(XML_DECLARATION, '')).every(
    (word) => word === '' || ACKNOWLEDGING_WORDS.has(word) || known.includes(word),
  );
}
