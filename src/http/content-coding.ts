import { brotliDecompressSync, gunzipSync, inflateSync } from 'node:zlib';
import { bufferOf } from '../base/bytes.js';
import type { ReserveMemory } from '../ledger/front.js';
import {
  DIGEST_HEADERS,
  type HttpResponse,
  headerValue,
  listItems,
  MIB,
  withoutHeaders,
} from './messages.js';

/** A response's decoded size is not known beforehand, so room is reserved for each of these in turn. */
const DECODED_RESPONSE_LIMITS = [64 * 1024, MIB, 16 * MIB, 128 * MIB];
const MAX_CODINGS = 2;
/** These are synchronous, so that only one at a time holds its window and its output. */
const DECODERS = new Map([
  ['gzip', gunzipSync],
  ['x-gzip', gunzipSync],
  ['deflate', inflateSync],
  ['br', brotliDecompressSync],
]);
/** These describe the encoded bytes. */
const OF_ENCODED = new Set(['content-encoding', ...DIGEST_HEADERS]);

/** An `Accept-Encoding` without the codings that we could not undo for a retry which refuses them. */
export function decodableOnly(acceptEncoding: string): string {
  const kept = listItems(acceptEncoding).filter((item) => DECODERS.has(nameOf(item)));
  return kept.join(', ') || 'identity';
}

/** The codings in a `Content-Encoding`, in the order in which they were applied. */
export function codingsOf(contentEncoding: string | undefined): string[] {
  return listItems(contentEncoding).filter((coding) => coding !== 'identity' && coding !== '');
}

/** Undoes `codings`, or says why it cannot. */
export function decode(
  encoded: Uint8Array,
  codings: string[],
  maxBytes: number,
): Buffer | 'undecodable' | 'too-large' {
  if (codings.length > MAX_CODINGS) return 'undecodable';
  let bytes = bufferOf(encoded);
  for (const coding of codings.toReversed()) {
    const decoder = DECODERS.get(coding);
    if (!decoder) return 'undecodable';
    try {
      bytes = decoder(bytes, { maxOutputLength: maxBytes });
    } catch (error) {
      return (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE' ? 'too-large' : 'undecodable';
    }
  }
  return bytes;
}

/** `response`, decoded if this request does not accept its coding. Clients that send no list expect none. */
export function inAcceptedCoding(
  response: HttpResponse,
  acceptEncoding: string | undefined,
  reserveMemory?: ReserveMemory,
): HttpResponse {
  const codings = codingsOf(headerValue(response.headers, 'content-encoding'));
  if (codings.every((coding) => accepts(acceptEncoding, coding))) return response;
  for (const maxBytes of DECODED_RESPONSE_LIMITS) {
    reserveMemory?.(maxBytes);
    const body = decode(response.body, codings, maxBytes);
    if (body === 'undecodable') break;
    if (body !== 'too-large')
      return { status: response.status, headers: withoutHeaders(response.headers, OF_ENCODED), body };
  }
  // It is corrupt or enormous. The first answer's own bytes are still the truth.
  return response;
}

function accepts(acceptEncoding: string | undefined, coding: string): boolean {
  const items = listItems(acceptEncoding);
  const item = items.find((each) => nameOf(each) === coding) ?? items.find((each) => nameOf(each) === '*');
  return item !== undefined && !/;\s*q=0(?:\.0*)?$/.test(item);
}

function nameOf(item: string): string {
  return item.split(';', 1)[0]?.trim() ?? '';
}
