/**
 * A body parser that runs first keeps only its reading of the bytes: rounded numbers, or files moved to disk. So the
 * bytes of a request that may have a key are copied as they arrive, on Node's own diagnostics channel.
 */
import { subscribe } from 'node:diagnostics_channel';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { mayBeKeyed } from '../../http/identify.js';
import { MIB, pathOf } from '../../http/messages.js';
import { joined } from '../../http/node-io.js';
import { findRoute, type Route } from '../../http/routes.js';
import { isExempt, type Rules } from '../../http/rules.js';
import type { Ledger } from '../../ledger/front.js';
import { BodyDropped } from '../core/guard.js';

/** For all the bodies together that are kept only because we do not know their route's path. */
const MAX_GUESSED_BYTES = 16 * MIB;
const MAX_LEARNT_PATHS = 1000;

interface Tap {
  /** Undefined once they have been dropped. */
  chunks: Buffer[] | undefined;
  bytes: number;
  ended: boolean;
  path: string;
}

const TAP = Symbol('retrysafe.body');
type Tapped = IncomingMessage & { [TAP]?: Tap };

/** What the middleware on one ledger may need. */
interface Interest {
  /** Keys that show in the head, wherever it is sent. A thousand routes on one header are one entry. */
  inHead: Map<string, Rules>;
  /** Other keys, on routes whose path we know. */
  routes: Route[];
  /** Other keys, on routes that a framework will pick. Any write might be for one of them. */
  anywhere: Map<string, Rules>;
}

const interests = new Map<Ledger, Interest>();
const guessed = { taps: new Set<Tap>(), bytes: 0 };
/** Where a guessed body was dropped and then needed. Its retry is no guess. */
const learntPaths = new Set<string>();
let isSubscribed = false;

/** Until the ledger closes, copies the bodies that these routes may need. */
export function tapBodiesFor(ledger: Ledger, routes: Route[]): void {
  if (!isSubscribed) subscribe('http.server.request.start', onRequest);
  isSubscribed = true;
  const interest: Interest = interests.get(ledger) ?? { inHead: new Map(), routes: [], anywhere: new Map() };
  interests.set(ledger, interest);
  const add = (to: Map<string, Rules>, rules: Rules): unknown =>
    to.set(JSON.stringify([rules.key, rules.verify?.header, rules.anyMethod, rules.maxBodyBytes]), rules);
  for (const route of routes) {
    const { rules } = route;
    const showsInHead = rules.verify
      ? rules.verify.header !== undefined
      : rules.key.every((source) => 'header' in source || 'query' in source);
    if (showsInHead) add(interest.inHead, rules);
    else if (route.segments[0] === '*') add(interest.anywhere, rules);
    else interest.routes.push(route);
    if (rules.otherwise) add(interest.inHead, rules.otherwise);
  }
}

/** All that the request held, or `undefined` within if that was over `maxBytes`. Nothing if it was not seen whole. */
export function tappedBody(request: Tapped, maxBytes: number): { body: Buffer | undefined } | undefined {
  const tap = request[TAP];
  if (tap && tap.bytes > maxBytes) return { body: undefined };
  return tap?.ended && tap.chunks ? { body: joined(tap.chunks) } : undefined;
}

/** For a body that is needed and cannot be had in another way. Throws if we dropped it, and keeps its retry. */
export function assertNotDropped(request: Tapped): void {
  const tap = request[TAP];
  if (!tap || tap.chunks) return;
  if (learntPaths.size >= MAX_LEARNT_PATHS) learntPaths.clear();
  learntPaths.add(tap.path);
  throw new BodyDropped();
}

function onRequest(message: unknown): void {
  const { request, response } = message as { request: Tapped; response: ServerResponse };
  const head = { method: request.method ?? 'GET', url: request.url ?? '/', headers: request.headers };
  const mayApply = (rules: Rules): boolean => mayBeKeyed(rules, head);
  const likely: Rules[] = [];
  const possible: Rules[] = [];
  for (const [ledger, { inHead, routes, anywhere }] of interests) {
    if (ledger.engine.closing) {
      interests.delete(ledger);
      continue;
    }
    for (const rules of inHead.values()) if (mayApply(rules)) likely.push(rules);
    for (const rules of anywhere.values()) if (mayApply(rules)) possible.push(rules);
    const route = findRoute(
      routes.filter(({ rules }) => !isExempt(rules, head.method)),
      head,
    );
    if (route) likely.push(route.rules);
  }
  const maxBytes = Math.max(0, ...[...likely, ...possible].map((rules) => rules.maxBodyBytes));
  if (maxBytes === 0 || Number(request.headers['content-length']) > maxBytes) return;
  const tap = attachTap(request, pathOf(head), maxBytes);
  if (likely.length > 0 || learntPaths.has(tap.path)) return;
  guessed.taps.add(tap);
  response.once('close', () => drop(tap));
}

function attachTap(request: Tapped, path: string, maxBytes: number): Tap {
  const tap: Tap = { chunks: [], bytes: 0, ended: false, path };
  const push = request.push.bind(request);
  request[TAP] = tap;
  request.push = (chunk: Buffer | null, encoding) => {
    if (chunk === null) tap.ended = true;
    else keep(tap, chunk, maxBytes);
    return push(chunk, encoding);
  };
  return tap;
}

function keep(tap: Tap, chunk: Buffer, maxBytes: number): void {
  tap.chunks?.push(chunk);
  tap.bytes += chunk.length;
  if (guessed.taps.has(tap)) guessed.bytes += chunk.length;
  if (tap.bytes > maxBytes) drop(tap);
  // The largest are the likeliest to be uploads for some other route.
  while (guessed.bytes > MAX_GUESSED_BYTES)
    drop([...guessed.taps].reduce((largest, each) => (each.bytes > largest.bytes ? each : largest)));
}

function drop(tap: Tap): void {
  tap.chunks = undefined;
  if (guessed.taps.delete(tap)) guessed.bytes -= tap.bytes;
}
