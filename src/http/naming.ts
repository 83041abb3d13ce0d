/** The settings that decide what a request's operation is called, and how two such settings conflict. Pure. */
import { notesOf, type StoredRecord } from '../ledger/front.js';
import { isMadeUp, type KeySource } from './key-sources.js';
import { requestOf } from './request-summary.js';
import { findRoute, patternsOf, type Route } from './routes.js';
import { DEFAULT_RULES, type Rules } from './rules.js';

/** The `scope` of a gateway that binds keys to their callers' credentials. */
export const NO_SCOPE = 'no scope';

/** A stored format. */
export interface Naming {
  /** Of a gateway: where the scope comes from, in words. A middleware's scope is a function, which we cannot compare. */
  scope?: string | undefined;
  /** The last one takes the requests that no other does. */
  routes: NamedRoute[];
}

interface NamedRoute extends Pick<Route, 'path' | 'methods' | 'checked'> {
  kind: string;
  key: readonly KeySource[];
  event: boolean;
}

export function namingOf(routes: Route[], scope?: string): Naming {
  return {
    scope,
    routes: routes.map(({ path, methods, checked, rules: { kind, key, event } }) => ({
      path,
      methods,
      checked,
      kind,
      key,
      event,
    })),
  };
}

/** Routes that find the same kinds and keys as those that the naming was made from. */
export function routesOf({ routes }: Naming): Route[] {
  return routes.map(({ path, methods, checked, kind, key, event }) => ({
    path,
    methods,
    checked,
    ...patternsOf(path),
    rules: {
      ...DEFAULT_RULES,
      kind,
      key,
      event,
      anyMethod: methods !== undefined,
      otherwise: event ? undefined : DEFAULT_RULES,
    },
  }));
}

/**
 * Whether one of these names was given by an owner, and so may have been chosen to keep the two apart. Two apps that
 * share a store may each have a `/webhook` of their own kind.
 */
export function areKeptApart(a: Rules, b: Rules): boolean {
  const isChosen = (kind: string): boolean => kind.split(':', 1)[0] !== DEFAULT_RULES.kind;
  return a.kind !== b.kind && (isChosen(a.kind) || isChosen(b.kind));
}

/**
 * Whether the record that a request has under `other` rules may be of some unrelated request. A client may send one
 * `Idempotency-Key` to paths whose keys are kept apart.
 */
export function mayCollide(other: Rules, current: Rules): boolean {
  return areKeptApart(other, current) || (isMadeUp(other.key) && other.kind !== current.kind);
}

/** Why a gateway with these routes and this scope could run a request again that one with `former` has finished. */
export function conflictsOf(former: Naming, routes: Route[], scope: string): string[] {
  const conflicts =
    former.scope === scope
      ? []
      : [`Its keys were named with ${former.scope}, and this gateway has ${scope}.`];
  const formerRoutes = routesOf(former);
  for (const route of formerRoutes.filter(({ rules }) => !isSameKey(rules.key, DEFAULT_RULES.key))) {
    const { path, methods = ['POST'], rules } = route;
    for (const method of methods) {
      const example = { method, url: path, headers: {} };
      const next = findRoute(routes, example)?.rules ?? DEFAULT_RULES;
      if (findRoute(formerRoutes, example) !== route) continue;
      if (!isSameKey(next.key, rules.key) && (isMadeUp(next.key) || !next.requireKey))
        conflicts.push(`The route ${path} had a key of its own, and this gateway would not protect it.`);
      else if ((rules.event || next.event) && areKeptApart(rules, next))
        conflicts.push(`The events of ${path} were kept under the kind ${rules.kind}, not ${next.kind}.`);
    }
  }
  return conflicts;
}

/**
 * Format 1 did not store its naming. This is `own`, changed where a sample of the records shows that they were named in
 * another way: with or without a scope, or with other names for a path's parameters.
 */
export function namingShownBy(sample: StoredRecord[], own: Naming): Naming {
  const records = sample.filter((record) => requestOf(notesOf(record)));
  const shapeOf = (kind: string): string => kind.replace(/\/:[^/]*/g, '/:');
  const kinds = new Set(records.map(({ kind }) => kind));
  const kindOfShape = new Map([...kinds].map((kind) => [shapeOf(kind), kind]));
  const routes = own.routes.map((route) => ({
    ...route,
    kind: kinds.has(route.kind) ? route.kind : (kindOfShape.get(shapeOf(route.kind)) ?? route.kind),
  }));

  // An event has no scope under any settings.
  const scopable = records.filter(({ kind }) => routes.some((route) => route.kind === kind && !route.event));
  const hasScope = own.scope !== NO_SCOPE;
  const agrees = scopable.length === 0 || scopable.some(({ scope }) => (scope !== '') === hasScope);
  return { scope: own.scope === undefined || agrees ? own.scope : hasScope ? NO_SCOPE : 'a scope', routes };
}

/** A parameter's name may differ, since the naming of the old one is remembered. */
function isSameKey(a: readonly KeySource[], b: readonly KeySource[]): boolean {
  const textOf = (key: readonly KeySource[]): string =>
    JSON.stringify(key.map((source) => ('param' in source ? 'param' : source))).toLowerCase();
  return textOf(a) === textOf(b);
}
