import type { IncomingMessage, ServerResponse } from 'node:http';
import { problem } from '../../http/problems.js';
import { Guard } from '../core/guard.js';
import type { IdempotencyOptions } from '../core/options.js';
import { tapBodiesFor } from './body-tap.js';
import { bodyOf, type Parsed } from './request-body.js';
import { answer, headOf, type NodeDecision, open } from './serve.js';

export * from '../core/index.js';

/** Wraps a handler of `node:http`, or one that looks like it, such as an API route of Next.js. */
export function idempotency<
  Request extends IncomingMessage = IncomingMessage,
  Response extends ServerResponse = ServerResponse,
>(
  options: IdempotencyOptions<Request>,
  handler: (request: Request, response: Response) => unknown,
): (request: Request, response: Response) => Promise<void> {
  const guard = new Guard(options, handler);
  tapBodiesFor(guard.ledger, guard.routes);
  return async (request, response) => {
    const readBody = (maxBytes: number): Promise<Buffer | undefined> =>
      bodyOf(request, request as Parsed, maxBytes);
    let opening: NodeDecision;
    try {
      opening = await open(guard, { subject: request, head: headOf(request), readBody, request, response });
    } catch (cause) {
      // `node:http` has no error handler, and a rejection would end the process.
      if (!response.destroyed) guard.report(cause);
      return answer(
        response,
        problem('unavailable', { reason: 'The request could not be read or identified.' }),
      );
    }
    if (opening.type === 'answer') return answer(response, opening.response);
    try {
      await handler(request, response);
    } catch (error) {
      if (opening.type === 'pass') throw error;
      opening.handling.threw(error);
      opening.held.fail('The handler failed.');
      guard.report(error);
    }
  };
}
