import { parseItem } from 'structured-headers';
import { canonicalJson } from '../base/canonical-json.js';
import { spanAt } from '../base/json-spans.js';
import { checkHeaderKey, checkKey, type KeyReading } from '../base/key-rules.js';
import { deriveKey, faultInName } from '../ledger/front.js';
import { type Body, isLaxJson } from './body.js';
import { queryOf, type RequestHead, requestHeader } from './messages.js';
import { multipartFields } from './multipart.js';

/** Where a key, or a part of one, is found. A `field` is a form field, or a dotted path into JSON. */
export type KeySource = { header: string } | { query: string } | { field: string } | { param: string };

export type KeySearch = KeyReading | { absent: string };

/** Whether clients make these keys up, as opposed to taking them from the business. */
export function isMadeUp(sources: readonly KeySource[]): boolean {
  return sources.every((source) => 'header' in source);
}

/** Reads the key. With several sources, all must be there, and they are joined by `deriveKey`. */
export function findKey(sources: readonly KeySource[], head: RequestHead, body?: Body): KeySearch {
  const parts: string[] = [];
  for (const source of sources) {
    const reading = read(source, head, body);
    if (!reading) return { absent: `The request has no ${describe(source)}.` };
    if ('fault' in reading) return { fault: `The ${describe(source)} ${reading.fault}.` };
    parts.push(reading.key);
  }
  return { key: parts.length === 1 ? (parts[0] as string) : deriveKey(...(parts as [string])) };
}

function read(source: KeySource, head: RequestHead, body: Body | undefined): KeyReading | undefined {
  if ('header' in source) {
    const value = requestHeader(head, source.header.toLowerCase());
    return value === undefined ? undefined : parseKeyHeader(value);
  }
  if ('param' in source) return single([head.params?.[source.param] ?? []].flat());
  if ('query' in source) return single(queryOf(head).getAll(source.query));
  // The upstream may be able to read a key that we cannot, and the write would then go unprotected.
  return (
    body &&
    (readField(body, source.field) ??
      (body.obstacle ? { fault: `cannot be read: ${body.obstacle}` } : undefined))
  );
}

/** The draft asks for a quoted string (RFC 9651) and most clients send it bare. Both are one key. */
export function parseKeyHeader(value: string): KeyReading {
  const key = value.startsWith('"') ? unquote(value) : value;
  if (key === undefined) return { fault: 'is not a well-formed quoted string' };
  if (key === value && key.includes(', ')) return { fault: 'is a list, or was sent twice' };
  return checkHeaderKey(key);
}

function unquote(value: string): string | undefined {
  try {
    return parseItem(value)[0] as string;
  } catch {
    return undefined;
  }
}

function readField(body: Body, field: string): KeyReading | undefined {
  if (body.type === 'multipart') return single(multipartFields(body.parts, field));
  // Senders label JSON as text or as a form, and a key that went unseen would leave the write unprotected.
  const json = body.type === 'json' ? body.canonical : canonicalJson(body.bytes);
  // An ordinary parser would act on a key that we cannot be sure of.
  if (!json && isLaxJson(body.bytes)) {
    return { fault: 'is in JSON that repeats a name, nests too deep or is not UTF-8' };
  }
  if (!json)
    return body.type === 'form'
      ? single(new URLSearchParams(body.bytes.toString()).getAll(field))
      : undefined;
  const span = spanAt(json, [field]) ?? spanAt(json, field.split('.'));
  const text = span ? json.toString('utf8', span.start, span.end) : 'null';
  if (text === 'null') return undefined;
  if (/^[[{]/.test(text)) return { fault: 'is an object or an array' };
  return single([text.startsWith('"') ? JSON.parse(text) : text]);
}

function single([key, ...others]: string[]): KeyReading | undefined {
  if (key === undefined) return undefined;
  if (others.length > 0) return { fault: 'is there more than once' };
  // Bytes in another character set all decode to U+FFFD, which would make different keys one.
  const fault = key.includes('\ufffd') ? 'is not UTF-8' : faultInName(key);
  return fault ? { fault } : checkKey(key);
}

function describe(source: KeySource): string {
  if ('header' in source) return `${source.header} header`;
  if ('query' in source) return `query parameter "${source.query}"`;
  return 'field' in source ? `body field "${source.field}"` : `path parameter "${source.param}"`;
}
