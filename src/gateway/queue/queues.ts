/** The gateway's side of webhook intake: a queue for each kind of event, and its deliveries to the upstream. */
import type { IncomingMessage } from 'node:http';
import { bufferOf } from '../../base/bytes.js';
import { messageOf } from '../../base/errors.js';
import { type Incoming, identify } from '../../http/identify.js';
import type { KeyedRequest } from '../../http/keyed-request.js';
import {
  type HeaderList,
  type HttpResponse,
  headerValue,
  MIB,
  pathOf,
  type RequestHead,
  requestHeader,
  withoutHeaders,
} from '../../http/messages.js';
import { areKeptApart } from '../../http/naming.js';
import { compileRoute, findRoute, type Route } from '../../http/routes.js';
import type { Rules } from '../../http/rules.js';
import type { Ledger } from '../../ledger/front.js';
import type { DeliveryEnd, QueueEntry } from '../../messaging/webhooks/dispatcher.js';
import { queueKind } from '../../messaging/webhooks/entry.js';
import { MAX_WEBHOOK_MIB, WebhookQueue } from '../../messaging/webhooks/queue.js';
import type { Sending } from '../forward.js';
import type { Log } from '../log.js';
import { forwardedHeaders, type Upstream } from '../upstream.js';
import { DEFAULT_QUEUE, type GatewayRouteSettings, type RouteQueueSettings } from './options.js';
import { type DeliveryTry, decideRetry } from './retry-decision.js';

const POLL_EVERY_MS = 1000;
/** For a queue that this gateway adds nothing to, and only empties. */
const LEFTOVERS_EVERY_MS = 30_000;

export interface GatewayRoute extends Route {
  queue?: RouteQueueSettings | undefined;
}

export function compileGatewayRoute(settings: GatewayRouteSettings, defaults: Rules): GatewayRoute {
  const { queue } = settings;
  if (!queue) return compileRoute(settings, defaults);
  const maxBodyBytes = Math.min(defaults.maxBodyBytes, MAX_WEBHOOK_MIB * MIB);
  // Nobody waits for a delivery, so one that meets another attempt gives its slot back.
  return { ...compileRoute({ ...settings, wait: 0 }, { ...defaults, maxBodyBytes }), queue };
}

export interface QueuesOptions {
  ledger: Ledger;
  upstream: Upstream;
  routes: GatewayRoute[];
  /** Of the settings that the store was used with before. */
  formerRoutes: Route[];
  /** Claims an event and forwards it, as if its sender had just sent it. */
  run: (route: Route, request: KeyedRequest, sending: Sending) => Promise<void>;
  log: Log;
}

export class Queues {
  readonly #options: QueuesOptions;
  /** By the kind of their events. */
  readonly #queues = new Map<string, WebhookQueue>();
  readonly #dispatchers: { stop(): Promise<void> }[] = [];

  constructor(options: QueuesOptions) {
    this.#options = options;
    for (const { rules, queue } of options.routes) if (queue) this.#open(rules.kind, queue, POLL_EVERY_MS);
    // What was acknowledged is delivered even if its route has since been renamed, or no longer has a queue.
    for (const former of [...options.routes, ...options.formerRoutes]) {
      const example = { method: former.methods?.[0] ?? 'POST', url: former.path, headers: {} };
      const route = former.rules.event && findRoute(options.routes, example);
      if (route && route.rules.event && !areKeptApart(former.rules, route.rules))
        this.#open(former.rules.kind, route.queue ?? DEFAULT_QUEUE, LEFTOVERS_EVERY_MS);
    }
  }

  /** As `WebhookQueue.receive`, for a route that has a queue. */
  receive({ rules }: Route, incoming: Incoming, request: IncomingMessage): Promise<HttpResponse | undefined> {
    const headers = (): HeaderList => [...forwardedHeaders(request), ['Host', request.headers.host ?? '']];
    // The same id at another path is refused when it is delivered, and is then parked for a person to see.
    const variantOf = ({ name }: KeyedRequest): string => name.fingerprint;
    return (this.#queues.get(rules.kind) as WebhookQueue).receive(rules, { ...incoming, headers, variantOf });
  }

  /** Starts no more deliveries, and waits for those that are under way. */
  async stop(): Promise<void> {
    await Promise.all(this.#dispatchers.map((dispatcher) => dispatcher.stop()));
  }

  #open(kind: string, settings: RouteQueueSettings, pollEveryMs: number): void {
    if (this.#queues.has(kind)) return;
    const { ledger, log } = this.#options;
    const queue = new WebhookQueue(ledger, queueKind('gateway', kind));
    let lastSuccessMs = 0;
    let isDown = false;
    const deliver = async (entry: QueueEntry): Promise<DeliveryEnd> => {
      const tried = await this.#try(entry);
      if (typeof tried === 'string')
        return { type: 'failed', progress: { error: tried, parked: true }, inMs: 0 };
      const nowMs = Date.now();
      const end = decideRetry(tried, entry.notes, settings, { nowMs, lastSuccessMs, random: Math.random() });
      if (end.type === 'delivered' && tried.wasSent) lastSuccessMs = nowMs;
      const about = { kind, operation: tried.reply.problem?.operationId };
      if (end.type === 'failed' && tried.wasSent)
        log({ level: 'warn', message: `A webhook was not delivered. ${end.progress.error}`, ...about });
      if (end.type === 'outage' && !isDown)
        log({
          level: 'error',
          message: `Webhooks wait in their queue. ${tried.reply.problem?.detail ?? 'The upstream could not be reached.'}`,
          kind,
        });
      isDown = end.type === 'outage';
      return end;
    };
    const onError = (cause: unknown): void => {
      const message = `Queued webhooks could not be delivered, which will be tried again. ${messageOf(cause)}`;
      ledger.engine.alarm({ code: 'CHORE_FAILED', message, cause });
    };
    this.#queues.set(kind, queue);
    this.#dispatchers.push(
      queue.dispatch({ deliver, concurrency: settings.concurrency, pollEveryMs, onError }),
    );
  }

  /** Goes by today's routes, so that the event is named as a copy that arrived now would be. Gives a reason if it cannot. */
  async #try({ webhook: { method, url, headers, body } }: QueueEntry): Promise<DeliveryTry | string> {
    const head = headOf(method, url, headers);
    const route = findRoute(this.#options.routes, head);
    if (!route?.rules.event) return `No route with an event's id takes ${method} ${pathOf(head)} any more.`;
    const { rules } = route;
    const bytes = bufferOf(body);
    const received = {
      head,
      bytes,
      maxBodyBytes: rules.maxBodyBytes,
      arrivedAtMs: Date.now(),
      reserveMemory: undefined,
    };
    const identified = await identify(rules, { head, readBody: async () => bytes }, received);
    if (identified.type !== 'keyed') {
      const reason = identified.type === 'answer' ? identified.response.problem?.detail : undefined;
      return `Its route no longer takes it. ${reason ?? "It has no event's id."}`;
    }

    // An upstream that checks signatures itself would refuse one that has grown old in the queue.
    const signed = rules.verify?.signAgain?.(head, bytes, Date.now()) ?? [];
    const fresh: HeaderList = [
      ...signed,
      ['Host', this.#options.upstream.hostFor(requestHeader(head, 'host'))],
    ];
    const sent = [...withoutHeaders(headers, new Set(fresh.map(([name]) => name.toLowerCase()))), ...fresh];
    // This resolves at the reply. After a timeout, `run` goes on waiting for a late answer.
    return new Promise((resolve, reject) => {
      let wasSent = false;
      let answer: HttpResponse | undefined;
      const sending: Sending = {
        requester: {
          reply: (reply) => resolve({ reply, wasSent, answer }),
          onAnswer: (own) => (answer = own),
        },
        headers() {
          wasSent = true;
          return sent;
        },
      };
      this.#options.run(route, identified.request, sending).catch(reject);
    });
  }
}

function headOf(method: string, url: string, list: HeaderList): RequestHead {
  const names = list.map(([name]) => name.toLowerCase());
  return { method, url, headers: Object.fromEntries(names.map((name) => [name, headerValue(list, name)])) };
}
