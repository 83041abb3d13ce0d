import type { Context, Middleware } from 'koa';
import { Guard } from '../core/guard.js';
import type { IdempotencyOptions } from '../core/options.js';
import { tapBodiesFor } from '../node/body-tap.js';
import { bodyOf, type Parsed } from '../node/request-body.js';
import { answerInstead, headOf, open } from '../node/serve.js';

export * from '../core/index.js';

/** Middleware for Koa, for an app or one route. It goes after authentication. */
export function idempotency(options: IdempotencyOptions<Context>): Middleware {
  const guard = new Guard(options);
  tapBodiesFor(guard.ledger, guard.routes);
  return async (context, next) => {
    const { req: request, res: response } = context;
    const opening = await open(guard, {
      subject: context,
      head: headOf(request, context.originalUrl, context.params),
      readBody: (maxBytes) => bodyOf(request, context.request as Parsed, maxBytes),
      request,
      response,
    });
    if (opening.type === 'pass') return next();
    if (opening.type === 'answer') {
      context.status = opening.response.status;
      context.body = '';
      return void answerInstead(response, opening.response);
    }
    try {
      await next();
    } catch (error) {
      opening.handling.threw(error);
      throw error;
    }
  };
}
