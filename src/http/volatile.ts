/** Leaving out what changes from one retry to the next. Fingerprints rest on this, so it must never change. */
import { entriesOf, type Span } from '../base/json-spans.js';
import type { Body } from './body.js';
import { pathOf, type RequestHead } from './messages.js';
import { fieldNameOf } from './multipart.js';

/** A `field` is a form field, or a dotted path into JSON in which `*` stands for any member or item. */
export type Volatile = { field: string } | { query: string };

export function steadyUrl(head: RequestHead, ignore: readonly Volatile[]): string {
  const names = ignore.filter((part) => 'query' in part).map((part) => part.query);
  if (names.length === 0) return head.url;
  const path = pathOf(head);
  const query = withoutPairs(head.url.slice(path.length + 1), names);
  return query ? `${path}?${query}` : path;
}

export function steadyBody(body: Body, ignore: readonly Volatile[]): Body {
  const names = ignore.filter((part) => 'field' in part).map((part) => part.field);
  if (names.length === 0) return body;
  switch (body.type) {
    case 'json': {
      const paths = names.flatMap((name) => [[name], name.split('.')]);
      const kept = withoutPaths(body.canonical, { start: 0, end: body.canonical.length }, paths);
      return { ...body, canonical: Buffer.from(kept, 'latin1') };
    }
    case 'multipart':
      return { ...body, parts: body.parts.filter((part) => !names.includes(fieldNameOf(part) ?? '')) };
    case 'form':
      return { ...body, bytes: Buffer.from(withoutPairs(body.bytes.toString('latin1'), names), 'latin1') };
    case 'bytes':
      return body;
  }
}

/** The decoded name in one `name=value` of a query or a form. */
export function pairName(pair: string): string {
  const [name = ''] = new URLSearchParams(pair.split('=', 1)[0]).keys();
  return name;
}

/** The other pairs keep their spelling, since decoding would merge bytes that are not UTF-8. */
function withoutPairs(encoded: string, names: string[]): string {
  return encoded
    .split('&')
    .filter((pair) => !names.includes(pairName(pair)))
    .join('&');
}

/** The text of the value at `span`, one character to a byte. */
function withoutPaths(json: Buffer, span: Span, paths: string[][]): string {
  const entries = paths.length > 0 ? entriesOf(json, span) : [];
  if (entries.length === 0) return json.toString('latin1', span.start, span.end);
  const kept: string[] = [];
  let nameStart = span.start + 1;
  for (const entry of entries) {
    const rests = paths
      .filter(([first]) => first === '*' || first === entry.name)
      .map((path) => path.slice(1));
    if (rests.every((rest) => rest.length > 0))
      kept.push(json.toString('latin1', nameStart, entry.start) + withoutPaths(json, entry, rests));
    nameStart = entry.end + 1;
  }
  const [open, close] = [span.start, span.end - 1].map((at) => json.toString('latin1', at, at + 1));
  return `${open}${kept.join(',')}${close}`;
}
