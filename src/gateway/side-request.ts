import { Agent, request } from 'undici';
import { endToEnd, type HeaderList, type HttpResponse, MAX_RESPONSE_BYTES } from '../http/messages.js';
import { flatten, headerListOf } from '../http/node-io.js';

const dispatcher = new Agent({ maxResponseSize: MAX_RESPONSE_BYTES, keepAliveTimeout: 1000 });

export interface SideRequest {
  method: 'GET' | 'POST';
  headers: HeaderList;
  body?: string;
  signal: AbortSignal;
}

/** A question of the gateway's own, to the auth or check endpoint. Redirects are not followed. */
export async function ask(url: URL, question: SideRequest): Promise<HttpResponse> {
  const answer = await request(url, {
    ...question,
    headers: flatten(question.headers),
    dispatcher,
    responseHeaders: 'raw',
  });
  const headers = endToEnd(headerListOf(answer.headers as unknown as string[]));
  return { status: answer.statusCode, headers, body: await answer.body.bytes() };
}
