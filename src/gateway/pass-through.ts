import { type Duplex, pipeline } from 'node:stream';
import type { Dispatcher } from 'undici';
import { type HttpResponse, hasBody, headerValue } from '../http/messages.js';
import { headerListOf, takeArrivedBody } from '../http/node-io.js';
import { problem } from '../http/problems.js';
import { abortOnHangUp, ResponseRelay } from './relay.js';
import type { ClientCall } from './server.js';
import { responseHeaders, type Upstream } from './upstream.js';

/** Streams a request that is not protected, in both directions. `body` is given if it has been read already. */
export function passThrough(upstream: Upstream, call: ClientCall, body?: Buffer): Promise<void> {
  const { request, response, head } = call;
  let started = false;
  let relay: ResponseRelay | undefined;

  return new Promise((done) => {
    upstream.dispatch(
      {
        method: head.method,
        url: head.url,
        headers: upstream.headersFor(request),
        body: body ?? (hasBody(head) ? (takeArrivedBody(request) ?? request) : null),
        upgrade: call.upgrade,
        headersTimeout: upstream.timeoutMs,
      },
      {
        onRequestStart(controller) {
          started = true;
          abortOnHangUp(controller, response);
        },
        onRequestUpgrade(controller, _status, _headers, socket) {
          call.markEndless();
          tunnel(controller, request.socket, socket);
          done();
        },
        onResponseStart(controller, status) {
          if (status < 200) return;
          const headers = responseHeaders(controller);
          if (headerValue(headers, 'content-type')?.startsWith('text/event-stream')) call.markEndless();
          relay = new ResponseRelay(controller, response, status, headers);
          // undici takes the length that a 304 may state (RFC 9110, section 8.6) for a body that is missing.
          if (status === 304) relay.end();
        },
        onResponseData: (_controller, chunk) => relay?.write(chunk),
        onResponseEnd() {
          relay?.end();
          done();
        },
        onResponseError(_controller, error) {
          if (relay) relay.fail();
          else if (!response.destroyed) call.reply(failure(started, error));
          done();
        },
      },
    );
  });
}

function failure(started: boolean, cause: Error): HttpResponse {
  if (!started) {
    const reason = 'The upstream could not be reached.';
    return problem('unavailable', { status: 502, outcome: 'not-applied', reason, next: 'Retry.', cause });
  }
  return problem('outcome-unknown', {
    status: cause.name === 'HeadersTimeoutError' ? 504 : 502,
    reason: 'The upstream did not answer.',
    next: 'This request had no idempotency key: if it is a write, find out what happened before you repeat it.',
    cause,
  });
}

function tunnel(controller: Dispatcher.DispatchController, client: Duplex, upstream: Duplex): void {
  const lines = headerListOf(controller.rawHeaders as Buffer[]).map(
    ([name, value]) => `${name}: ${value}\r\n`,
  );
  client.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join('')}\r\n`, 'latin1');
  // Each pipeline destroys both sockets when either fails, and there is nobody else to tell.
  pipeline(client, upstream, () => {});
  pipeline(upstream, client, () => {});
}
