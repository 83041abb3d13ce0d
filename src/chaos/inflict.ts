import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { finished, pipeline } from 'node:stream/promises';
import { type OpenRequest, openRequest } from '../base/open-request.js';
import type { Fault, ProxiedRequest } from './faults.js';

/** One request and what became of it. It is filled in as things happen. Times are `performance.now()`. */
export interface ProxiedExchange {
  request: ProxiedRequest;
  fault: Fault | undefined;
  arrivedAt: number;
  /** The status of each answer from the upstream, whether or not the client got it. */
  upstreamStatuses: number[];
  /** The head that was sent to the client. */
  answer?: { status: number; headers: IncomingHttpHeaders; at: number };
  /** Whether the whole answer was sent. */
  answered?: boolean;
  /** When the client's side ended, with an answer or without. */
  endedAt?: number;
  /** Why the exchange broke, if not by the fault: the upstream is down, say, or the client left. */
  error?: unknown;
}

export interface ProxyContext {
  upstream: URL;
  /** Aborts when the proxy closes. */
  signal: AbortSignal;
  /** Resolves when a delay is over. */
  pause: (fault: Fault) => Promise<unknown>;
}

/** Proxies one exchange, with its fault. The request is still delivered if its client has left. */
export async function inflict(
  exchange: ProxiedExchange,
  response: ServerResponse,
  { upstream, signal, pause }: ProxyContext,
): Promise<void> {
  const { request, fault } = exchange;
  const open = (): OpenRequest => {
    // The proxy simulates the network, so it changes no header but `Host`.
    const headers = response.req.rawHeaders.map((field, at, all) =>
      at % 2 === 1 && all[at - 1]?.toLowerCase() === 'host' ? upstream.host : field,
    );
    const path = upstream.pathname.replace(/\/+$/, '') + request.url;
    return openRequest(upstream, { method: request.method, path, headers, signal });
  };
  const deliver = async (): Promise<IncomingMessage> => {
    const { outgoing, response: head } = open();
    outgoing.end(request.body);
    const answer = await head;
    exchange.upstreamStatuses.push(answer.statusCode as number);
    // If the connection breaks during a delay, the next read of the body reports it.
    return answer.on('error', () => {});
  };
  const begin = (answer: IncomingMessage): ServerResponse => {
    const status = answer.statusCode as number;
    exchange.answer = { status, headers: answer.headers, at: performance.now() };
    return response.writeHead(status, answer.statusMessage, answer.rawHeaders);
  };
  const relay = (answer: IncomingMessage): Promise<void> => pipeline(answer, begin(answer));
  const abandon = (): void => {
    if (!fault?.hang) response.destroy();
  };

  switch (fault?.type) {
    case undefined:
      return relay(await deliver());
    case 'drop-request':
      return abandon();
    case 'drop-response':
      await finished((await deliver()).resume());
      return abandon();
    case 'cut-request':
      // With no body, the head alone would be the whole request.
      if (request.body.length > 0) await sendHalf(open(), request.body);
      return abandon();
    case 'cut-response': {
      const answer = await deliver();
      const body = await buffer(answer);
      // With no body, the head alone would be the whole response.
      if (body.length > 0) await new Promise((sent) => begin(answer).write(firstHalf(body), sent));
      return abandon();
    }
    case 'delay-request':
      await pause(fault);
      return relay(await deliver());
    case 'delay-response': {
      const answer = await deliver();
      await pause(fault);
      return relay(answer);
    }
    case 'duplicate':
      // The client gets the second answer, as when a load balancer loses the first and retries.
      await finished((await deliver()).resume());
      return relay(await deliver());
    case 'refuse': {
      const { status = 429, retryAfter = 1 } = fault;
      const headers = { 'retry-after': String(retryAfter), 'content-type': 'text/plain' };
      exchange.answer = { status, headers, at: performance.now() };
      response.writeHead(status, headers).end('Refused by the fault proxy.\n');
    }
  }
}

/** Sends the head and half of the body, then hangs up. */
function sendHalf({ outgoing }: OpenRequest, body: Buffer): Promise<void> {
  return new Promise((closed) =>
    outgoing.on('close', closed).write(firstHalf(body), () => outgoing.destroy()),
  );
}

function firstHalf(body: Buffer): Buffer {
  return body.subarray(0, body.length >> 1);
}
