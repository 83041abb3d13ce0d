/** Between the protocol's plain messages and `node:http`. */

import type { IncomingMessage, ServerResponse } from 'node:http';
import { clearTimeout, setTimeout } from 'node:timers';
import { type HeaderList, type HttpResponse, hasName } from './messages.js';

/** A keyed body is held in memory, so a client may not take for ever to send it, or to take its answer. */
export const BODY_TIMEOUT_MS = 120_000;
/** How long the rest of a refused upload is read and dropped, so that its sender gets to see the refusal. */
const LINGER_MS = 10_000;

/**
 * The whole body, or undefined as soon as it is known to be over the limit. Rejects if the client goes away, or if
 * `hold`, which hears the size of each piece, throws.
 */
export async function readBody(
  request: IncomingMessage,
  maxBytes: number,
  hold?: (bytes: number) => void,
): Promise<Buffer | undefined> {
  if (Number(request.headers['content-length']) > maxBytes) return undefined;
  // Node announces a request before it has parsed the bytes that came with the head.
  await Promise.resolve();
  const body = takeArrivedBody(request);
  if (!body) return collectBody(request, maxBytes, hold);
  hold?.(body.length);
  return body;
}

/** The whole body, if it is waiting in the stream already. Most are, and streaming one takes several times as long. */
export function takeArrivedBody(request: IncomingMessage): Buffer | undefined {
  const length = Number(request.headers['content-length']);
  if (length === 0 || request.readableLength !== length || request.destroyed) return undefined;
  const body = request.read(length) as Buffer;
  request.resume();
  return body;
}

function collectBody(
  request: IncomingMessage,
  maxBytes: number,
  hold?: (bytes: number) => void,
): Promise<Buffer | undefined> {
  return new Promise((resolve, reject) => {
    const gone = (): void => reject(new Error('The client hung up before its request was complete.'));
    if (request.destroyed) return gone();
    const chunks: Buffer[] = [];
    let bytes = 0;
    const timer = setTimeout(() => request.destroy(), BODY_TIMEOUT_MS);
    const onData = (chunk: Buffer): void => {
      bytes += chunk.length;
      try {
        hold?.(chunk.length);
        if (bytes <= maxBytes) return void chunks.push(chunk);
        resolve(undefined);
      } catch (error) {
        reject(error);
      }
      chunks.length = 0;
      request.off('data', onData);
    };
    request.on('data', onData);
    request.on('end', () => resolve(joined(chunks)));
    request.on('close', () => {
      clearTimeout(timer);
      if (!request.readableEnded) gone();
    });
  });
}

export function send(response: ServerResponse, { status, headers, body }: HttpResponse): void {
  const hasBody = status !== 204 && status !== 304;
  writeHead(response, status, headers, hasBody ? String(body.length) : undefined);
  response.end(hasBody ? body : undefined);
  dropRestOfUpload(response.req);
}

/** For a request that has been answered, perhaps before all of it came. */
export function dropRestOfUpload(request: IncomingMessage): void {
  if (request.complete) return;
  const linger = setTimeout(() => request.complete || request.destroy(), LINGER_MS).unref();
  request.once('close', () => clearTimeout(linger)).resume();
}

/** The length goes last: after it, Node mangles a `Content-Disposition` that is not ASCII. */
export function writeHead(
  response: ServerResponse,
  status: number,
  headers: HeaderList,
  length?: string,
): void {
  const fields = flatten(headers.filter((header) => !hasName(header, 'content-length')));
  if (length !== undefined) fields.push('Content-Length', length);
  response.writeHead(status, fields);
}

/** From the flat list in which Node and undici give raw headers. */
export function headerListOf(raw: readonly (string | Buffer)[]): HeaderList {
  const headers: HeaderList = [];
  for (let at = 0; at < raw.length; at += 2) {
    headers.push([(raw[at] as Buffer).toString('latin1'), (raw[at + 1] as Buffer).toString('latin1')]);
  }
  return headers;
}

export function joined(chunks: Buffer[]): Buffer {
  return chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
}

/** `Array#flat` is many times slower, and this runs twice for each request. */
export function flatten(headers: HeaderList): string[] {
  const flat: string[] = [];
  for (const header of headers) flat.push(header[0], header[1]);
  return flat;
}
