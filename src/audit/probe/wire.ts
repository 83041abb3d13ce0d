/** A probe's request and its answer, as they cross the network. */
import type { ClientRequest, IncomingMessage } from 'node:http';
import { messageOf } from '../../base/errors.js';
import { openRequest } from '../../base/open-request.js';
import { MAX_RESPONSE_BYTES } from '../../http/messages.js';

export interface WireRequest {
  /** Decides the host, whatever `url` holds. */
  origin: string;
  method: string;
  /** Path and query. */
  url: string;
  /** By lower-case name. */
  headers: Record<string, string>;
  body: Buffer;
}

export interface ProbeAnswer {
  status: number;
  headers: Record<string, string>;
  body: string;
  ms: number;
}

export type SendResult = ProbeAnswer | { error: string };

/** A form's success is often a redirect. */
export function succeeded({ status }: ProbeAnswer): boolean {
  return (status >= 200 && status < 300) || status === 302 || status === 303;
}

/** The caller writes the body to `outgoing`. `reply` never rejects. */
export function open(
  request: WireRequest,
  timeoutMs: number,
): { outgoing: ClientRequest; reply: Promise<SendResult> } {
  const { origin, method, url: path, body } = request;
  const headers = method === 'GET' ? request.headers : { ...request.headers, 'content-length': body.length };
  const signal = AbortSignal.timeout(timeoutMs);
  const { outgoing, response } = openRequest(new URL(origin), { method, path, headers, signal });
  const reply = readAnswer(response).catch((error: unknown) => ({
    error: signal.aborted ? `no answer within ${timeoutMs} ms` : messageOf(error),
  }));
  return { outgoing, reply };
}

async function readAnswer(head: Promise<IncomingMessage>): Promise<ProbeAnswer> {
  const startedAt = performance.now();
  const response = await head;
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > MAX_RESPONSE_BYTES)
      throw new Error(`the response is over ${MAX_RESPONSE_BYTES / 2 ** 20} MiB`);
  }
  const headers = Object.entries(response.headers).map(([name, value]) => [name, String(value)]);
  return {
    status: response.statusCode as number,
    headers: Object.fromEntries(headers),
    body: new TextDecoder().decode(Buffer.concat(chunks)),
    ms: performance.now() - startedAt,
  };
}
