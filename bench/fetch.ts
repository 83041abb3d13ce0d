import { createFetch, type FetchOptions } from '../dist/fetch/index.js';
import type { Comparison, Side } from './harness.js';
import { startServer } from './http-load.js';
import { orderOf } from './payloads.js';

type Send = (fetch: typeof globalThis.fetch, url: string, init: RequestInit) => Promise<Response>;

const post: Send = (fetch, url, init) => fetch(url, init);
const get: Send = (fetch, url) => fetch(url);
const postRequest: Send = (fetch, url, init) => fetch(new Request(url, init));

function side(client: () => typeof fetch, send: Send, body: string | Uint8Array): Side {
  return async (defer) => {
    const url = `${await startServer(defer, 'servers/echo-api.ts')}/orders`;
    const headers = { 'Content-Type': 'application/json', Authorization: 'Bearer 4f9d2c7e1b8a' };
    const fetch = client();
    return async () => {
      const response = await send(fetch, url, { method: 'POST', headers, body });
      await response.text();
      if (response.status !== 201) throw new Error(`${url} said ${response.status}.`);
    };
  };
}

function row(
  name: string,
  send: Send,
  body: string | Uint8Array,
  rest: Partial<Comparison> = {},
): Comparison {
  const options: FetchOptions = { idempotencyKeys: true };
  return {
    name: `Client: ${name}`,
    peerName: 'bare fetch',
    ours: side(() => createFetch(options), send, body),
    peer: side(() => fetch, send, body),
    ...rest,
  };
}

const small = JSON.stringify(orderOf(200));
const large = JSON.stringify(orderOf(100_000));

export const fetchComparisons = [
  row('POST with a key', post, small, {}),
  row('POST with a key, one caller', post, small, { callers: 1 }),
  row('GET', get, small, {}),
  row('100 kB each way', post, large),
  row('a body of bytes', post, Buffer.from(small)),
  row('a Request, as from ky or axios', postRequest, small, {}),
];
