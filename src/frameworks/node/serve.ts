/** The protocol on `node:http` requests and responses, which is what all but the Fetch-style frameworks have beneath. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { TLSSocket } from 'node:tls';
import { decodableOnly } from '../../http/content-coding.js';
import type { HeaderList, HttpResponse, RequestHead } from '../../http/messages.js';
import { dropRestOfUpload } from '../../http/node-io.js';
import type { Guard, GuardedCall } from '../core/guard.js';
import type { Handling } from '../core/handling.js';
import { concludeWithin, withOuterHeaders } from '../core/outer-headers.js';
import { concealHangUp } from './hang-up.js';
import { headersOn, setHead } from './headers.js';
import { HeldResponse } from './held-response.js';
import { prepareForNewProperties } from './property-tables.js';

export interface NodeCall<Subject> extends Omit<GuardedCall<Subject>, 'isClientGone'> {
  request: IncomingMessage;
  response: ServerResponse;
  /** The headers set so far, if the framework keeps them elsewhere than on the response. */
  outerHeaders?: (() => HeaderList) | undefined;
}

export type NodeDecision =
  | { type: 'pass' }
  | { type: 'answer'; response: HttpResponse }
  /** The handler may run. Its answer will be seen to, however it is given. */
  | { type: 'run'; handling: Handling; held: HeldResponse };

export function headOf(request: IncomingMessage, url = request.url, params?: unknown): RequestHead {
  const { method = 'GET', headers } = request;
  const authority = headers[':authority'];
  return {
    method,
    url: url ?? '/',
    headers: authority === undefined ? headers : { host: authority as string, ...headers },
    secure: (request.socket as TLSSocket | undefined)?.encrypted,
    params: params as RequestHead['params'],
  };
}

export async function open<Subject extends object>(
  guard: Guard<Subject>,
  call: NodeCall<Subject>,
): Promise<NodeDecision> {
  const { subject, head, route, readBody, request, response } = call;
  const { socket } = request;
  const isClientGone = (): boolean => socket?.destroyed || socket?.readableEnded;
  const decision = await guard.decide({ subject, head, route, readBody, isClientGone });
  if (decision.type !== 'run') return decision;

  const { handling } = decision;
  if (isClientGone()) {
    // A body parser would now find nothing, and the handler's complaint about that would be recorded.
    handling.conduct.notApplied = true;
    return {
      type: 'answer',
      response: await handling.failed('The client hung up before the handler began.'),
    };
  }
  const accepted = request.headers['accept-encoding'];
  if (accepted) request.headers['accept-encoding'] = decodableOnly(accepted);

  prepareForNewProperties(request, response);
  const before = call.outerHeaders?.() ?? headersOn(response);
  const held = new HeldResponse(response, {
    answered: (answer, whole) => concludeWithin(before, answer, (own) => handling.answered(own, whole)),
    failed: async (reason, cause) => withOuterHeaders(before, await handling.failed(reason, cause)),
    released: concealHangUp(request, response),
  });
  handling.cutShort = () => held.begun && held.fail('The handler did not finish its answer.');
  return { type: 'run', handling, held };
}

/** Sends a replay or a refusal now. */
export function answer(response: ServerResponse, reply: HttpResponse): void {
  setHead(response, withOuterHeaders(headersOn(response), reply), true);
  response.end(reply.body);
  dropRestOfUpload(response.req);
}

/**
 * Sends a replay or a refusal in place of whatever the framework answers next. Outer layers thus get to add their
 * headers on the way out, and cannot wrap or compress a second time what they have had once.
 */
export function answerInstead(response: ServerResponse, reply: HttpResponse): HeldResponse {
  return new HeldResponse(response, {
    answered: async ({ headers }) => withOuterHeaders(headers, reply),
    failed: async () => reply,
  });
}
