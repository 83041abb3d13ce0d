/** Fits an event into what a broker accepts. */
import { isUtf8 } from 'node:buffer';
import { createHash, hash } from 'node:crypto';
import { BODY_HEADER, type MessageHeaders, PACKED_HEADER } from '../headers.js';
import type { OutgoingEvent } from '../outbox/publisher.js';

/** SQS takes only the characters that XML allows. */
const NOT_XML = /[^\t\n\r\u0020-\ufffd]/;
/** RocketMQ takes groups of under 64 bytes, and SQS only printable ASCII with no spaces. */
const GROUP = /^[!-~]{1,63}$/;

/**
 * The id by which a broker drops a relay's second send of an event. It covers the whole event, since a user may give one
 * id to two events, such as on two topics, and both must be delivered.
 */
export function digestOf({ id, topic, key, type, body }: OutgoingEvent): string {
  return createHash('sha256')
    .update(JSON.stringify([id, topic, key, type]))
    .update(body)
    .digest('hex');
}

/** The event's group in a FIFO queue. The key itself travels in a header, and an event with none is a group of its own. */
export function groupOf({ id, key = id }: OutgoingEvent): string {
  return GROUP.test(key) ? key : hash('sha256', key, 'base64url');
}

/** The body as text that is not empty, and the headers that let an inbox restore it. */
export function asText({ body, headers }: OutgoingEvent): { body: string; headers: MessageHeaders } {
  const text = isUtf8(body) ? body.toString() : '';
  if (text !== '' && !NOT_XML.test(text)) return { body: text, headers };
  // An empty body is sent as "=", which is base64 for no bytes.
  return { body: body.toString('base64') || '=', headers: { ...headers, [BODY_HEADER]: 'base64' } };
}

/** Moves all headers but ours into one. */
export function packed(headers: MessageHeaders): MessageHeaders {
  const entries = Object.entries(headers);
  const isOurs = ([name]: [string, string]): boolean => name.startsWith('retrysafe-');
  const others = Object.fromEntries(entries.filter((entry) => !isOurs(entry)));
  return { ...Object.fromEntries(entries.filter(isOurs)), [PACKED_HEADER]: JSON.stringify(others) };
}
