/** The ways in which common servers read a request's path. A spelling that we missed would go unprotected. */
import { posix } from 'node:path';
import { pathOf, type RequestHead } from './messages.js';

/** Decoded, and with the empty ones left out. */
export type Segments = string[];

/** A request's target may be a whole URL, or end in a fragment. Frameworks route it by its path all the same. */
const AROUND_PATH = /^[a-z][a-z\d+.-]*:\/\/[^/#]*|#.*/gi;
/** Decoded by hand, since the usual functions throw for a malformed escape, and thousands of throws take seconds. */
const ESCAPES = /(?:%[\da-f]{2})+/gi;
/** An unusual path has up to 200 readings, so a longer one is refused unread. */
const MAX_UNUSUAL_LENGTH = 1024;
const FORMAT = /\.(?:json|xml)$/i;
const UNUSUAL = /[;\\]|%(?:2e|2f|5c|00|3b)|\/\./i;

/** What some servers do to a path before they route it. */
const REWRITES: [RegExp, string][] = [
  // WSGI servers, and nginx where it passes on a path of its own
  [/%2f/gi, '/'],
  // IIS, and whatever parses the target as a WHATWG URL
  [/\\|%5c/gi, '/'],
  // Tomcat, Jetty and Spring drop each segment's parameters
  [/(?:;|%3b)[^/]*/gi, ''],
  // Servers that keep the path as a C string
  [/%00.*/g, ''],
];

export function rawPathOf(head: RequestHead): string {
  return pathOf(head).replace(AROUND_PATH, '');
}

export function segmentsOf(path: string): Segments {
  return path
    .split('/')
    .filter(Boolean)
    .map((segment) =>
      segment.replace(ESCAPES, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString()),
    );
}

export function isTooOdd(path: string): boolean {
  return path.length > MAX_UNUSUAL_LENGTH && UNUSUAL.test(path);
}

/**
 * The other paths that a server which normalises its paths may take this one for. None for an ordinary path. Dots that
 * climb above the root are dropped, as servers do.
 */
export function normalisedPaths(path: string): string[] {
  if (!UNUSUAL.test(path)) return [];
  const spellings = new Set([path.replace(/%2e/gi, '.')]);
  for (const [pattern, replacement] of REWRITES)
    for (const spelling of Array.from(spellings)) spellings.add(spelling.replace(pattern, replacement));
  // In `/a//../b`, the dots undo either `a` or the empty segment.
  return [
    ...new Set([...spellings].flatMap((spelling) => [posix.normalize(spelling), withoutDots(spelling)])),
  ];
}

/**
 * The path without what frameworks allow around a route: white space, a front controller such as `/index.php`, a
 * format such as `.json` (Rails, Spring), or a leading `//host`, which `new URL` takes for no part of the path.
 */
export function undecoratedPaths(path: string): string[] {
  if (!/[.%]|^\/\//.test(path)) return [];
  const trimmed = path
    .replace(/%2e/gi, '.')
    .replace(/(?<=\/)(?:%20|%0[9ad])+|(?<!%20|%0[9ad])(?:%20|%0[9ad])+(?=\/|$)/gi, '');
  const starts = [trimmed, trimmed.replace(/\/[^/]*\.php(?=\/)/i, ''), trimmed.replace(/^\/\/+[^/]*/, '')];
  return [...starts, ...starts.map((start) => start.replace(/\.[^./]*\/*$/, ''))];
}

/** The other patterns for a path that the owner gave with a format or a script in it, such as `/pay.json` or `/pay.php`. */
export function undecoratedPatterns(path: string): Segments[] {
  const others = [path.replace(FORMAT, ''), path.replace(/\/[^/]*\.php(?=\/)/i, '')];
  // PHP runs a script for any path below it, and servers are often set to add the extension.
  if (/\.php$/i.test(path)) others.push(`${path}/*`, path.slice(0, -'.php'.length));
  return others.filter((other) => other !== path).map(segmentsOf);
}

/** A parameter as frameworks that allow a format or white space hand it over: `42.json` names the same order as `42`. */
export function undecoratedValue(value: string): string {
  return value.trim().replace(FORMAT, '') || value;
}

/** The parameters that `pattern` captures, if it matches. Case is ignored, as many frameworks do. */
export function match(pattern: Segments, segments: Segments): Record<string, string> | undefined {
  const params: Record<string, string> = {};
  for (const [index, expected] of pattern.entries()) {
    const segment = segments[index];
    if (expected === '*') return params;
    if (segment === undefined) return undefined;
    if (expected.startsWith(':')) params[expected.slice(1)] = segment;
    else if (expected.toLowerCase() !== segment.toLowerCase()) return undefined;
  }
  return pattern.length === segments.length ? params : undefined;
}

/** Whether any common server could take `path` for `target`, or for something below it. */
export function mayReach(path: string, target: string): boolean {
  if (isTooOdd(path)) return true;
  const patterns = [segmentsOf(target), ...undecoratedPatterns(target)].map((pattern) => [...pattern, '*']);
  return [path, ...normalisedPaths(path)]
    .flatMap((each) => [each, ...undecoratedPaths(each)])
    .map(segmentsOf)
    .some((segments) => patterns.some((pattern) => match(pattern, segments)));
}

/** Resolves dots as RFC 3986 does, where an empty segment counts. */
function withoutDots(path: string): string {
  const kept: string[] = [];
  for (const segment of path.split('/').slice(1)) {
    if (segment === '..') kept.pop();
    else if (segment !== '.') kept.push(segment);
  }
  return `/${kept.join('/')}`;
}
