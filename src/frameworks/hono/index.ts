import type { Context, Env, HonoRequest, MiddlewareHandler } from 'hono';
import { type HeaderList, type RequestHead } from '../../http/messages.js';
import { BodyUnseen, Guard } from '../core/guard.js';
import type { IdempotencyOptions } from '../core/options.js';
import { bodyOf } from '../web/bodies.js';
import { conclude, headOf, responseOf } from '../web/serve.js';

export * from '../core/index.js';

/** Middleware for Hono, for an app or one route. It goes after authentication. */
export function idempotency<E extends Env = Env>(
  options: IdempotencyOptions<Context<E>>,
): MiddlewareHandler<E> {
  const guard = new Guard(options);
  return async (context, next) => {
    const { req: request } = context;
    const head = headOf(request.raw, request.param());
    const decision = await guard.decide({
      subject: context,
      head,
      readBody: (maxBytes) =>
        request.raw.bodyUsed ? cachedBody(request, head, maxBytes) : bodyOf(request.raw, maxBytes),
      isClientGone: () => request.raw.signal.aborted,
    });
    if (decision.type === 'pass') return next();
    const outer: HeaderList = [...context.newResponse(null).headers];
    if (decision.type === 'answer') return replace(context, responseOf(decision.response, outer));

    const { handling } = decision;
    try {
      await next();
      if (!context.finalized) throw new TypeError('The handler must return a Response.');
    } catch (error) {
      handling.threw(error);
      return replace(context, responseOf(await handling.failed('The handler failed.', error), outer));
    }
    // Hono has caught the error, and its error handler has answered.
    if (context.error) handling.threw(context.error);
    replace(context, await conclude(handling, context.res, outer));
  };
}

/** Without the first line, Hono would copy the headers of the old response over the new one's. */
function replace(context: Context, response: Response): void {
  context.res = undefined;
  context.res = response;
}

/** What a validator has read, from Hono's cache. */
async function cachedBody(
  request: HonoRequest,
  head: RequestHead,
  maxBytes: number,
): Promise<Buffer | undefined> {
  const { arrayBuffer, blob, text, formData } = request.bodyCache;
  // The cache holds promises, whatever its type says.
  const cached = await Promise.resolve(arrayBuffer ?? blob ?? text ?? formData);
  if (cached === undefined) throw new BodyUnseen();
  const written = new Response(cached);
  // A form that is written out again has a new boundary.
  if (cached instanceof FormData)
    head.headers['content-type'] = written.headers.get('content-type') ?? undefined;
  const bytes = Buffer.from(await written.arrayBuffer());
  return bytes.length > maxBytes ? undefined : bytes;
}
