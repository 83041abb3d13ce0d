/** What the commands print, and how they are stopped. */
import { isA } from '../base/realms.js';
import type { Log } from '../gateway/log.js';

export const log: Log = (entry) => console.error(JSON.stringify({ time: new Date(), ...entry }));

/** Text for a terminal. Keys come from clients, and must not move the cursor or reorder a line. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (character) => {
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  });
}

export function printableLines(text: string): string {
  return text.split(/\r?\n/).map(printable).join('\n');
}

export function table(rows: string[][]): string {
  const cells = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of cells) row.forEach((cell, at) => (widths[at] = Math.max(widths[at] ?? 0, cell.length)));
  return cells
    .map((row) =>
      row
        .map((cell, at) => cell.padEnd(widths[at] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

/** A table of these members of each item, under headings such as `CREATED` for `createdAt`. Undefined if there are no items. */
export function listing<Item>(items: Item[], members: readonly (keyof Item & string)[]): string | undefined {
  if (items.length === 0) return undefined;
  const headings = members.map((name) => name.replace(/At$/, '').replace(/[A-Z]/g, ' $&').toUpperCase());
  const cellOf = (value: unknown = ''): string =>
    isA(value, 'Date') ? value.toISOString() : [value].flat().join('; ');
  return table([headings, ...items.map((item) => members.map((name) => cellOf(item[name])))]);
}

/** The first `limit` items, or with 0 all. If there are more it says so, and `advice` tells how to see them. */
export async function* upTo<T>(limit: number, items: AsyncIterable<T>, advice: string): AsyncIterable<T> {
  let count = 0;
  for await (const item of items) {
    if (limit > 0 && count++ === limit)
      return console.error(`There are more than these ${limit}. Narrow the filter, or ${advice}.`);
    yield item;
  }
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** A terminal signals the whole process group and `npm` passes the signal on, so one Ctrl-C arrives twice. */
const ECHO_MS = 500;

/** Resolves on SIGTERM or SIGINT. Another one after that ends the process at once. */
export function stopSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    let firstAt: number | undefined;
    const onSignal = (signal: NodeJS.Signals): void => {
      firstAt ??= performance.now();
      if (performance.now() - firstAt > ECHO_MS) process.exit(1);
      resolve(signal);
    };
    process.on('SIGTERM', onSignal).on('SIGINT', onSignal);
  });
}
