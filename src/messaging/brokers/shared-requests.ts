/** Lets the calls of one turn of the event loop share a request to a broker. */
import { setImmediate } from 'node:timers';
import type { OutgoingEvent } from '../outbox/publisher.js';

/** An allowance for the bytes that a broker counts for a message besides its body and headers. */
const OVERHEAD_BYTES = 300;

interface Request<Item, Reply> {
  items: Item[];
  bytes: number;
  reply: Promise<Reply>;
}

/** Adds an item to the next request for `address`. Resolves to that request's reply, and the item's position in it. */
export type AddToRequest<Item, Reply> = (
  address: string,
  item: Item,
  bytes?: number,
) => Promise<[Reply, number]>;

export function sharedRequests<Item, Reply>(
  most: { items: number; bytes: number },
  send: (address: string, items: Item[]) => Promise<Reply>,
): AddToRequest<Item, Reply> {
  const open = new Map<string, Request<Item, Reply>>();

  function newRequest(address: string): Request<Item, Reply> {
    const items: Item[] = [];
    const reply = new Promise(setImmediate).then(() => {
      if (open.get(address)?.items === items) open.delete(address);
      return send(address, items);
    });
    const request = { items, bytes: 0, reply };
    open.set(address, request);
    return request;
  }

  return async (address, item, bytes = 0) => {
    let request = open.get(address);
    if (!request || request.items.length === most.items || request.bytes + bytes > most.bytes)
      request = newRequest(address);
    request.bytes += bytes;
    const at = request.items.push(item) - 1;
    return [await request.reply, at];
  };
}

/** The bytes that an event takes in a request. One that has failed before is sent alone, since it could fail the whole request. */
export function roomFor({ failures, headers }: OutgoingEvent, body: string | Buffer): number {
  if (failures > 0) return Number.POSITIVE_INFINITY;
  return Buffer.byteLength(body) + 2 * JSON.stringify(headers).length + OVERHEAD_BYTES;
}
