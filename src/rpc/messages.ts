/** JSON-RPC 2.0 requests and responses. */

import { inspect } from 'node:util';
import { MAX_JSON_DEPTH } from '../base/canonical-json.js';
import { explained, invalid, unlessThrown } from '../base/errors.js';
import type { HttpEndpoint, HttpReply } from './endpoint.js';
import type { RpcErrorObject } from './errors.js';
import { parseJson, stringifyJson } from './json.js';

export interface RpcRequest {
  method: string;
  params?: readonly unknown[] | object;
}

export type RpcResponse = { result: unknown; error?: undefined } | { error: RpcErrorObject };

/** Every request has an id. A notification gets no answer, so its outcome could never be known. */
export function encodeRequest(id: number | string, { method, params = [] }: RpcRequest): string {
  if (typeof method !== 'string' || method === '') throw invalid('method must be the name of a method.');
  if (typeof params !== 'object' || params === null) {
    throw invalid(`The params of ${method} must be an array or an object.`);
  }
  return explained(`The params of ${method} cannot be written as JSON`, () =>
    stringifyJson({ jsonrpc: '2.0', id, method, params }),
  );
}

/** The responses in a reply, by id. An error that answers the request as a whole has the id null. */
export function decodeResponses(reply: HttpReply, endpoint: HttpEndpoint): Map<unknown, RpcResponse> {
  const responses = new Map<unknown, RpcResponse>();
  for (const item of [parseReply(reply)].flat()) {
    if (typeof item !== 'object' || item === null) continue;
    const { id = null, result, error } = item as { id?: unknown; result?: unknown; error?: unknown };
    if (error) responses.set(id, { error: cleanError(error, endpoint) });
    else if (result !== undefined) responses.set(id, { result });
  }
  return responses;
}

/** Undefined unless a whole JSON body came. */
export function parseReply({ end, text }: HttpReply): unknown {
  return end.stage === 'answered' ? unlessThrown(() => parseJson(text)) : undefined;
}

function cleanError(error: unknown, endpoint: HttpEndpoint): RpcErrorObject {
  const { code, message = error, data } = error as Partial<Record<keyof RpcErrorObject, unknown>>;
  const clean = (value: unknown, depth: number): unknown => {
    if (typeof value === 'string') return endpoint.redact(value);
    if (typeof value !== 'object' || value === null) return value;
    if (depth >= MAX_JSON_DEPTH) return null;
    if (Array.isArray(value)) return value.map((item) => clean(item, depth + 1));
    return Object.fromEntries(
      Object.entries(value).map(([name, member]) => [name, clean(member, depth + 1)]),
    );
  };
  return {
    code: typeof code === 'number' ? code : 0,
    message: typeof message === 'string' ? endpoint.redact(message) : inspect(clean(message, 0)),
    ...(data !== undefined && { data: clean(data, 0) }),
  };
}
