import type { Duration } from '../../base/duration.js';
import {
  callback,
  delay,
  listOf,
  matching,
  members,
  openedLedger,
  readOptions,
  required,
} from '../../base/options.js';
import type { Check } from '../../base/verdicts.js';
import type { KeySource } from '../../http/key-sources.js';
import { faultsOfRoute, ROUTE_OPTIONS, routePath } from '../../http/route-options.js';
import { eventIdOf, type RouteSettings } from '../../http/routes.js';
import type { VerifyOptions } from '../../http/signatures/options.js';
import type { Volatile } from '../../http/volatile.js';
import {
  faultInName,
  type KindOptions,
  type Ledger,
  type Opener,
  type SqlSession,
} from '../../ledger/front.js';

type OneOrMore<T> = T | readonly T[];

/** An account's id. Nothing, for a caller who is not identified, refuses the request. */
export type Scope = string | number | bigint | null | undefined;

export interface RouteOptions extends KindOptions {
  /** The name under which the route's keys are kept. */
  kind?: string;
  /** Where the key is. Several are joined. By default the `Idempotency-Key` header. */
  key?: OneOrMore<KeySource>;
  /** As `key`, for a webhook: the id alone identifies a delivery. */
  eventId?: OneOrMore<KeySource>;
  /** Checks a webhook's signature before anything is claimed or replayed. */
  verify?: VerifyOptions;
  /** Without `verify`, replays an event's whole response to anyone who knows its id, and not just an acknowledgement. */
  publicResponse?: boolean;
  /** What a redelivered event does after an unknown outcome. */
  onUnknown?: 'repeat' | 'check' | 'hold';
  /** Refuse a POST or PATCH that has no key. */
  requireKey?: boolean;
  /** Parts of a request that may differ on a retry, such as a timestamp. */
  ignore?: OneOrMore<Volatile>;
  /** Statuses that the handler gives only before any work, such as a validation's 422. They free the key. */
  notApplied?: OneOrMore<number>;
  /** Statuses that it gives only once the write is done. They are recorded. */
  applied?: OneOrMore<number>;
  /** The largest body that a keyed request may have, in mebibytes. Default 10. */
  maxBodyMib?: number;
  /** The methods to protect. By default every write. */
  method?: OneOrMore<string>;
  /** Settles the route's unknown operations. `applied` takes the response: `{ status, headers, body }`. */
  check?: Check;
  /** Commit the handler's writes with its response: on the store's own connection, or in an ORM's transaction. */
  transaction?: boolean | ((work: (session: SqlSession) => Promise<void>) => PromiseLike<unknown>);
}

export interface IdempotencyOptions<Subject> extends RouteOptions {
  ledger: Ledger;
  /** Whose request this is. A string will do for an API with one tenant. */
  scope: string | ((subject: Subject) => Scope | Promise<Scope>);
  /** Options for some paths. The first that matches applies. */
  routes?: readonly (RouteOptions & { path: string })[];
  /** How long a handler may run before it is given up, if its client has gone. Default 60 s. */
  abandonAfter?: Duration;
  /** Hears the errors that no error handler will, such as a failed commit. By default, standard error. */
  onError?: (error: unknown) => void;
}

export type CheckedRoute = RouteSettings & { check?: Check; transaction?: boolean | Opener };

const ROUTE = {
  ...ROUTE_OPTIONS,
  check: callback<Check>(),
  transaction: matching<boolean | Opener>('true, or a function that opens one', (value) =>
    ['boolean', 'function'].includes(typeof value),
  ),
};

const MIDDLEWARE = {
  ...ROUTE,
  ledger: required(openedLedger),
  scope: required(
    matching(
      "a function that gives the account, or a string for an API with one tenant, so that no caller gets another's response",
      (value) => typeof value === 'function' || !faultInName(value),
    ),
  ),
  routes: listOf(members({ ...ROUTE, path: required(routePath) })),
  abandonAfter: delay,
  onError: callback(),
};

export function readMiddlewareOptions(
  given: unknown,
): CheckedRoute & { routes?: CheckedRoute[]; abandonAfter?: number } {
  return readOptions('idempotency', given, MIDDLEWARE);
}

export function readRoute(given: unknown, source: string): CheckedRoute {
  return readOptions(source, given, ROUTE);
}

export function* faultsOf(route: CheckedRoute): Generator<string> {
  const { path, kind, key = [], onUnknown, check, transaction } = route;
  const eventId = eventIdOf(route);
  yield* faultsOfRoute(route, Boolean(transaction));
  if (!kind && !path && (eventId || key.some((source) => !('header' in source))))
    yield 'needs a "kind", such as "refund", to keep its keys apart from those of other routes';
  if (!kind && check) yield 'needs a "kind", so that its check is not asked about other routes';
  if (onUnknown && (onUnknown === 'check') !== Boolean(check))
    yield 'needs both "onUnknown: check" and a "check", or neither';
  if (transaction && route.requireKey === false) yield 'is transactional, and so always requires a key';
  if (transaction && (check || onUnknown || route.repeatable))
    yield 'is transactional, and so has no unknown outcomes for "check", "onUnknown" or "repeatable"';
}
