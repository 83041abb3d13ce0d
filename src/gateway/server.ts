import { createServer, IncomingMessage, type Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { Activity } from '../base/activity.js';
import { within } from '../base/clock.js';
import { listenOn } from '../base/listen.js';
import { systemClock } from '../base/system-clock.js';
import type { HttpResponse, RequestHead } from '../http/messages.js';
import { send } from '../http/node-io.js';
import { problem } from '../http/problems.js';
import { type Log, logRefusal } from './log.js';

/** One request from a client. */
export interface ClientCall {
  request: IncomingMessage;
  response: ServerResponse;
  head: RequestHead;
  /** The protocol that the client asks to switch to. */
  upgrade?: string;
  /** Sends a whole response, and logs it if it is a refusal of ours. */
  reply(answer: HttpResponse): void;
  /** Says that the response has no end to wait for, so that a shutdown cuts it. */
  markEndless(): void;
}

/** Longer than load balancers keep theirs (60 s), so that none sends a write on a socket as we close it. */
const KEEP_ALIVE_MS = 75_000;

/**
 * Node hands every request with an `Upgrade` header to the `upgrade` listener, body and all. Java's client offers
 * `h2c` on ordinary POSTs, which must be protected like any other, so only a WebSocket handshake counts.
 */
class GatewayRequest extends IncomingMessage {
  declare offersUpgrade: boolean;

  get upgrade(): boolean {
    if (!this.offersUpgrade) return false;
    return (
      this.method === 'CONNECT' || (this.method === 'GET' && /^websocket$/i.test(this.headers.upgrade ?? ''))
    );
  }

  set upgrade(offered: boolean) {
    this.offersUpgrade = offered;
  }
}

/** The listening side of the gateway: it turns connections into calls, and drains them at the end. */
export class GatewayServer {
  readonly #server: Server;
  readonly #handle: (call: ClientCall) => Promise<void>;
  readonly #log: Log;
  readonly #activity = new Activity();
  readonly #endless = new Set<Socket>();
  #draining = false;

  constructor(handle: (call: ClientCall) => Promise<void>, log: Log) {
    this.#handle = handle;
    this.#log = log;
    // No limit on a whole request, since an upload that streams through may take hours.
    const limits = { requestTimeout: 0, headersTimeout: 60_000, keepAliveTimeout: KEEP_ALIVE_MS };
    this.#server = createServer({ ...limits, IncomingMessage: GatewayRequest }, (request, response) => {
      void this.#serve(request, response);
    });
    this.#server.on('upgrade', (request: IncomingMessage, socket: Socket, early: Buffer) => {
      socket.on('error', () => socket.destroy()).unshift(early);
      // For the upstream's answer, should it decline.
      const response = new ServerResponse(request);
      response.shouldKeepAlive = false;
      response.on('finish', () => socket.end()).assignSocket(socket);
      void this.#serve(request, response, request.headers.upgrade);
    });
  }

  /** Resolves to the URL that it listens on. */
  listen(host: string, port: number): Promise<string> {
    return listenOn(this.#server, host, port);
  }

  /** Stops listening, and waits up to `timeoutMs` for the calls under way. */
  async drain(timeoutMs: number): Promise<void> {
    this.#draining = true;
    this.#server.close();
    for (const socket of this.#endless) socket.destroy();
    await within(systemClock, timeoutMs, this.#activity.idle());
    this.#server.closeAllConnections();
  }

  async #serve(request: IncomingMessage, response: ServerResponse, upgrade?: string): Promise<void> {
    const head = headOf(request);
    const { socket } = request;
    const call: ClientCall = {
      request,
      response,
      head,
      upgrade,
      reply: (answer) => {
        logRefusal(this.#log, head, answer);
        if (this.#draining) response.shouldKeepAlive = false;
        send(response, answer);
      },
      markEndless: () => {
        if (this.#draining) return void socket.destroy();
        this.#endless.add(socket);
        response.once('close', () => this.#endless.delete(socket));
      },
    };
    if (this.#draining) response.shouldKeepAlive = false;
    this.#activity.start();
    try {
      await this.#handle(call);
    } catch (cause) {
      if (response.headersSent || socket.destroyed) response.destroy();
      else call.reply(problem('outcome-unknown', { reason: 'The gateway failed.', cause }));
    }
    // The call lasts until its last byte has left.
    if (response.writableFinished || response.destroyed || socket.destroyed) this.#activity.end();
    else response.once('close', () => this.#activity.end());
  }
}

/** A target in absolute form (RFC 9112, section 3.2.2) gives up its path: there is only one upstream. */
function headOf({ method = 'GET', url = '/', headers }: IncomingMessage): RequestHead {
  return {
    method,
    url: url.startsWith('/') ? url : url.replace(/^(?:[a-z]+:\/\/[^/?]*\/?|\*)/i, '/'),
    headers,
  };
}
