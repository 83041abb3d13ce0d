/** What every middleware does before the handler. An adapter only brings the request, and carries the answer. */

import { invalid } from '../../base/errors.js';
import { UNSET_VARIABLE } from '../../base/key-rules.js';
import { isA } from '../../base/realms.js';
import { admit, type Claimer } from '../../http/admit.js';
import { claimForExchange, type Exchange } from '../../http/exchange.js';
import { identify, mayBeKeyed } from '../../http/identify.js';
import type { KeyedRequest } from '../../http/keyed-request.js';
import type { HttpResponse, RequestHead } from '../../http/messages.js';
import { NamingMemory } from '../../http/naming-memory.js';
import { problem } from '../../http/problems.js';
import { findRoute, inherit, isAmbiguous } from '../../http/routes.js';
import { DEFAULT_RULES, type Rules } from '../../http/rules.js';
import { claimerInTransaction, type TransactionExchange } from '../../http/transaction-exchange.js';
import type { Ledger } from '../../ledger/front.js';
import { Handling, handlingOf } from './handling.js';
import { type CheckedRoute, type IdempotencyOptions, readMiddlewareOptions, readRoute } from './options.js';
import { type GuardedRoute, guardRoute } from './routes.js';

export interface GuardedCall<Subject> {
  /** The framework's request or context. */
  subject: Subject;
  head: RequestHead;
  /** Options that the framework keeps with the route. */
  route?: GuardedRoute | undefined;
  /** Undefined if it is over `maxBytes`. Rejects with `BodyUnseen` if something else has taken it. */
  readBody: (maxBytes: number) => Promise<Buffer | undefined>;
  isClientGone: () => boolean;
}

export type GuardDecision =
  { type: 'pass' } | { type: 'answer'; response: HttpResponse } | { type: 'run'; handling: Handling };

export class BodyUnseen extends Error {
  constructor() {
    super(
      'The body was read before idempotency() could see it. Put idempotency() ahead of whatever reads it.',
    );
  }
}

/** The body was read by another layer, and there was no room for our copy. */
export class BodyDropped extends Error {}

export class Guard<Subject extends object> {
  readonly ledger: Ledger;
  /** With the one for all other requests at the end. */
  readonly routes: GuardedRoute[];
  readonly #namings: NamingMemory;
  readonly #options: IdempotencyOptions<Subject>;
  readonly #abandonMs: number;
  readonly #defaults: Rules;
  /** What a route gets unless it says otherwise. */
  readonly #inherited: Pick<CheckedRoute, 'transaction' | 'verify'>;
  readonly #pathRoutes: GuardedRoute[];
  readonly #usual: GuardedRoute;

  /** A wrapper passes the handler that it was given, to have it checked. */
  constructor(options: IdempotencyOptions<Subject>, ...handler: [unknown?]) {
    if (handler.some((given) => typeof given !== 'function'))
      throw invalid('idempotency needs its options, and then a handler.');
    const { routes = [], abandonAfter = 60_000, ...usual } = readMiddlewareOptions(options);
    this.ledger = options.ledger;
    this.#options = options;
    this.#abandonMs = abandonAfter;
    this.#defaults = { ...inherit(DEFAULT_RULES, usual), requireKey: usual.requireKey ?? false };
    this.#inherited = usual;
    this.#usual = this.#compile(usual, 'idempotency');
    this.#pathRoutes = routes.map((route) => this.#compile(route, `The route ${route.path}`));
    this.routes = [...this.#pathRoutes, this.#usual];
    this.#namings = new NamingMemory({
      routes: this.routes,
      isPartial: routes.length === 0 && usual.kind !== undefined,
    });
  }

  /** For options that a framework keeps with a route. */
  route(given: unknown, source: string): GuardedRoute {
    return this.#compile(readRoute(given, source), source);
  }

  /** How much of this request's body may be needed. Undefined if it cannot have a key. */
  bodyLimitFor(head: RequestHead, own?: GuardedRoute): number | undefined {
    const rules = this.#routeFor(head, own)?.rules;
    return rules && mayBeKeyed(rules, head) ? rules.maxBodyBytes : undefined;
  }

  async decide(call: GuardedCall<Subject>): Promise<GuardDecision> {
    const { subject, head, readBody } = call;
    if (!call.route && isAmbiguous(this.#pathRoutes, head))
      return { type: 'answer', response: problem('path-ambiguous') };
    const route = this.#routeFor(head, call.route);
    if (!route) return { type: 'pass' };
    const outer = handlingOf(subject);
    if (outer) {
      outer.conduct.notApplied = true;
      const message =
        'idempotency() met this request twice. Use it on the app, with "routes", or on each route alone.';
      return this.#misconfigured(invalid(message));
    }
    try {
      const identified = await identify(route.rules, { head, readBody, scope: () => this.#scopeOf(subject) });
      return identified.type === 'keyed' ? await this.#admit(identified.request, route, call) : identified;
    } catch (error) {
      if (error instanceof BodyUnseen) return this.#misconfigured(error);
      if (error instanceof BodyDropped)
        return {
          type: 'answer',
          response: problem('unavailable', { reason: 'The server had no room for its body.' }),
        };
      // To Express and Fastify, a falsy error would mean "go on", unprotected.
      throw isA(error, 'Error') ? error : new Error('The scope function failed.', { cause: error });
    }
  }

  /** Reports the error behind a refusal of ours, which no error handler will see. */
  readonly reported = (response: HttpResponse): HttpResponse => {
    if (response.problem?.cause !== undefined) this.report(response.problem.cause);
    return response;
  };

  report(error: unknown): void {
    const warn = (): void => console.error('retrysafe:', error);
    const notify = async (): Promise<void> => (this.#options.onError ?? warn)(error);
    notify().catch(warn);
  }

  async #admit(
    request: KeyedRequest,
    { transaction }: GuardedRoute,
    call: GuardedCall<Subject>,
  ): Promise<GuardDecision> {
    const { ledger } = this;
    const opener = typeof transaction === 'function' ? transaction : undefined;
    const claimer: Claimer<Exchange | TransactionExchange> = transaction
      ? claimerInTransaction(opener)
      : claimForExchange;
    const admission = await admit({ ledger, namings: this.#namings, claimer }, request);
    if (admission.type === 'answer') this.reported(admission.response);
    if (admission.type !== 'run') return admission;
    const handling = new Handling(call.subject, admission.exchange, {
      source: opener ?? ledger,
      clock: ledger.engine.clock,
      abandonMs: this.#abandonMs,
      isClientGone: call.isClientGone,
      reported: this.reported,
    });
    return { type: 'run', handling };
  }

  async #scopeOf(subject: Subject): Promise<string | undefined> {
    const { scope } = this.#options;
    const given = typeof scope === 'function' ? await scope(subject) : scope;
    if (typeof given === 'bigint' || Number.isSafeInteger(given)) return String(given);
    // What `String(request.user?.id)` gives would be one scope for all strangers.
    return typeof given === 'string' && !UNSET_VARIABLE.test(given) ? given : undefined;
  }

  #routeFor(head: RequestHead, own: GuardedRoute | undefined): GuardedRoute | undefined {
    const route = own ?? findRoute(this.#pathRoutes, head) ?? this.#usual;
    return route.methods?.includes(head.method) === false ? undefined : route;
  }

  #compile(route: CheckedRoute, source: string): GuardedRoute {
    const { transaction = this.#inherited.transaction, verify = this.#inherited.verify } = route;
    return guardRoute(this.ledger, { ...route, transaction, verify }, this.#defaults, source);
  }

  #misconfigured(cause: Error): GuardDecision {
    return {
      type: 'answer',
      response: this.reported(problem('misconfigured', { reason: cause.message, cause })),
    };
  }
}
