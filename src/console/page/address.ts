/** Which page is shown, and with which filter. It is all in the address, so that a link shows the same to a colleague. */
import { Shared } from './shared.js';

/** `visit` changes when a page is opened afresh, and stays when it only changes its own query. */
export const address = new Shared(read(0));

export function visitAddress(): void {
  address.set(read(address.value.visit + 1));
}

/** Keeps the page mounted, and with it the focus and the selection. */
export function setQuery(fields: Record<string, string | undefined>): void {
  const given = Object.entries(fields).filter((field): field is [string, string] => Boolean(field[1]));
  const hash = `${address.value.path}?${new URLSearchParams(given).toString()}`;
  if (hash !== location.hash) history.pushState(null, '', hash);
  address.set(read(address.value.visit));
}

function read(visit: number): { path: string; query: URLSearchParams; visit: number } {
  const [path = '', ...query] = location.hash.split('?');
  return { path, query: new URLSearchParams(query.join('?')), visit };
}
