/**
 * Values as bytes: JSON, then a zero byte and the contents of any byte arrays.
 *
 * What JSON lacks is a one-member object such as `{"$bigint":"12"}`. A member of the user's whose name starts
 * with `$` gains another. Records and fingerprints rest on this format, so it may grow but never change.
 */

import { bufferOf } from './bytes.js';
import { dataOfAnswer, isRows } from './driver-answers.js';
import { invalid, RetrysafeError } from './errors.js';
import { hasHiddenMembers, hasPrivateState } from './hidden-state.js';
import { isA, isPlainPrototype } from './realms.js';

const MAX_VALUE_DEPTH = 100;
// oxlint-disable-next-line no-control-regex
const NEEDS_ESCAPE = /["\\\0-\x1f\ud800-\udfff]/;
/** Text built with `+` keeps every piece, at many times its size. `join` makes it flat. */
const MAX_CONCATENATED = 256;

/** An object would be stored without some of its state. */
export class HiddenStateError extends RetrysafeError {
  constructor(value: object) {
    const name = value.constructor?.name ?? 'Object';
    super(
      'INVALID_ARGUMENT',
      `it holds an instance of ${name} with private or hidden members, and no toJSON()`,
    );
  }
}

/** A value is too deep or too large. If it came from a client, the fault is the client's. */
export class ValueLimitError extends RetrysafeError {
  constructor(message: string) {
    super('INVALID_ARGUMENT', message);
  }
}

interface Encoding {
  /** For a digest: members are sorted, and nothing may be left out. */
  canonical: boolean;
  blobs: Uint8Array[];
  blobBytes: number;
}

export function encodeValue(value: unknown): Buffer {
  const encoded = encode(value, false);
  return typeof encoded === 'string' ? Buffer.from(encoded) : encoded;
}

/** The same for equal values, whatever the order of their members. For digests only. */
export function canonicalValue(value: unknown): string | Buffer {
  return encode(value, true);
}

export function decodeValue(bytes: Uint8Array): unknown {
  const buffer = bufferOf(bytes);
  const zero = buffer.indexOf(0);
  const text = buffer.toString('utf8', 0, zero < 0 ? buffer.length : zero);
  const json: unknown = JSON.parse(text);
  // The first search is ten times as fast as the second, which stops at every quote.
  return text.includes('$') && text.includes('"$') ? fromJson(json, buffer.subarray(zero + 1)) : json;
}

/** As `JSON.stringify`, which is slow to start. */
export function quote(text: string): string {
  return NEEDS_ESCAPE.test(text) ? JSON.stringify(text) : `"${text}"`;
}

function encode(value: unknown, canonical: boolean): string | Buffer {
  const encoding: Encoding = { canonical, blobs: [], blobBytes: 0 };
  const text = toJson(value, encoding, 0);
  if (encoding.blobs.length === 0) return text;
  return Buffer.concat([Buffer.from(`${text}\0`), ...encoding.blobs]);
}

/** It writes the text itself: building a plain copy for `JSON.stringify` takes twice as long. */
function toJson(value: unknown, encoding: Encoding, depth: number): string {
  switch (typeof value) {
    case 'string':
      return quote(value);
    case 'boolean':
      return String(value);
    case 'number':
      return Number.isFinite(value) ? `${value}` : `{"$number":"${value}"}`;
    case 'bigint':
      return `{"$bigint":"${value}"}`;
    case 'undefined':
      return '{"$undefined":true}';
    case 'object':
      if (depth >= MAX_VALUE_DEPTH)
        throw new ValueLimitError(`it is circular, or over ${MAX_VALUE_DEPTH} levels deep`);
      return value === null ? 'null' : objectToJson(value, encoding, depth + 1);
    default:
      throw invalid(`it holds a ${typeof value}`);
  }
}

function objectToJson(value: object, encoding: Encoding, depth: number): string {
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype === Array.prototype && Array.isArray(value)) return itemsToJson(value, encoding, depth);
  const converts = typeof (value as { toJSON?: unknown }).toJSON === 'function';
  // A plain result is stored without its hidden members, as in JSON: SDKs attach the raw response to one that way.
  if (!converts && isPlainPrototype(prototype))
    return membersToJson(value, encoding, depth, encoding.canonical);
  if (isA(value, 'Uint8Array')) {
    const span = `[${encoding.blobBytes},${value.length}]`;
    encoding.blobs.push(value);
    encoding.blobBytes += value.length;
    return encoding.canonical || Buffer.isBuffer(value) ? `{"$buffer":${span}}` : `{"$bytes":${span}}`;
  }
  if (isA(value, 'Date')) return `{"$date":${JSON.stringify(value)}}`;
  const isCollection = Array.isArray(value) || isA(value, 'Map') || isA(value, 'Set');
  if (converts && !isCollection) return toJson((value as { toJSON(): unknown }).toJSON(), encoding, depth);
  const data = encoding.canonical ? undefined : dataOfAnswer(value);
  if (data) return membersToJson(data, encoding, depth, false);
  if (hasPrivateState(prototype) && !isRows(value)) throw new HiddenStateError(value);
  if (Array.isArray(value)) return itemsToJson(value, encoding, depth);
  if (isA(value, 'Map')) return `{"$map":${entriesToJson([...value], encoding, depth)}}`;
  if (isA(value, 'Set')) return `{"$set":${entriesToJson([...value], encoding, depth)}}`;
  // A Promise or a RegExp would come out as `{}`, equal to any other.
  if (Object.prototype.toString.call(value) !== '[object Object]' || Object.keys(value).length === 0) {
    throw invalid(`it holds a ${value.constructor?.name ?? 'value'} with no visible data and no toJSON()`);
  }
  return membersToJson(value, encoding, depth, true);
}

function itemsToJson(items: unknown[], encoding: Encoding, depth: number): string {
  if (items.length > MAX_CONCATENATED) {
    const parts: string[] = [];
    for (let at = 0; at < items.length; at += MAX_CONCATENATED) {
      // Not `slice`, which would call the constructor of a subclass.
      const part: string[] = [];
      const end = Math.min(at + MAX_CONCATENATED, items.length);
      for (let next = at; next < end; next++) part.push(toJson(items[next], encoding, depth));
      parts.push(part.join());
    }
    return `[${parts.join()}]`;
  }
  let json = '[';
  for (let at = 0; at < items.length; at++) json += (at > 0 ? ',' : '') + toJson(items[at], encoding, depth);
  return `${json}]`;
}

function entriesToJson(entries: unknown[], encoding: Encoding, depth: number): string {
  if (!encoding.canonical) return itemsToJson(entries, encoding, depth);
  const texts = entries.map((entry) => {
    const own: Encoding = { canonical: true, blobs: [], blobBytes: 0 };
    return `[${toJson(entry, own, depth)},"${Buffer.concat(own.blobs).toString('base64')}"]`;
  });
  return JSON.stringify(texts.sort());
}

function membersToJson(value: object, encoding: Encoding, depth: number, mustBeWhole: boolean): string {
  const names = Object.keys(value);
  if (mustBeWhole && hasHiddenMembers(value, names.length)) throw new HiddenStateError(value);
  if (encoding.canonical) sortNames(names);
  let json = '';
  for (const name of names) {
    const member = (value as Record<string, unknown>)[name];
    // A function may hold state in its closure.
    if (mustBeWhole && typeof member === 'function') throw new HiddenStateError(value);
    if (member === undefined || typeof member === 'function') continue;
    const label = quote(name[0] === '$' || name === '__proto__' ? `$${name}` : name);
    json += `${json ? ',' : '{'}${label}:${toJson(member, encoding, depth)}`;
  }
  return json ? `${json}}` : '{}';
}

/** For the few members of most objects, `sort` spends longer starting than sorting. */
function sortNames(names: string[]): void {
  if (names.length > 16) return void names.sort();
  for (let next = 1; next < names.length; next++) {
    const name = names[next] as string;
    let at = next;
    for (; at > 0 && (names[at - 1] as string) > name; at--) names[at] = names[at - 1] as string;
    names[at] = name;
  }
}

function fromJson(json: unknown, blobs: Buffer): unknown {
  if (typeof json !== 'object' || json === null) return json;
  if (Array.isArray(json)) return json.map((item) => fromJson(item, blobs));
  const members = Object.entries(json);
  const [tag, content] = members[0] ?? [];
  switch (tag) {
    case '$undefined':
      return undefined;
    case '$number':
      return Number(content);
    case '$bigint':
      return BigInt(content);
    case '$date':
      return new Date(content ?? Number.NaN);
    case '$buffer':
      return Buffer.from(blobs.subarray(content[0], content[0] + content[1]));
    case '$bytes':
      return new Uint8Array(blobs.subarray(content[0], content[0] + content[1]));
    case '$map':
      return new Map(fromJson(content, blobs) as [unknown, unknown][]);
    case '$set':
      return new Set(fromJson(content, blobs) as unknown[]);
    default:
      return Object.fromEntries(
        members.map(([name, member]) => [name[0] === '$' ? name.slice(1) : name, fromJson(member, blobs)]),
      );
  }
}
