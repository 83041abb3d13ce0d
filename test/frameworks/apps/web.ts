import { createAdaptorServer } from '@hono/node-server';
import { idempotency } from '../../../src/frameworks/web/index.js';
import { requestId, toResponse } from './shared.js';

export function start(options, handle) {
  const handler = idempotency(options, async (request) => {
    const [headers, body] = [Object.fromEntries(request.headers), Buffer.from(await request.arrayBuffer())];
    return toResponse(await handle({ subject: request, method: request.method, headers, body }));
  });
  // The server's own stand-in for a Request takes a shortcut, which the Hono app covers.
  const fetch = async ({ url, method, headers, body, signal }) => {
    const response = await handler(new Request(url, { method, headers, body, signal, duplex: 'half' }));
    response.headers.set(...requestId());
    return response;
  };
  return createAdaptorServer({ fetch, overrideGlobalObjects: false });
}
