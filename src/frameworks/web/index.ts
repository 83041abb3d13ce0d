import type { RequestHead } from '../../http/messages.js';
import { Guard } from '../core/guard.js';
import type { IdempotencyOptions } from '../core/options.js';
import { bodyOf } from './bodies.js';
import { conclude, headOf, responseOf } from './serve.js';
import { answerIn, isResponse } from './thrown-answers.js';

export * from '../core/index.js';

/** Wraps a `(Request) => Response` handler, such as a route handler of Next.js. Further arguments pass through. */
export function idempotency<Subject extends Request = Request, Rest extends unknown[] = []>(
  options: IdempotencyOptions<Subject>,
  handler: (request: Subject, ...rest: Rest) => Response | Promise<Response>,
): (request: Subject, ...rest: Rest) => Promise<Response> {
  const guard = new Guard(options, handler);
  return async (request, ...rest) => {
    const { params } = (rest[0] ?? {}) as { params?: Promise<RequestHead['params']> };
    const decision = await guard.decide({
      subject: request,
      head: headOf(request, params && (await params)),
      readBody: (maxBytes) => bodyOf(request, maxBytes),
      isClientGone: () => request.signal.aborted,
    });
    if (decision.type === 'pass') return handler(request, ...rest);
    if (decision.type === 'answer') return responseOf(decision.response);

    const { handling } = decision;
    try {
      const answer = await handler(request, ...rest);
      if (!isResponse(answer)) throw new TypeError('The handler must return a Response.');
      return await conclude(handling, answer);
    } catch (thrown) {
      const answer = answerIn(thrown);
      if (answer) return conclude(handling, answer);
      handling.threw(thrown);
      return responseOf(await handling.failed('The handler failed.', thrown));
    }
  };
}
