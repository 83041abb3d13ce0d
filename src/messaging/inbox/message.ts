import { bufferOf } from '../../base/bytes.js';
import { invalid, messageOf, unlessThrown } from '../../base/errors.js';
import { decodeValue, encodeValue } from '../../base/value-codec.js';
import { assertName, readScope } from '../../ledger/front.js';
import {
  BODY_HEADER,
  headersOf,
  ID_HEADER,
  KEY_HEADER,
  type MessageHeaders,
  PACKED_HEADER,
  TYPE_HEADER,
} from '../headers.js';
import { decodeBody } from './body.js';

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
  /** The broker has delivered it before, perhaps to a process that it crashed. */
  redelivered?: boolean;
  /** The broker will soon stop delivering it. The inbox then stores it, and tries it as a replay. */
  nearLimit?: boolean;
}

/** A message as a handler gets it. */
export interface Message<Payload = unknown> extends Omit<Delivery<Payload>, 'redelivered' | 'nearLimit'> {
  id: string;
  payload: Payload;
  headers: MessageHeaders;
}

export interface MessageReaders<Payload> {
  /** Finds the id, for messages that have it elsewhere than in the outbox's header or the broker's own field. */
  id?: (message: Omit<Message<Payload>, 'id'> & { id?: string }) => string | undefined;
  /** Makes the payload of a body, which it gets as it was sent. By default the headers decide: JSON, text or bytes. */
  decode?: (body: Buffer, delivery: Delivery) => Payload;
}

export function readMessage<Payload>(
  arrived: Delivery<Payload>,
  readers: MessageReaders<Payload>,
): Message<Payload> {
  if (typeof arrived !== 'object' || arrived === null) throw invalid('A message is { id, payload }.');
  const delivery = unpacked(arrived);
  const { body, topic, headers = {} } = delivery;
  const message: Omit<Message<Payload>, 'id'> & { id?: string } = {
    id: headers[ID_HEADER] ?? delivery.id,
    payload: (body === undefined || 'payload' in delivery
      ? delivery.payload
      : payloadOf(delivery, readers)) as Payload,
    key: keyOf(delivery),
    type: headers[TYPE_HEADER] ?? delivery.type,
    body,
    topic,
    headers,
  };
  if ('scope' in delivery) message.scope = readScope(delivery);
  if (readers.id) message.id = readers.id(message);
  if (message.id === undefined || message.id === null || message.id === '') {
    throw invalid(
      'The message has no id, so a redelivery could not be told from a new message. Have its producer set one, or give the inbox an "id" function.',
    );
  }
  assertName("A message's id", message.id);
  return message as Message<Payload>;
}

/** Undoes what a publisher did to fit the message into its broker. */
function unpacked<Payload>(delivery: Delivery<Payload>): Delivery<Payload> {
  if (!delivery.headers?.[PACKED_HEADER] && !delivery.headers?.[BODY_HEADER]) return delivery;
  const { [PACKED_HEADER]: packed = '{}', [BODY_HEADER]: encoding, ...outer } = delivery.headers;
  const { body } = delivery;
  return {
    ...delivery,
    headers: { ...headersOf(Object.entries(JSON.parse(packed))), ...outer },
    body: body && encoding === 'base64' ? Buffer.from(bufferOf(body).toString(), 'base64') : body,
  };
}

/** Returns a function that gives the message as it arrived. A handler may change it, so later calls read it anew. */
export function untouched(
  message: Message,
  delivery: Delivery,
  readers: MessageReaders<unknown>,
): () => Message {
  const given = 'payload' in delivery ? copyOf(delivery.payload) : undefined;
  let isTaken = false;
  return () => {
    if (!isTaken) {
      isTaken = true;
      return message;
    }
    const isChanged = given && !copyOf(delivery.payload)?.equals(given);
    return readMessage(isChanged ? { ...delivery, payload: decodeValue(given) } : delivery, readers);
  };
}

/** Undefined for a payload that is not plain data. */
export function copyOf(payload: unknown): Buffer | undefined {
  return unlessThrown(() => encodeValue(payload));
}

export function keyOf(delivery: Delivery): string | undefined {
  const encoded = delivery?.headers?.[KEY_HEADER];
  if (encoded === undefined) return delivery?.key ?? undefined;
  return unlessThrown(() => decodeURIComponent(encoded)) ?? encoded;
}

function payloadOf<Payload>(delivery: Delivery, { decode }: MessageReaders<Payload>): unknown {
  const { body, headers } = delivery;
  // Kafka's tombstone.
  if (!body) return null;
  try {
    const bytes = bufferOf(body);
    return decode ? decode(bytes, delivery) : decodeBody(bytes, headers);
  } catch (cause) {
    const advice = decode ? '' : ' For other formats, give the inbox a "decode" function.';
    throw invalid(`The message's body cannot be read: ${messageOf(cause)}.${advice}`, { cause });
  }
}

/** The id of a message that must not be decoded with the user's code, if it can be found. */
export function idWithoutDecoding(
  delivery: Delivery,
  { id, decode }: MessageReaders<unknown>,
): string | undefined {
  return unlessThrown(
    () => readMessage(delivery, { id, decode: id && !decode ? undefined : () => undefined }).id,
  );
}
