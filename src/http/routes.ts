import type { KindOptions } from '../ledger/front.js';
import type { StatusLists } from '../retry/meaning.js';
import { isMadeUp, type KeySource } from './key-sources.js';
import { MIB, type RequestHead } from './messages.js';
import {
  isTooOdd,
  match,
  normalisedPaths,
  rawPathOf,
  type Segments,
  segmentsOf,
  undecoratedPaths,
  undecoratedPatterns,
  undecoratedValue,
} from './paths.js';
import { isExempt, type Rules } from './rules.js';
import type { Verifier } from './signatures/verifier.js';
import type { Volatile } from './volatile.js';

export interface RouteSettings extends KindOptions, StatusLists {
  /** Segments may be `:name`, and the last may be `*`. Without this, a framework has done the routing. */
  path?: string;
  /** Without this, the route takes every write. */
  method?: string[];
  kind?: string;
  key?: KeySource[];
  requireKey?: boolean;
  /** As `key`, where it alone identifies a delivery. */
  eventId?: KeySource[];
  verify?: Verifier;
  /** Anyone who knows an event's id may see its response. */
  publicResponse?: boolean;
  /** What a redelivery does after an unknown outcome. */
  onUnknown?: 'repeat' | 'check' | 'hold';
  ignore?: Volatile[];
  maxBodyMib?: number;
  /** False for a route of the gateway's whose handler writes no receipts. */
  receipts?: boolean;
}

export interface Route {
  rules: Rules;
  /** Whether the check endpoint is asked about this route's operations. */
  checked: boolean;
  hasReceipts?: boolean;
  path: string;
  methods: string[] | undefined;
  segments: Segments;
  /** What else it takes, for a path that no route spells out. */
  patterns: Segments[];
}

interface Match<R> {
  route: R;
  params: Record<string, string>;
}

export function compileRoute(options: RouteSettings, defaults: Rules): Route {
  const eventId = eventIdOf(options);
  const { path = '/*', method: methods, key = eventId ?? defaults.key, onUnknown, verify } = options;
  const inherited = inherit(defaults, options);
  const event = eventId !== undefined;
  // Keys that clients make up share one namespace, so that reuse on another path is caught. Business ids do not:
  // order 42 is placed, paid and refunded under one number.
  const madeUp = !event && isMadeUp(key);
  const kind =
    options.kind ?? (madeUp ? defaults.kind : `${defaults.kind}:${methods?.join(',') ?? '*'} ${path}`);
  return {
    rules: {
      ...inherited,
      kind,
      key,
      event,
      verify,
      publicResponse: options.publicResponse,
      anyMethod: methods !== undefined,
      // A route that names its own key means to be protected, so a request without that key is not let through.
      requireKey: options.requireKey ?? (defaults.requireKey || !madeUp),
      repeatable: event ? onUnknown === 'repeat' : options.repeatable,
      otherwise: options.key && !event ? inherited : undefined,
    },
    checked: !event || onUnknown === 'check',
    hasReceipts: options.receipts ?? true,
    path,
    methods,
    ...patternsOf(path),
  };
}

/** A provider's preset knows where its event's id is, unless the route names a key itself. */
export function eventIdOf({ key, eventId, verify }: RouteSettings): KeySource[] | undefined {
  return eventId ?? (key ? undefined : verify?.eventId);
}

export function patternsOf(path: string): Pick<Route, 'segments' | 'patterns'> {
  return { segments: segmentsOf(path), patterns: undecoratedPatterns(path) };
}

/** `defaults`, with those of the options that say nothing of how keys are named. */
export function inherit(defaults: Rules, options: RouteSettings): Rules {
  const { window = defaults.window, wait = defaults.wait, ignore = defaults.ignore, maxBodyMib } = options;
  const { applied = defaults.applied, notApplied = defaults.notApplied } = options;
  return {
    ...defaults,
    window,
    wait,
    ignore,
    // Where the two lists meet, the route's own wins.
    applied: applied?.filter((status) => !options.notApplied?.includes(status)),
    notApplied,
    maxBodyBytes: maxBodyMib ? maxBodyMib * MIB : defaults.maxBodyBytes,
  };
}

/** The first route that matches. Its captures go into `head.params`. */
export function findRoute<R extends Route>(routes: readonly R[], head: RequestHead): R | undefined {
  const found = routes.length === 0 ? undefined : firstMatch(routes, head.method, rawPathOf(head));
  if (!found) return undefined;
  head.params = Object.fromEntries(
    Object.entries(found.params).map(([name, value]) => [name, undecoratedValue(value)]),
  );
  return found.route;
}

/** The route and the parameters that format 1 found, which took a path just as it was spelled. */
export function findLiteralRoute(routes: readonly Route[], head: RequestHead): Match<Route> | undefined {
  return firstOf(routes, head.method, [segmentsOf(rawPathOf(head))], false);
}

/**
 * Whether servers differ on which route, or which key, the path names. We cannot tell which kind of server this API
 * has, so such a request is refused.
 */
export function isAmbiguous(routes: readonly Route[], head: RequestHead): boolean {
  if (routes.length === 0) return false;
  const path = rawPathOf(head);
  const protecting = routes.filter(({ rules }) => !isExempt(rules, head.method));
  if (protecting.length === 0) return false;
  if (isTooOdd(path)) return true;
  const others = normalisedPaths(path);
  if (others.length === 0) return false;
  const literal = firstMatch(protecting, head.method, path);
  return others.some((other) => {
    const found = firstMatch(protecting, head.method, other);
    // An escaped slash in a parameter is common, and leads to no route where it is decoded. Dots may lead anywhere.
    if (!found) return literal !== undefined && /(?:\.|%2e){2}/i.test(path);
    return (
      found.route !== literal?.route ||
      found.route.rules.key.some(
        (source) => 'param' in source && found.params[source.param] !== literal.params[source.param],
      )
    );
  });
}

function firstMatch<R extends Route>(
  routes: readonly R[],
  method: string,
  path: string,
): Match<R> | undefined {
  const segments = segmentsOf(path);
  const literal = firstOf(routes, method, [segments], false);
  // A path that a route spells out is that route's. Any other may be an earlier route's with a decoration.
  if (literal && literal.route.segments.at(-1) !== '*') return literal;
  return firstOf(routes, method, [segments, ...undecoratedPaths(path).map(segmentsOf)], true);
}

function firstOf<R extends Route>(
  routes: readonly R[],
  method: string,
  readings: Segments[],
  isLenient: boolean,
): Match<R> | undefined {
  for (const route of routes) {
    if (route.methods && !route.methods.includes(method)) continue;
    for (const pattern of isLenient ? [route.segments, ...route.patterns] : [route.segments]) {
      for (const segments of readings) {
        const params = match(pattern, segments);
        if (params) return { route, params };
      }
    }
  }
  return undefined;
}
