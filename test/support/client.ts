import { once } from 'node:events';
import { request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { expect } from 'vitest';

/**
 * For a timeout or a lease that a test has to wait out, and within which other work must finish. It is longer than a
 * loaded machine stalls.
 */
export const BRIEF_MS = 3000;
export const BRIEF = `${BRIEF_MS}ms`;

/** One request on a connection of its own, with nothing added or decoded. By default an order, as JSON. */
export async function send(origin: string, options: Record<string, unknown> = {}) {
  const { key, path = '/orders', method = 'POST', headers = {}, signal, chunked, agent = false } = options;
  const body = 'body' in options || method === 'GET' ? options.body : '{"amount":100}';
  const framing = chunked
    ? { 'transfer-encoding': 'chunked' }
    : { 'content-length': Buffer.byteLength(body ?? '') };
  const all = {
    ...(body !== undefined && { 'content-type': 'application/json', ...framing }),
    ...(key !== undefined && { 'idempotency-key': key }),
    ...(headers as object),
  };
  const outgoing = request(origin, {
    method,
    path,
    headers: all,
    signal,
    agent,
    localAddress: options.localAddress,
  });
  // Once the answer has come, a failure to finish sending is of no interest.
  if (!agent) outgoing.on('socket', (socket) => socket.on('error', () => {}));
  const [response] = await once(outgoing.on('error', () => {}).end(body), 'response');
  const bytes = await buffer(response);
  return {
    status: response.statusCode,
    headers: response.headers,
    rawHeaders: response.rawHeaders,
    bytes,
    get text() {
      return bytes.toString();
    },
    replayed: response.headers['idempotent-replayed'] === 'true',
    outcome: response.headers['idempotency-outcome'],
  };
}

export function expectProblem(response, status: number, type: string, outcome: string) {
  expect({
    status: response.status,
    body: JSON.parse(response.text),
    outcome: response.outcome,
  }).toMatchObject({
    status,
    body: {
      status,
      type: expect.stringMatching(`/${type}$`),
      title: expect.any(String),
      detail: expect.any(String),
    },
    outcome,
  });
  expect(response.headers['content-type']).toBe('application/problem+json');
}

/** An `Authorization` header with a JWT that expires in this many seconds. */
export function bearerToken(secondsLeft: number) {
  const parts = [
    { alg: 'HS256' },
    { sub: 'é?>', exp: Math.floor(Date.now() / 1000) + secondsLeft },
    'signed',
  ];
  return `Bearer ${parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.')}`;
}
