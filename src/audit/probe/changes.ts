/** Counts effects by comparing two readings of an API's state. No I/O. */

import { wordsOf } from '../document/endpoint.js';
import { isNode, listOf, nodeOf } from '../document/files.js';
import { counted } from '../report/wording.js';

export interface StateChange {
  /** A `list` gained items, a `number` moved, a `text` was added to. Anything `other` was replaced. */
  kind: 'list' | 'number' | 'text' | 'other';
  by: number;
}

/** By the place that changed, such as `GET /orders .data`. */
export type StateChanges = Map<string, StateChange>;

/** Fields that are not counted as effects. Even an idempotent write may update them (RFC 9110, section 9.2.2). */
const BOOKKEEPING =
  /^(?:v|rev|ts)$|\b(?:(?:version|revision|generation|seq|sequence)(?: (?:id|no|num|number))?|update count|etag|timestamp|updated|modified|at|(?:request|trace|correlation) id)$/;
const LOG = /\b(?:audit\w*|history|revisions|versions|changelog)\b/;
const QUANTITY = /\b(?:quantity|qty)$/;
const ENDING = /\b(?:at|until|expir\w+|ends?|due)\b/;
const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;

/** `isCollection` says that items come only from writes, so that a new id counts even when the page is full. */
export function changesBetween(
  before: unknown,
  after: unknown,
  place: string,
  isCollection: boolean,
): StateChanges {
  const changes: StateChanges = new Map();
  const note = (at: string, kind: StateChange['kind'], by = 1): void => {
    if (by !== 0) changes.set(at, { kind, by });
  };

  const compare = (old: unknown, now: unknown, at: string, depth: number): void => {
    if (old === now || depth > 32) return;
    if (Array.isArray(old ?? now) && Array.isArray(now ?? old))
      return compareLists(listOf(old), listOf(now), at, depth);
    if (isNode(old ?? now) && isNode(now ?? old)) {
      const [from, to] = [nodeOf(old), nodeOf(now)];
      const [oldNames, names] = [meaningfulNames(from), meaningfulNames(to)];
      // An object may be a collection by id.
      if (old) note(`${at}.*`, now ? 'list' : 'other', names.length - oldNames.length);
      const others = new Set([...oldNames, ...names]);
      for (const name of Object.keys(to)) {
        const hours = from[name] === to[name] ? undefined : hoursAhead(name, to[name]);
        if (hours === undefined) continue;
        // A repeated renewal adds hours or days to an expiry. An expiry that is only set again moves by seconds, which round to 0.
        note(`${at}.${name}(hours)`, 'number', Math.round(hours - (hoursAhead(name, from[name]) ?? 0)));
        others.delete(name);
      }
      for (const name of others) compare(from[name], to[name], `${at}.${name}`, depth + 1);
      return;
    }
    if (isTime(now)) return;
    const [from, to] = [numberOf(old ?? 0), numberOf(now ?? 0)];
    if (from !== undefined && to !== undefined) return note(at, 'number', to - from);
    const [start, text] = [old ?? '', now];
    if (
      typeof start === 'string' &&
      typeof text === 'string' &&
      (text.startsWith(start) || text.endsWith(start))
    ) {
      return note(at, 'text', text.length - start.length);
    }
    note(at, 'other');
  };

  const compareLists = (old: unknown[], now: unknown[], at: string, depth: number): void => {
    // A cart adds a line for the first request, and raises that line's quantity for the second.
    const labels = new Set(now.map(labelOf));
    if (old.every((item) => labels.has(labelOf(item))))
      note(`${at}[].quantity`, 'number', totalQuantity(now) - totalQuantity(old));

    const known = new Map(old.map((item) => [idOf(item), item]));
    const growth = now.length - old.length;
    if (known.has(undefined) || known.size < old.length || now.some((item) => idOf(item) === undefined)) {
      if (growth !== 0) return note(at, 'list', growth);
      // With no ids, a full page that moved on cannot be told from an item that was edited.
      return note(
        at,
        'other',
        JSON.stringify(old, dropBookkeeping) === JSON.stringify(now, dropBookkeeping) ? 0 : 1,
      );
    }
    const added = now.filter((item) => !known.has(idOf(item))).length;
    note(at, 'list', isCollection && depth <= 2 && added > 0 ? Math.max(added, growth) : growth);
    for (const item of now) {
      const id = idOf(item);
      if (known.has(id)) compare(known.get(id), item, `${at}[${id}]`, depth + 1);
    }
  };

  compare(before, after, `${place} `, 0);
  return changes;
}

/** Keeps the changes at the places that one write is known to change, `unit`. The rest come from other traffic. */
export function atPlacesOf(unit: StateChanges, changes: StateChanges): StateChanges {
  return where(changes, (_change, place) => unit.has(place));
}

export function where(
  changes: StateChanges,
  test: (change: StateChange, place: string) => boolean,
): StateChanges {
  return new Map([...changes].filter(([place, change]) => test(change, place)));
}

export function quantities(changes: StateChanges): StateChanges {
  return where(changes, ({ kind }) => kind !== 'other');
}

/** Whether a collection gained an item, as opposed to a list inside one resource. */
export function isInsert(changes: StateChanges): boolean {
  return [...changes].some(([place, { kind, by }]) => kind === 'list' && by > 0 && !/\} |\[/.test(place));
}

export function withoutLogs(changes: StateChanges): StateChanges {
  return where(changes, (_change, place) => !LOG.test(wordsOf(place.slice(place.lastIndexOf(' ')))));
}

/** How many writes `changes` amounts to, given that one write does `unit`. */
export function effectsIn(changes: StateChanges, unit: StateChanges): number {
  const times = [...quantities(unit)].map(([place, { by }]) => Math.abs((changes.get(place)?.by ?? 0) / by));
  return Math.round(Math.max(0, ...times));
}

export function describeChanges(changes: StateChanges): string {
  const shown = [...changes].slice(0, 3).map(([place, { kind, by }]) => {
    const size = Number(Math.abs(by).toPrecision(12));
    const name = place.replace(/\.\*$/, '').trim();
    if (kind === 'other') return `${name} changed`;
    if (kind === 'number') return `${name} ${by > 0 ? 'rose' : 'fell'} by ${size}`;
    return `${name} ${by > 0 ? 'gained' : 'lost'} ${counted(size, kind === 'list' ? 'item' : 'character')}`;
  });
  return shown.join(', ') + (changes.size > shown.length ? ' and more' : '') || 'no change';
}

/** A resource's id: its member `name`, or else one of the usual ones. */
export function idOf(value: unknown, name = 'id'): string | undefined {
  const { [name]: named, id, _id, uuid } = nodeOf(value);
  const found = named ?? id ?? _id ?? uuid;
  return typeof found === 'string' || typeof found === 'number' ? String(found) : undefined;
}

/** What tells an item from its neighbours: its id, or else its first text, such as a SKU. */
function labelOf(item: unknown): unknown {
  return idOf(item) ?? Object.values(nodeOf(item)).find((value) => typeof value === 'string');
}

function totalQuantity(items: unknown[]): number {
  const fields = items.flatMap((item) => Object.entries(nodeOf(item)));
  const values = fields
    .filter(([name]) => QUANTITY.test(wordsOf(name)))
    .map(([, value]) => numberOf(value) ?? 0);
  // Sorted, since a floating-point sum depends on the order.
  return values.sort((a, b) => a - b).reduce((sum, value) => sum + value, 0);
}

/** The hours until `value`, if it is a time more than a day ahead. A nearer time may only record when a request came. */
function hoursAhead(name: string, value: unknown): number | undefined {
  let ms = typeof value === 'string' && /^\d{4}-\d\d-\d\d/.test(value) ? Date.parse(value) : Number.NaN;
  // In seconds or in milliseconds.
  if (typeof value === 'number' && ENDING.test(wordsOf(name))) ms = value < 1e11 ? value * 1000 : value;
  const aheadMs = ms - Date.now();
  return aheadMs > DAY_MS && aheadMs < 36_500 * DAY_MS ? aheadMs / HOUR_MS : undefined;
}

function meaningfulNames(node: object): string[] {
  return Object.keys(node).filter((name) => !BOOKKEEPING.test(wordsOf(name)));
}

function dropBookkeeping(name: string, value: unknown): unknown {
  return BOOKKEEPING.test(wordsOf(name)) || isTime(value) ? undefined : value;
}

function numberOf(value: unknown): number | undefined {
  if (typeof value === 'string') return /^-?\d+(?:\.\d+)?$/.test(value) ? Number(value) : undefined;
  return typeof value === 'number' || typeof value === 'boolean' ? Number(value) : undefined;
}

function isTime(value: unknown): boolean {
  if (typeof value === 'string') return /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d\S*$/.test(value);
  return typeof value === 'number' && [value, value * 1000].some((ms) => Math.abs(ms - Date.now()) < DAY_MS);
}
