import { z } from 'zod';
import type { Duration } from '../../base/duration.js';
import type { KeySource } from '../../http/key-sources.js';
import { faultsOfRoute, parseOptions, routeMembers, routePath } from '../../http/route-schema.js';
import type { RouteOptions as SharedOptions } from '../../http/routes.js';
import type { Volatile } from '../../http/volatile.js';
import { faultInName } from '../../ledger/identity.js';
import type { Ledger } from '../../ledger/ledger.js';
import type { Opener } from '../../ledger/opener.js';
import type { KindOptions } from '../../ledger/options.js';
import type { SqlSession } from '../../ledger/store-transactions.js';
import type { Check } from '../../ledger/verdicts.js';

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
  /** What a redelivered event does after an unknown outcome. */
  onUnknown?: 'repeat' | 'check' | 'hold';
  /** Refuse a POST or PATCH that has no key. */
  requireKey?: boolean;
  /** Parts of a request that may differ on a retry, such as a timestamp. */
  ignore?: OneOrMore<Volatile>;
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

export type CheckedRoute = SharedOptions & { check?: Check; transaction?: boolean | Opener };

const isFunction = (value: unknown): boolean => typeof value === 'function';
const duration = z.union([z.string(), z.number()]);

const members = {
  ...routeMembers(duration),
  check: z.custom<Check>(isFunction, 'must be a function').optional(),
  transaction: z
    .custom<boolean | Opener>(
      (value) => typeof value === 'boolean' || isFunction(value),
      'must be true, or a function that opens one',
    )
    .optional(),
};

const route = z.strictObject(members);

const options = z.strictObject(
  {
    ...members,
    ledger: z.custom(
      (value) => typeof (value as Ledger | undefined)?.use === 'function',
      'must be a ledger; did you await openLedger?',
    ),
    scope: z.custom(
      (value) => isFunction(value) || !faultInName(value),
      "is required, so that no caller gets another's response: a function that gives the account, or a string for an API with one tenant",
    ),
    routes: z.array(z.strictObject({ ...members, path: routePath })).default([]),
    abandonAfter: duration.optional(),
    onError: z.custom(isFunction, 'must be a function').optional(),
  },
  { error: (issue) => (issue.code === 'invalid_type' ? 'must be { ledger, scope }' : undefined) },
);

/** A misspelt option would switch its protection off in silence, so each is checked at start-up. */
export function readOptions(given: unknown): CheckedRoute & { routes: CheckedRoute[] } {
  return parseOptions(options, given, 'idempotency', 'its options');
}

export function readRoute(given: unknown, source: string): CheckedRoute {
  return parseOptions(route, given, source, 'its options');
}

export function* faultsOf(route: CheckedRoute): Generator<string> {
  const { path, kind, key = [], eventId, onUnknown, check, transaction } = route;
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
