/** A JSON-RPC client numbers each try anew. The `id` pairs a call with its answer, and is no part of the intent. */
import { canonicalJson } from '../base/canonical-json.js';
import { entriesOf, type Span } from '../base/json-spans.js';
import type { ReserveMemory } from '../ledger/front.js';
import { type Body, isLaxJson } from './body.js';
import { inAcceptedCoding } from './content-coding.js';
import { DIGEST_HEADERS, type HttpResponse, withoutHeaders } from './messages.js';

/** The JSON text of each call's id, in order. Notifications have none. */
export type CallIds = string[];

/** Without its opening quote, at each of which the search would stop. */
const MARK = Buffer.from('jsonrpc":"');
const VERSIONS = new Set(['"2.0"', '"1.0"']);
const OF_FIRST_BYTES = new Set(['etag', ...DIGEST_HEADERS]);
const [QUOTE, BACKSLASH, OPEN_ARRAY] = Buffer.from('"\\[');
const SPACE = 0x20;

/** The ids of a call or a batch, and the body to fingerprint. Undefined if this is anything else. */
export function readCalls(body: Body): { ids: CallIds; body: Body } | undefined {
  if (body.type !== 'json' || !body.canonical.includes(MARK)) return undefined;
  const { canonical, bytes } = body;
  if (!messagesOf(canonical).every((message) => isCall(canonical, message))) return undefined;
  // The ids are taken as the client spelled them, since it may compare their text.
  const sent = withoutSpace(bytes);
  return {
    ids: idSpans(sent).map((span) => textAt(sent, span)),
    // A stand-in is left, so that a call and a notification still differ.
    body: { type: 'json', bytes, canonical: withIds(canonical, () => '0') },
  };
}

/**
 * The first answer, under a retry's ids. `firstIds` are missing where a check or a person supplied the answer, whose
 * items are then taken to be in the order of the calls.
 */
export function answeringTo(
  ids: CallIds,
  first: HttpResponse,
  firstIds?: CallIds,
  reserveMemory?: ReserveMemory,
): HttpResponse {
  if (ids.length === 0 || firstIds?.every((id, at) => id === ids[at])) return first;
  const { status, headers, body } = inAcceptedCoding(first, undefined, reserveMemory);
  if (!isLaxJson(body)) return first;

  // A server may answer a batch in any order, and may spell an id its own way.
  const successors = new Map<string, string[]>();
  for (const [at, id] of [...(firstIds ?? []).entries()].reverse()) {
    const [spelling, successor] = [canonicalText(id), ids[at] as string];
    if (!successors.get(spelling)?.push(successor)) successors.set(spelling, [successor]);
  }
  const renumber = (id: string, at: number): string =>
    (firstIds ? successors.get(canonicalText(id))?.pop() : ids[at]) ?? id;
  return {
    status,
    headers: withoutHeaders(headers, OF_FIRST_BYTES),
    body: withIds(withoutSpace(body), renumber),
  };
}

function messagesOf(json: Buffer): Span[] {
  const whole = { start: 0, end: json.length };
  return json[0] === OPEN_ARRAY ? entriesOf(json, whole) : [whole];
}

function isCall(json: Buffer, message: Span): boolean {
  const members = entriesOf(json, message);
  return (
    members.some((member) => member.name === 'jsonrpc' && VERSIONS.has(textAt(json, member))) &&
    members.some((member) => member.name === 'method' && json[member.start] === QUOTE)
  );
}

function idSpans(json: Buffer): Span[] {
  return messagesOf(json).flatMap((message) => entriesOf(json, message).filter(({ name }) => name === 'id'));
}

function withIds(json: Buffer, change: (id: string, at: number) => string): Buffer {
  const pieces: Buffer[] = [];
  let copied = 0;
  for (const [at, span] of idSpans(json).entries()) {
    pieces.push(json.subarray(copied, span.start), Buffer.from(change(textAt(json, span), at)));
    copied = span.end;
  }
  return Buffer.concat([...pieces, json.subarray(copied)]);
}

/** Valid JSON, fit for finding spans in. Unlike the canonical form, it keeps the spelling of every amount. */
function withoutSpace(json: Uint8Array): Buffer {
  const output = Buffer.allocUnsafe(json.length);
  let written = 0;
  for (let [at, inString] = [0, false]; at < json.length; at++) {
    const byte = json[at] as number;
    // Outside a string, only a byte order mark is not ASCII.
    if (!inString && (byte <= SPACE || byte > 0x7f)) continue;
    output[written++] = byte;
    if (byte === QUOTE) inString = !inString;
    else if (byte === BACKSLASH) output[written++] = json[++at] as number;
  }
  return output.subarray(0, written);
}

function canonicalText(id: string): string {
  return canonicalJson(Buffer.from(id))?.toString() ?? id;
}

function textAt(json: Buffer, { start, end }: Span): string {
  return json.toString('utf8', start, end);
}
