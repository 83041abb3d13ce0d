import { hash, randomUUID } from 'node:crypto';
import { invalid, messageOf } from '../../base/errors.js';
import { hasPrivateState } from '../../base/hidden-state.js';
import { assertMembers } from '../../base/options.js';
import { isA } from '../../base/realms.js';
import { HiddenStateError } from '../../base/value-codec.js';
import { assertName } from '../../ledger/front.js';
import { BYTES_TYPE, CONTENT_TYPE, type MessageHeaders } from '../headers.js';

/** Under the default limits of Kafka and NATS, with room for what they add. */
export const MAX_EVENT_BYTES = 1_000_000;
const MEMBERS = ['topic', 'key', 'type', 'payload', 'headers', 'id'];
/** What survives in the headers of every broker, and of HTTP. */
const HEADER_TEXT = /^[!-~](?:[ -~]*[!-~])?$/;
const HEADER_NAME = /^[\w.-]{1,255}$/;
const MAX_LABEL_LENGTH = 255;

export interface NewEvent {
  /** Kafka's or RocketMQ's topic, NATS's subject, RabbitMQ's routing key, or a queue of SQS or BullMQ. */
  topic: string;
  /** What the event is about, such as an account. Events with one key are published in order. */
  key?: string;
  /** Such as `order.placed`. */
  type?: string;
  /** Sent as JSON, or as it is if it is bytes. */
  payload: unknown;
  headers?: MessageHeaders;
  /** What consumers deduplicate on. By default a new UUID. */
  id?: string;
}

/** An event, checked and ready to store. */
export interface EncodedEvent {
  id: string;
  topic: string;
  key: string | null;
  type: string | null;
  headers: string | null;
  json: string | null;
  bytes: Uint8Array | null;
  lane: number;
  size: number;
}

export function encodeEvent(event: NewEvent): EncodedEvent {
  if (typeof event !== 'object' || event === null)
    throw invalid('An event is { topic, key, type, payload }.');
  assertMembers('An event', event, MEMBERS);
  const { id = randomUUID(), topic, key = null, type = null, payload } = event;
  assertLabel('id', id);
  assertLabel('topic', topic);
  if (type !== null) assertLabel('type', type);
  if (key !== null) assertName("An event's key", key);
  const headers = event.headers ? headersToJson(event.headers) : null;
  const bytes = isA(payload, 'ArrayBuffer')
    ? new Uint8Array(payload)
    : isA(payload, 'Uint8Array')
      ? payload
      : null;
  const json = bytes ? null : payloadToJson(payload);
  const size = Buffer.byteLength(bytes ?? (json as string)) + (headers?.length ?? 0);
  if (size > MAX_EVENT_BYTES) {
    throw invalid(
      `An event may take ${MAX_EVENT_BYTES} bytes, not ${size}. Send a reference to the data instead.`,
    );
  }
  return { id, topic, key, type, headers, json, bytes, lane: laneOf(key ?? id), size };
}

/** A connector sends one column as the body, and adds no content type. So `payload_bytes` holds every payload. */
export function forConnector(event: EncodedEvent): EncodedEvent {
  if (event.json !== null) return { ...event, bytes: Buffer.from(event.json) };
  return {
    ...event,
    headers: JSON.stringify({ [CONTENT_TYPE]: BYTES_TYPE, ...JSON.parse(event.headers ?? '{}') }),
  };
}

/** From 1 to 2^48. Stored, so it must never change. Two keys that share a lane only wait for each other. */
export function laneOf(key: string): number {
  return 1 + Number.parseInt(hash('sha256', key, 'hex').slice(0, 12), 16);
}

function assertLabel(name: string, value: unknown): void {
  if (typeof value === 'string' && value.length <= MAX_LABEL_LENGTH && HEADER_TEXT.test(value)) return;
  throw invalid(`An event's ${name} must be 1 to ${MAX_LABEL_LENGTH} characters of printable ASCII.`);
}

function headersToJson(headers: MessageHeaders): string {
  if (Object.prototype.toString.call(headers) !== '[object Object]')
    throw invalid("An event's headers must be a plain object.");
  const entries = Object.entries(headers).filter(([, value]) => value !== undefined);
  for (const [name, value] of entries) {
    if (!HEADER_NAME.test(name) || /^retrysafe-/i.test(name))
      throw invalid(`An event cannot have a header named ${JSON.stringify(name)}.`);
    if (typeof value !== 'string' || !HEADER_TEXT.test(value))
      throw invalid(`The header "${name}" must be a string of printable ASCII.`);
  }
  return JSON.stringify(Object.fromEntries(entries.map(([name, value]) => [name.toLowerCase(), value])));
}

function payloadToJson(payload: unknown): string {
  try {
    const json = JSON.stringify(payload, refuseLoss) as string | undefined;
    if (json === undefined) throw new Error(`it is ${typeof payload}`);
    return json;
  } catch (cause) {
    throw invalid(`An event's payload cannot be sent as JSON: ${messageOf(cause)}.`, { cause });
  }
}

const OPAQUE = ['Map', 'Set', 'Promise', 'ArrayBuffer', 'Blob', 'Error'] as const;

/** Refuses the values that `JSON.stringify` would silently turn into `null` or `{}`. */
function refuseLoss(this: Record<string, unknown>, name: string, value: unknown): unknown {
  if (value === null && isA(this[name], 'Date')) throw new Error('it holds an invalid Date');
  if (typeof value === 'number' && !Number.isFinite(value)) throw new Error(`it holds ${value}`);
  if (typeof value === 'bigint') throw new Error('it holds a bigint; make that a string');
  if (typeof value !== 'object' || value === null) return value;
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype === Object.prototype || prototype === Array.prototype) return value;
  const opaque = OPAQUE.find((name) => isA(value, name));
  if (opaque) throw new Error(`it holds a ${opaque}`);
  if (hasPrivateState(prototype)) throw new HiddenStateError(value);
  return value;
}
