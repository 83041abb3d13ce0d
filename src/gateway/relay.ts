import type { ServerResponse } from 'node:http';
import type { Dispatcher } from 'undici';
import { type HeaderList, headerValue } from '../http/messages.js';
import { writeHead } from '../http/node-io.js';

/** Streams a response from the upstream to the client, at the client's pace, until either goes away. */
export class ResponseRelay {
  readonly #from: Dispatcher.DispatchController;
  readonly #to: ServerResponse;

  constructor(from: Dispatcher.DispatchController, to: ServerResponse, status: number, headers: HeaderList) {
    this.#from = from;
    this.#to = to;
    const length = headerValue(headers, 'content-length');
    writeHead(to, status, headers, length);
    // A stream of events may be silent for a long time, and its client waits for the head.
    if (length === undefined) to.flushHeaders();
    to.on('drain', () => from.resume());
    abortOnHangUp(from, to);
  }

  write(chunk: Uint8Array): void {
    if (!this.#to.write(chunk)) this.#from.pause();
  }

  end(): void {
    this.#to.end();
  }

  /** Cuts the connection, so that the client does not take a part for the whole. */
  fail(): void {
    if (!this.#to.writableEnded) this.#to.destroy();
  }
}

export function abortOnHangUp(controller: Dispatcher.DispatchController, response: ServerResponse): void {
  const abort = (): void => {
    if (!response.writableEnded) controller.abort(new Error('The client hung up.'));
  };
  if (response.destroyed) abort();
  else response.once('close', abort);
}
