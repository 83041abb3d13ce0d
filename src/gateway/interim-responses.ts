/**
 * Some servers send `100 Continue` unasked, which RFC 9110 (section 15.2) says that a client must accept. undici drops
 * the connection instead, so interim responses are taken out of the stream before it reads them.
 */
import { subscribe } from 'node:diagnostics_channel';
import type { Socket } from 'node:net';

/** A 101 is left in, since it ends the exchange. */
const INTERIM_START = /^HTTP\/1\.[01] 1(?!01)\d\d/;
const STATUS_LINE_START_BYTES = 'HTTP/1.1 100'.length;
/** undici refuses a longer head by itself. */
const MAX_HEAD_BYTES = 16 * 1024;

/** The sockets on which the next bytes will be the head of a response. */
const awaitingHead = new WeakSet<Socket>();
let isSubscribed = false;

export function dropInterimResponses(socket: Socket): void {
  if (!isSubscribed)
    subscribe('undici:client:sendHeaders', (message) =>
      awaitingHead.add((message as { socket: Socket }).socket),
    );
  isSubscribed = true;

  const read = socket.read.bind(socket) as (size?: number) => Buffer | null;
  let unfinished: Buffer | undefined;
  socket.read = (size) => {
    const chunk = read(size);
    if (!chunk || !awaitingHead.has(socket)) return chunk;
    const { rest, isFinal } = skipInterim(unfinished ? Buffer.concat([unfinished, chunk]) : chunk);
    unfinished = isFinal ? undefined : rest;
    // Reading until there is nothing is what makes the stream announce the next bytes.
    if (!isFinal) return socket.read(size);
    awaitingHead.delete(socket);
    return rest;
  };
}

/** What is left after the whole interim responses. Unless it `isFinal`, more bytes are needed to tell what it is. */
function skipInterim(bytes: Buffer): { rest: Buffer; isFinal: boolean } {
  let rest = bytes;
  while (rest.length >= STATUS_LINE_START_BYTES) {
    if (!INTERIM_START.test(rest.toString('latin1', 0, STATUS_LINE_START_BYTES)))
      return { rest, isFinal: true };
    const end = rest.indexOf('\r\n\r\n');
    if (end < 0) break;
    rest = rest.subarray(end + 4);
  }
  return { rest, isFinal: rest.length > MAX_HEAD_BYTES };
}
