/**
 * Values as bytes: JSON, then a zero byte and the contents of any byte arrays.
 *
 * What JSON lacks is a one-member object such as `{"$bigint":"12"}`. A member of the user's whose name starts
 * with `$` gains another. Records and fingerprints rest on this format, so it may grow but never change.
 */
import { bufferOf } from './bytes.js';
import { invalid } from './errors.js';

export const MAX_VALUE_DEPTH = 100;
// oxlint-disable-next-line no-control-regex
const NEEDS_ESCAPE = /["\\\0-\x1f\ud800-\udfff]/;
const [MAX_LABELS, MAX_LABEL_LENGTH] = [2000, 64];
/** An object with more members is a dictionary, whose names will not come again. */
const MAX_FIELDS = 100;
/** Text built with `+` keeps every piece, at many times its size. `join` makes it flat. */
const MAX_CONCATENATED = 256;

/** An app's objects have the same few names again and again. */
const labels = new Map<string, string>();

interface Encoding {
  sorted: boolean;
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

function encode(value: unknown, sorted: boolean): string | Buffer {
  const encoding: Encoding = { sorted, blobs: [], blobBytes: 0 };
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
      if (depth >= MAX_VALUE_DEPTH) throw invalid(`it is circular, or over ${MAX_VALUE_DEPTH} levels deep`);
      return value === null ? 'null' : objectToJson(value, encoding, depth + 1);
    default:
      throw invalid(`it holds a ${typeof value}`);
  }
}

function objectToJson(value: object, encoding: Encoding, depth: number): string {
  if (Array.isArray(value)) return itemsToJson(value, encoding, depth);
  const prototype: unknown = Object.getPrototypeOf(value);
  const converts = typeof (value as { toJSON?: unknown }).toJSON === 'function';
  if (!converts && (prototype === Object.prototype || prototype === null))
    return membersToJson(value, encoding, depth);
  if (value instanceof Uint8Array) {
    const span = `[${encoding.blobBytes},${value.length}]`;
    encoding.blobs.push(value);
    encoding.blobBytes += value.length;
    return encoding.sorted || Buffer.isBuffer(value) ? `{"$buffer":${span}}` : `{"$bytes":${span}}`;
  }
  if (value instanceof Date) return `{"$date":${JSON.stringify(value)}}`;
  if (value instanceof Map) return `{"$map":${entriesToJson([...value], encoding, depth)}}`;
  if (value instanceof Set) return `{"$set":${entriesToJson([...value], encoding, depth)}}`;
  if (converts) return toJson((value as { toJSON(): unknown }).toJSON(), encoding, depth);
  // A Response, a FormData or a class of private fields would come out as `{}`, equal to any other.
  if (Object.prototype.toString.call(value) !== '[object Object]' || Object.keys(value).length === 0) {
    throw invalid(`it holds a ${value.constructor?.name ?? 'value'} with no visible data and no toJSON()`);
  }
  return membersToJson(value, encoding, depth);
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
  if (!encoding.sorted) return itemsToJson(entries, encoding, depth);
  const texts = entries.map((entry) => {
    const own: Encoding = { sorted: true, blobs: [], blobBytes: 0 };
    return `[${toJson(entry, own, depth)},"${Buffer.concat(own.blobs).toString('base64')}"]`;
  });
  return JSON.stringify(texts.sort());
}

function membersToJson(value: object, encoding: Encoding, depth: number): string {
  const names = Object.keys(value);
  if (encoding.sorted) sortNames(names);
  let json = '';
  for (const name of names) {
    const member = (value as Record<string, unknown>)[name];
    if (member === undefined || typeof member === 'function') continue;
    const label = names.length > MAX_FIELDS ? labelOf(name) : rememberedLabelOf(name);
    json += (json ? ',' : '{') + label + toJson(member, encoding, depth);
  }
  return json ? `${json}}` : '{}';
}

function labelOf(name: string): string {
  return `${JSON.stringify(name[0] === '$' || name === '__proto__' ? `$${name}` : name)}:`;
}

function rememberedLabelOf(name: string): string {
  let label = labels.get(name);
  if (label) return label;
  label = labelOf(name);
  if (labels.size === MAX_LABELS) labels.clear();
  if (name.length <= MAX_LABEL_LENGTH) labels.set(name, label);
  return label;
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
