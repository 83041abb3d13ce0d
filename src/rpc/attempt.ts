/** One HTTP request, for one write, or for some reads. */
import { TIMED_OUT, within } from '../base/clock.js';
import { systemClock } from '../base/system-clock.js';
import type { HttpReply } from './endpoint.js';
import { decodeResponses, type RpcResponse } from './messages.js';
import type { RpcServer } from './options.js';

interface AttemptRequest {
  calls: { id: number | string; body: string }[];
  operationId?: string;
  timeoutMs: number;
  signal?: AbortSignal;
}

export interface AttemptReply {
  server: RpcServer;
  reply: HttpReply;
  responses: Map<unknown, RpcResponse>;
}

export async function attempt(server: RpcServer, request: AttemptRequest): Promise<AttemptReply> {
  const { calls, operationId, timeoutMs, signal } = request;
  const bodies = calls.map((call) => call.body).join(',');
  const body = calls.length > 1 ? `[${bodies}]` : bodies;
  let headers: Record<string, string> | undefined;
  if (operationId) {
    headers = { 'retrysafe-operation-id': operationId };
    if (server.honoursKeys) headers['idempotency-key'] = operationId;
  }
  const reply = await server.endpoint.request({ body, headers, timeoutMs, signal });
  return { server, reply, responses: decodeResponses(reply, server.endpoint) };
}

/** If `first` is slow, asks `second` too. A node that lags is quick to answer null, so the second's null never wins. */
export async function hedged(
  first: RpcServer,
  second: RpcServer,
  afterMs: number,
  request: AttemptRequest,
): Promise<AttemptReply> {
  const results = ({ responses }: AttemptReply): unknown[] =>
    request.calls.map(({ id }) => (responses.get(id) as { result?: unknown } | undefined)?.result);
  const main = attempt(first, request);
  const early = await within(systemClock, afterMs, main);
  if (early !== TIMED_OUT) return early;

  const spare = attempt(second, request);
  return Promise.race([
    main.then((received) => (received.responses.size > 0 ? received : spare)),
    spare.then((received) => (results(received).every((result) => result != null) ? received : main)),
  ]);
}
