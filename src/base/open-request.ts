import { type ClientRequest, request as http, type IncomingMessage, type RequestOptions } from 'node:http';
import { request as https } from 'node:https';

export interface OpenRequest {
  /** The caller writes the body to this. */
  outgoing: ClientRequest;
  /** Resolves to the head of the response. It need not be awaited. */
  response: Promise<IncomingMessage>;
}

/**
 * Starts a request that is sent exactly as given, with no redirect or retry. It has a connection of its own, since a
 * server may close a reused one just as the request arrives.
 */
export function openRequest(url: URL, options: RequestOptions): OpenRequest {
  const outgoing = (url.protocol === 'https:' ? https : http)(url, { ...options, agent: false });
  const response = new Promise<IncomingMessage>((resolve, reject) => {
    outgoing.on('response', resolve).on('error', reject);
    outgoing.on('close', () => reject(new Error('the server closed the connection')));
  });
  response.catch(() => {});
  return { outgoing, response };
}
