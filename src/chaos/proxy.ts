import { randomInt } from 'node:crypto';
import { once, setMaxListeners } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Activity } from '../base/activity.js';
import type { Duration } from '../base/duration.js';
import { listenOn } from '../base/listen.js';
import {
  callback,
  delay,
  httpUrl,
  matching,
  readOptions,
  required,
  text,
  wholeNumber,
} from '../base/options.js';
import {
  drawFault,
  type Fault,
  type FaultRates,
  type FaultScript,
  type FaultType,
  faultOf,
  faultRates,
  type ProxiedRequest,
} from './faults.js';
import { inflict, type ProxiedExchange } from './inflict.js';

export interface FaultProxyOptions {
  upstream: string | URL;
  /** By default 127.0.0.1. */
  host?: string;
  /** By default a free one. */
  port?: number;
  /** The same seed gives the nth request the same fault. By default a random one. */
  seed?: number | string;
  rates?: FaultRates;
  script?: FaultScript;
  /** How long a delay lasts. By default 1s. */
  delay?: Duration;
  /** Is given each exchange once it is over, in place of `exchanges`, which would grow for ever in a long run. */
  onExchange?: (exchange: ProxiedExchange) => void;
}

export interface FaultProxy {
  readonly url: string;
  readonly seed: number | string;
  readonly exchanges: ProxiedExchange[];
  /** May be replaced at any time. */
  script: FaultScript | undefined;
  /** Gives the next requests these faults, one each, ahead of the script and the rates. */
  next: (...faults: (Fault | FaultType | 'none')[]) => void;
  /** Changes the rates. With none, the network is healed. */
  setRates: (rates?: FaultRates) => void;
  /** Resolves when no exchange is under way, delayed ones included. */
  idle: () => Promise<void>;
  /** Breaks every connection. Rejects if the script threw. */
  close: () => Promise<void>;
}

const PROXY_OPTIONS = {
  upstream: required(httpUrl),
  host: text,
  port: wholeNumber(0, 65_535),
  seed: matching<number | string>('a number or text', (value) => ['number', 'string'].includes(typeof value)),
  rates: faultRates,
  script: callback(),
  delay,
  onExchange: callback(),
};

/** Starts an HTTP proxy that loses, cuts, delays and duplicates what passes through it. */
export async function startFaultProxy(options: FaultProxyOptions): Promise<FaultProxy> {
  const read = readOptions('startFaultProxy', options, PROXY_OPTIONS);
  const { host = '127.0.0.1', port = 0, seed = randomInt(2 ** 31), delay: delayMs = 1000 } = read;
  let rates = read.rates ?? {};
  const queued: (Fault | 'none')[] = [];
  const scriptErrors: unknown[] = [];
  const activity = new Activity();
  /** Exchanges that `onExchange` has yet to hear of. `idle` does not wait for them, since a client may be left hanging. */
  const reporting = new Activity();
  const closing = new AbortController();
  const { signal } = closing;
  setMaxListeners(0, signal);
  const closed = once(signal, 'abort');
  let count = 0;

  const pause = async ({ until, delay: length = delayMs }: Fault): Promise<void> => {
    await (until ? Promise.race([until, closed]) : sleep(delay(length, 'delay'), undefined, { signal }));
    signal.throwIfAborted();
  };

  const choose = (request: ProxiedRequest): Fault | undefined => {
    try {
      const choice = queued.shift() ?? proxy.script?.(request);
      if (choice === 'none') return undefined;
      return choice ? faultOf(choice) : drawFault(rates, seed, request.number);
    } catch (error) {
      scriptErrors.push(error);
      throw error;
    }
  };

  const carry = async (incoming: IncomingMessage, response: ServerResponse): Promise<void> => {
    let exchange: ProxiedExchange | undefined;
    const ended = once(response, 'close').then(
      () =>
        exchange &&
        Object.assign(exchange, { endedAt: performance.now(), answered: response.writableFinished }),
      () => {},
    );
    try {
      const { method = 'GET', url = '/', headers } = incoming;
      const body = await buffer(incoming);
      const request = { number: ++count, method, url, headers, body };
      exchange = { request, fault: choose(request), arrivedAt: performance.now(), upstreamStatuses: [] };
      if (!options.onExchange) proxy.exchanges.push(exchange);
      await inflict(exchange, response, { upstream: read.upstream, signal, pause });
    } catch (error) {
      if (exchange) exchange.error = error;
      response.destroy();
    }
    if (exchange && options.onExchange)
      void reporting.during(() => ended.then(() => options.onExchange?.(exchange)));
  };

  // Idle connections stay open. Closing one just as a request arrives would be a fault that no seed can replay.
  const server = createServer({ keepAliveTimeout: 0 }, (incoming, response) => {
    void activity.during(() => carry(incoming, response));
  });
  const url = await listenOn(server, host, port);

  const proxy: FaultProxy = {
    url,
    seed,
    exchanges: [],
    script: options.script,
    next: (...faults) =>
      void queued.push(...faults.map((fault) => (fault === 'none' ? fault : faultOf(fault)))),
    setRates(changed = {}) {
      rates = faultRates(changed, 'rates');
    },
    idle: () => activity.idle(),
    async close() {
      closing.abort();
      const stopped = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await stopped;
      await activity.idle();
      await reporting.idle();
      if (scriptErrors.length > 0) throw scriptErrors.splice(0)[0];
    },
  };
  return proxy;
}
