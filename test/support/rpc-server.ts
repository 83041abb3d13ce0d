import { text } from 'node:stream/consumers';
import { parseJson, stringifyJson } from '../../src/rpc/json.js';
import { serve } from './api.js';

/** Thrown by a handler to answer with a JSON-RPC error. */
export function rpcError(code: number, message: string, data?: unknown) {
  return Object.assign(new Error(message), { rpc: { code, message, data } });
}

/** Thrown by a handler to close the connection with no answer. */
export const HANG_UP = new Error('hang up');

/** A JSON-RPC server. Tests swap `handle` as they go, and read what arrived from `calls` and `posts`. */
export async function startRpcServer(handle: (method: string, params) => unknown, listen = serve) {
  const answer = async ({ id, method, params }) => {
    server.calls.push({ id, method, params });
    try {
      return { jsonrpc: '2.0', id, result: (await server.handle(method, params)) ?? null };
    } catch (error) {
      if (!error.rpc) throw error;
      return { jsonrpc: '2.0', id, error: error.rpc };
    }
  };
  const respond = async (request, response) => {
    const body = parseJson(await text(request));
    server.posts.push({ body, headers: request.headers, url: request.url });
    const answers = Array.isArray(body) ? await Promise.all(body.map(answer)) : await answer(body);
    response.end(stringifyJson(server.reshape(answers)));
  };
  const server = {
    url: await listen((request, response) => void respond(request, response).catch(() => response.destroy())),
    handle,
    /** Changes the whole reply before it goes. */
    reshape: (answers) => answers,
    calls: [],
    posts: [],
    count: (method: string) => server.calls.filter((call) => call.method === method).length,
  };
  return server;
}

/** A server in front of `node`. Its `rules` stand in for single methods, and get `real` to ask the node. */
export async function startFront(
  node: (method: string, params) => Promise<unknown>,
  rules = {},
  listen = serve,
) {
  const server = await startRpcServer((method, params) => {
    const real = (changed = params) => node(method, changed);
    return front.rules[method] ? front.rules[method](params, real) : real();
  }, listen);
  const front = Object.assign(server, { rules });
  return front;
}

/** A rule under which the node gets the call and the caller gets nothing. */
export async function loseAnswer(_params, real) {
  await real().catch(() => {});
  throw HANG_UP;
}

export function loseRequest(): never {
  throw HANG_UP;
}
