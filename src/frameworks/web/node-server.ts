/**
 * `@hono/node-server` puts off building a real `Request` or `Response` until something asks for its stream, which
 * costs more than all the rest of a request. These get at the bytes without asking, and give nothing on other servers.
 */
import type { IncomingMessage } from 'node:http';
import { hiddenMember, isUnread, peek } from '../node/request-body.js';

/** For a request that is still as the server made it. Resolves to its body, or to undefined if that is over the limit. */
export function untouchedBody(request: Request, maxBytes: number): Promise<Buffer | undefined> | undefined {
  const incoming = hiddenMember(request, 'incomingKey') as IncomingMessage | undefined;
  if (!incoming || hiddenMember(request, 'requestCache') || 'rawBody' in incoming) return undefined;
  if (incoming.httpVersionMajor !== 1 || incoming.destroyed || !isUnread(incoming)) return undefined;
  // The server reads `rawBody` in place of the stream, and so the handler has it even after a hang-up.
  return peek(incoming, maxBytes).then((rawBody) => Object.assign(incoming, { rawBody }).rawBody);
}

/** The body of a response that was made from a string, as by `c.json()`. */
export function unstreamedBody(response: Response): Buffer | undefined {
  const [, body] = (hiddenMember(response, 'cache') ?? []) as unknown[];
  // With no type of its own, it would get one from being streamed.
  return typeof body === 'string' && response.headers.has('content-type') ? Buffer.from(body) : undefined;
}
