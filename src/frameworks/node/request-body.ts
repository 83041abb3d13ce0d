import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { joined } from '../../http/node-io.js';
import { BodyUnseen } from '../core/guard.js';
import { assertNotDropped, tappedBody } from './body-tap.js';

/** Where hosts and parsers leave what they have read. */
export interface Parsed {
  rawBody?: unknown;
  body?: unknown;
}

/** The bytes of the body, whether or not a parser has had them, or undefined if they are over the limit. */
export async function bodyOf(
  request: IncomingMessage,
  parsed: Parsed,
  maxBytes: number,
): Promise<Buffer | undefined> {
  const declared = Number(request.headers['content-length']);
  if (declared > maxBytes) return undefined;
  const tapped = tappedBody(request, maxBytes);
  if (tapped) return tapped.body;
  const unread = isUnread(request);
  const body = unread ? await peek(request, maxBytes) : undefined;
  // Some serverless hosts make up a request whose stream is empty, and put the body beside it.
  if (unread && (body?.length !== 0 || !(declared > 0 || parsed.rawBody))) return body;

  assertNotDropped(request);
  const left = declared === 0 ? Buffer.alloc(0) : bytesLeft(request, parsed);
  if (!left) throw new BodyUnseen();
  return left.length > maxBytes ? undefined : left;
}

export function isUnread(stream: Readable): boolean {
  return !stream.readableDidRead && !stream.readableFlowing && stream.readableEncoding === null;
}

/** Reads a stream to its end and puts the bytes back, so that its next reader finds it as it was. */
export function peek(stream: Readable, maxBytes: number): Promise<Buffer | undefined> {
  // No public member tells that the last byte has come, short of consuming the stream.
  const state = (stream as unknown as { _readableState: { ended: boolean } })._readableState;
  const chunks: Buffer[] = [];
  let bytes = 0;
  return new Promise((resolve, reject) => {
    const onClose = (): void =>
      reject(stream.errored ?? new Error('The client hung up before its request was complete.'));
    const pull = (): boolean => {
      // Reading an empty stream that has ended would emit `end`, which cannot be taken back.
      if (!state.ended) stream.read(0);
      while (stream.readableLength > 0 && bytes <= maxBytes) {
        bytes += stream.readableLength;
        chunks.push(stream.read());
      }
      if (!state.ended && bytes <= maxBytes) return false;
      stream.off('readable', pull).off('close', onClose).off('error', reject);
      const body = joined(chunks);
      if (body.length > 0) stream.unshift(body);
      resolve(body.length > maxBytes ? undefined : body);
      return true;
    };
    if (stream.destroyed) onClose();
    else if (!pull()) stream.on('readable', pull).on('close', onClose).on('error', reject);
  });
}

/** For a request that did not come through Node's HTTP/1 server, and that a parser has read. */
function bytesLeft({ headers }: IncomingMessage, { rawBody, body }: Parsed): Buffer | undefined {
  const type = headers['content-type'] ?? '';
  if (Buffer.isBuffer(rawBody)) return rawBody;
  if (typeof rawBody === 'string') return Buffer.from(rawBody);
  if (Buffer.isBuffer(body)) return body;
  if (typeof body === 'string') return Buffer.from(body);
  if (typeof body !== 'object' || body === null || !/^[^;]*[/+]json\s*(?:;|$)/i.test(type)) return undefined;
  const json = JSON.stringify(body, refuseRounded);
  // Parsers leave `{}` where they have read nothing.
  return json === '{}' && headers['content-length'] !== '2' ? undefined : Buffer.from(json);
}

function refuseRounded(_name: string, value: unknown): unknown {
  if (typeof value === 'bigint' || (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER))
    throw new BodyUnseen();
  return value;
}

/** What a library keeps under a symbol that it does not export. Undefined if this release has no such member. */
export function hiddenMember(object: object, description: string): unknown {
  const symbol = Object.getOwnPropertySymbols(object).find((each) => each.description === description);
  return symbol && Reflect.get(object, symbol);
}
