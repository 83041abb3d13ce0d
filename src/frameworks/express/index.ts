import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Request } from 'express';
import { Guard } from '../core/guard.js';
import type { IdempotencyOptions } from '../core/options.js';
import { tapBodiesFor } from '../node/body-tap.js';
import { bodyOf } from '../node/request-body.js';
import { answer, headOf, open } from '../node/serve.js';
import { watchForThrows } from './throws.js';

export * from '../core/index.js';

/** In Node's types, as Express's own parsers are, so that the handlers after it keep the types of their route. */
export type Middleware = (
  request: IncomingMessage,
  response: ServerResponse,
  next: (error?: unknown) => void,
) => void;

/** Middleware for Express 4 and 5, for an app, a router or one route. It goes after authentication. */
export function idempotency(options: IdempotencyOptions<Request>): Middleware {
  const guard = new Guard(options);
  tapBodiesFor(guard.ledger, guard.routes);
  return (incoming, response, next) => {
    const request = incoming as Request;
    const head = headOf(request, request.originalUrl, request.params);
    const readBody = (maxBytes: number): Promise<Buffer | undefined> => bodyOf(request, request, maxBytes);
    open(guard, { subject: request, head, readBody, request, response })
      .then((opening) => {
        if (opening.type === 'answer') return answer(response, opening.response);
        if (opening.type === 'run') watchForThrows(incoming);
        next();
      })
      .catch(next);
  };
}
