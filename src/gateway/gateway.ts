import { invalid } from '../base/errors.js';
import type { Check } from '../base/verdicts.js';
import { admit, type Claimer } from '../http/admit.js';
import { Caller } from '../http/caller.js';
import { claimForExchange, type Exchange } from '../http/exchange.js';
import { type Incoming, identify } from '../http/identify.js';
import type { KeyedRequest } from '../http/keyed-request.js';
import { type HttpResponse, type RequestHead, requestHeader } from '../http/messages.js';
import { NamingMemory } from '../http/naming-memory.js';
import { readBody } from '../http/node-io.js';
import { mayReach } from '../http/paths.js';
import { problem } from '../http/problems.js';
import { compileRoute, findRoute, isAmbiguous, type Route } from '../http/routes.js';
import { DEFAULT_RULES, type Rules } from '../http/rules.js';
import type { Ledger } from '../ledger/front.js';
import { Capacity, type Load, Overloaded, Reservation } from './capacity.js';
import { checkAt, reservedPathOf } from './check-url.js';
import { forward, type Sending } from './forward.js';
import type { Log } from './log.js';
import { passThrough } from './pass-through.js';
import type { GatewayRouteSettings } from './queue/options.js';
import { compileGatewayRoute, type GatewayRoute, Queues } from './queue/queues.js';
import { type ReceiptOptions, Receipts } from './receipts/receipts.js';
import { routeNameOf } from './receipts/trust.js';
import { describeScope, type ScopeOptions, scopeReader } from './scope.js';
import type { ClientCall } from './server.js';
import { GatewayServer } from './server.js';
import { assertForgeriesAreRefused, evasionTest } from './signed-routes.js';
import { digesterInThread } from './threads/digests.js';
import { Upstream, type UpstreamOptions } from './upstream.js';

export interface GatewayOptions extends ScopeOptions {
  ledger: Ledger;
  upstream: UpstreamOptions;
  capacity: Load;
  host: string;
  port: number;
  /** For the requests that no route takes, and what a route does not set. */
  defaults: Pick<Rules, 'requireKey' | 'callers' | 'notApplied' | 'maxBodyBytes'>;
  routes: GatewayRouteSettings[];
  /** The code by which an operator accepts a change in how keys are named. */
  acceptedKeyChange?: string;
  checkUrl?: URL;
  receipts?: ReceiptOptions | undefined;
  log: Log;
}

export interface Gateway {
  url: string;
  /** Lets the requests under way finish, for as long as the upstream may take. The ledger stays open. */
  close(): Promise<void>;
}

export async function startGateway(options: GatewayOptions): Promise<Gateway> {
  const { ledger, checkUrl } = options;
  const defaults: Rules = { ...DEFAULT_RULES, ...options.defaults };
  const routes = options.routes.map((route) => compileGatewayRoute(route, defaults));
  const usual = compileRoute({}, defaults);
  const reservedPath = checkUrl && reservedPathOf(checkUrl, options.upstream.url);
  assertChecksFit([...routes, usual], options);
  assertForgeriesAreRefused(routes);
  const evadesSignature = evasionTest(routes);

  const namings = new NamingMemory({
    routes: [...routes, usual],
    scope: describeScope(options),
    acceptedChange: options.acceptedKeyChange,
  });
  await ledger.use((engine) => namings.refresh(engine));
  const receipts = options.receipts && (await Receipts.open(ledger.engine, options.receipts));
  setChecks(options, receipts, [...namings.otherRoutes, ...routes, usual]);

  const upstream = new Upstream(options.upstream);
  const scopeOf = scopeReader(options);
  const capacity = new Capacity(options.capacity);
  const digest = digesterInThread();

  async function handle(call: ClientCall): Promise<void> {
    const { head } = call;
    if (reservedPath && mayReach(upstream.pathFor(head), reservedPath))
      return call.reply(problem('path-reserved'));
    if (isAmbiguous(routes, head)) return call.reply(problem('path-ambiguous'));
    const route = findRoute(routes, head) ?? usual;
    if (evadesSignature(head, route))
      return call.reply(
        problem('signature-invalid', { reason: `A signed path takes no ${head.method} with a body.` }),
      );
    const room = new Reservation(capacity, () => accountOf(head, route.rules, options));
    try {
      await serve(call, route, room);
    } catch (error) {
      if (!(error instanceof Overloaded)) throw error;
      call.reply(noRoom());
    } finally {
      room.leave(call.response);
    }
  }

  async function serve(call: ClientCall, route: GatewayRoute, room: Reservation): Promise<void> {
    const { rules } = route;
    const { head, request } = call;
    const incoming: Incoming = {
      head,
      // Bytes count as they arrive, so that slow senders cannot take the room of others by declaring a length.
      readBody: (maxBytes) => readBody(request, maxBytes, room.reserve),
      // Whoever delivers an event is no account of the API's.
      scope: scopeOf && !rules.event ? () => scopeOf(call) : undefined,
      reserveMemory: room.reserve,
      digest,
    };
    if (route.queue) {
      const answer = await queues.receive(route, incoming, request);
      return answer ? call.reply(answer) : passThrough(upstream, call, undefined);
    }
    const identified = await identify(rules, incoming);
    if (identified.type === 'answer') return call.reply(identified.response);
    if (identified.type === 'pass') return passThrough(upstream, call, identified.body);
    return run(route, identified.request, {
      requester: call,
      headers: () => upstream.headersFor(request),
      room,
    });
  }

  /** Claims a request and forwards it, unless its record answers it. */
  async function run(route: Route, keyed: KeyedRequest, sending: Sending): Promise<void> {
    const { requester, headers, room } = sending;
    const receiptNotes = route.hasReceipts
      ? receipts?.notesFor(routeNameOf(keyed.whole.head, route))
      : undefined;
    const claimer: Claimer<Exchange> = (engine, request, claim) =>
      claimForExchange(
        engine,
        request,
        receiptNotes ? { ...claim, front: { ...claim.front, receipts: receiptNotes } } : claim,
      );
    const admission = await admit(
      { ledger, namings, claimer },
      keyed,
      room?.enter() === false ? noRoom() : undefined,
    );
    if (admission.type === 'answer') return requester.reply(admission.response);
    const { exchange } = admission;
    return forward({
      upstream,
      exchange,
      requester,
      headers,
      room,
      verifyReceipt:
        receiptNotes &&
        ((response) => receipts?.verify(exchange.attempt.token, receiptNotes.route, response)),
    });
  }

  const server = new GatewayServer(handle, options.log);
  const url = await server.listen(options.host, options.port);
  const queues = new Queues({
    ledger,
    upstream,
    routes,
    formerRoutes: namings.otherRoutes,
    run,
    log: options.log,
  });
  return {
    url,
    async close() {
      // The extra second lets a request that times out at the last moment tell its client.
      await Promise.all([server.drain(upstream.timeoutMs + 1000), queues.stop()]);
      await upstream.close();
      await receipts?.close();
    },
  };
}

function noRoom(): HttpResponse {
  return problem('unavailable', { reason: 'The gateway has no room for this request, and did not run it.' });
}

/** Whose share of the capacity a request counts against. It must be known before the body is read. */
function accountOf(head: RequestHead, rules: Rules, { authUrl, scopeHeader }: ScopeOptions): string {
  if (rules.event) return rules.kind;
  if (scopeHeader && !authUrl) return requestHeader(head, scopeHeader.toLowerCase()) ?? '';
  return requestHeader(head, 'authorization') ?? new Caller(head, rules).account();
}

function assertChecksFit(routes: Route[], { checkUrl, receipts }: GatewayOptions): void {
  const checked = routes.filter((route) => route.checked).map((route) => route.rules);
  const shared = routes.find(
    (route) => !route.checked && checked.some(({ kind }) => kind === route.rules.kind),
  );
  if (checkUrl && shared) {
    throw invalid(
      `The kind ${shared.rules.kind} is checked on one route and not on another. Give each its own.`,
    );
  }
  const needy = checked.find((rules) => rules.event);
  if (!checkUrl && !receipts && needy)
    throw invalid(`The route ${needy.kind} has "onUnknown: check", which needs --check-url or --receipts.`);
}

/** Receipts are asked first, since they cost the app nothing. Of several routes with one kind, the last decides. */
function setChecks(
  { ledger, checkUrl }: GatewayOptions,
  receipts: Receipts | undefined,
  routes: Route[],
): void {
  const isChecked = new Map(routes.map(({ rules, checked }) => [rules.kind, checked]));
  for (const [kind, checked] of isChecked) {
    const endpoint = checked && checkUrl ? checkAt(checkUrl) : undefined;
    const both: Check | undefined =
      receipts &&
      (async (op) => {
        const verdict = await receipts.check(op);
        return verdict?.outcome === 'unknown' && endpoint ? endpoint(op) : verdict;
      });
    const check = both ?? endpoint;
    if (check) ledger.check(kind, check);
  }
}
