import { bufferOf } from '../../base/bytes.js';
import { invalid, messageOf } from '../../base/errors.js';
import { parseExactJson } from '../../base/exact-json.js';
import { decodeValue, encodeValue } from '../../base/value-codec.js';
import { assertName } from '../../ledger/identity.js';
import { CONTENT_TYPE, ID_HEADER, KEY_HEADER, type MessageHeaders, TYPE_HEADER } from '../headers.js';

/** A message as it arrives: with a `payload`, or with a `body` to decode. */
export interface Delivery<Payload = unknown> {
  /** The same on every delivery, and when the producer sends it again. */
  id?: string;
  payload?: Payload;
  body?: Uint8Array | null;
  /** Messages with one key are handled in order. */
  key?: string;
  /** Whose id it is, if ids are not unique across tenants. */
  scope?: string;
  topic?: string;
  type?: string;
  headers?: MessageHeaders;
}

/** A message as a handler gets it. */
export interface Message<Payload = unknown> extends Delivery<Payload> {
  id: string;
  payload: Payload;
  headers: MessageHeaders;
}

export interface Reading<Payload> {
  /** Finds the id, for messages that have it elsewhere than in the outbox's header or the broker's own field. */
  id?: (message: Omit<Message<Payload>, 'id'> & { id?: string }) => string | undefined;
  /** Makes the payload of a body. By default JSON, unless `content-type` says otherwise: then text or bytes. */
  decode?: (body: Buffer, delivery: Delivery) => Payload;
}

const UTF8 = new TextDecoder('utf-8', { fatal: true });
/** No number with fewer digits is rounded, unless its exponent is huge. */
const LONG_NUMBER = /\d(?:[\d.]{15}|[eE][+-]?\d{3})/;

export function readMessage<Payload>(
  delivery: Delivery<Payload>,
  reading: Reading<Payload>,
): Message<Payload> {
  if (typeof delivery !== 'object' || delivery === null) throw invalid('A message is { id, payload }.');
  const { body, scope, topic, headers = {} } = delivery;
  const message = {
    id: headers[ID_HEADER] ?? delivery.id,
    payload: (body === undefined || 'payload' in delivery
      ? delivery.payload
      : payloadOf(delivery, reading)) as Payload,
    key: keyOf(delivery),
    type: headers[TYPE_HEADER] ?? delivery.type,
    body,
    scope,
    topic,
    headers,
  };
  if (reading.id) message.id = reading.id(message);
  if (message.id === undefined || message.id === null || message.id === '') {
    throw invalid(
      'The message has no id, so a redelivery could not be told from a new message. Have its producer set one, or give the inbox an "id" function.',
    );
  }
  assertName("A message's id", message.id);
  if (scope) assertName("A message's scope", scope);
  return message as Message<Payload>;
}

/** Gives `message` the first time. A handler may have changed it since, so after that it is made anew if need be. */
export function untouched(message: Message, delivery: Delivery, reading: Reading<unknown>): () => Message {
  const given = 'payload' in delivery ? copyOf(delivery.payload) : undefined;
  let isTaken = false;
  return () => {
    if (!isTaken) {
      isTaken = true;
      return message;
    }
    const isChanged = given && !copyOf(delivery.payload)?.equals(given);
    return readMessage(isChanged ? { ...delivery, payload: decodeValue(given) } : delivery, reading);
  };
}

/** Undefined for a payload that is not plain data. */
function copyOf(payload: unknown): Buffer | undefined {
  try {
    return encodeValue(payload);
  } catch {
    return undefined;
  }
}

export function keyOf(delivery: Delivery): string | undefined {
  const encoded = delivery?.headers?.[KEY_HEADER];
  try {
    return encoded === undefined ? (delivery?.key ?? undefined) : decodeURIComponent(encoded);
  } catch {
    return encoded;
  }
}

function payloadOf<Payload>(delivery: Delivery, { decode }: Reading<Payload>): unknown {
  const { body, headers } = delivery;
  // Kafka's tombstone.
  if (!body) return null;
  try {
    const bytes = bufferOf(body);
    return decode ? decode(bytes, delivery) : decodeBody(bytes, headers?.[CONTENT_TYPE] ?? 'json');
  } catch (cause) {
    const advice = decode ? '' : ' For other formats, give the inbox a "decode" function.';
    throw invalid(`The message's body cannot be read: ${messageOf(cause)}.${advice}`, { cause });
  }
}

function decodeBody(body: Buffer, contentType: string): unknown {
  if (!/json\s*(?:;|$)/i.test(contentType)) return /^text\//i.test(contentType) ? UTF8.decode(body) : body;
  const text = UTF8.decode(body);
  if (text === '') return null;
  return LONG_NUMBER.test(text) ? parseExactJson(text) : JSON.parse(text);
}
