/** What a route's options may be, in the gateway's file and in a middleware's arguments alike. */
import { METHODS } from 'node:http';
import type { Duration } from '../base/duration.js';
import {
  delay,
  duration,
  flag,
  matching,
  type OptionReader,
  oneOf,
  oneOrMore,
  or,
  wholeNumber,
} from '../base/options.js';
import { statusList } from '../retry/meaning.js';
import type { KeySource } from './key-sources.js';
import { eventIdOf, type RouteSettings } from './routes.js';
import { verifyOption } from './signatures/options.js';
import type { Volatile } from './volatile.js';

/** A body is held in one buffer, and some of its readers make a string of it. */
export const MAX_BODY_MIB = 256;

const isName = (value: unknown): value is string =>
  typeof value === 'string' && value !== '' && value.length <= 255;

/** An object with one member, which says where in a request something is. */
function placeIn<T>(...places: string[]): OptionReader<T> {
  return matching(`one of ${places.map((place) => `{ ${place}: NAME }`).join(', ')}`, (value) => {
    const entries = Object.entries(value ?? {});
    return entries.length === 1 && entries.every(([place, name]) => places.includes(place) && isName(name));
  });
}

const keySources = oneOrMore(placeIn<KeySource>('header', 'query', 'field', 'param'));
const knownMethod = matching<string>('an HTTP method', (value) =>
  METHODS.includes(String(value).toUpperCase()),
);

export const routePath = matching<string>(
  'a path that starts with /, has no query, and has * only as its last segment',
  (value) => isName(value) && /^\/[^*?]*(?:(?<=\/)\*)?$/.test(value),
);

/** All but the path. */
export const ROUTE_OPTIONS = {
  method: oneOrMore((value, name) => String(knownMethod(value, name)).toUpperCase()),
  kind: matching<string>('a name of up to 255 characters', isName),
  key: keySources,
  eventId: keySources,
  verify: verifyOption(),
  publicResponse: flag,
  onUnknown: oneOf('repeat', 'check', 'hold'),
  ignore: oneOrMore(placeIn<Volatile>('field', 'query')),
  requireKey: flag,
  repeatable: flag,
  window: or('forever', duration) as OptionReader<Duration>,
  wait: or(0, delay) as OptionReader<Duration>,
  notApplied: statusList,
  applied: statusList,
  maxBodyMib: wholeNumber(1, MAX_BODY_MIB),
};

/** Members that do not go together. A `transactional` route has no unknown outcomes to plan for. */
export function* faultsOfRoute(route: RouteSettings, transactional = false): Generator<string> {
  const { path, key, onUnknown, repeatable } = route;
  const eventId = eventIdOf(route);
  if (key && eventId) yield 'has both "key" and "eventId"; choose one';
  if (eventId && !onUnknown && !transactional)
    yield 'needs "onUnknown": repeat, check or hold, to say what a redelivery does after an unknown outcome';
  if (onUnknown && !eventId) yield 'has "onUnknown" but no "eventId"';
  if (route.publicResponse && !eventId) yield 'has "publicResponse" but no "eventId"';
  if (eventId && repeatable !== undefined)
    yield 'has an "eventId", so say "onUnknown: repeat", not "repeatable"';
  const both = route.applied?.find((status) => route.notApplied?.includes(status));
  if (both) yield `lists ${both} under both "applied" and "notApplied"`;
  if (path === undefined) return;

  const segments = path.split('/');
  const listed = (key ?? eventId ?? []).flatMap((source) => ('param' in source ? `:${source.param}` : []));
  for (const wanted of listed) if (!segments.includes(wanted)) yield `has no ${wanted} in its path`;
  // Two senders behind one pattern may both number their events from 1.
  const unlisted = eventId && segments.find((part) => part.startsWith(':') && !listed.includes(part));
  if (unlisted) yield `needs { param: ${unlisted.slice(1)} } in "eventId", to keep each one's events apart`;
}
