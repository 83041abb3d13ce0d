import type { IncomingMessage, ServerResponse } from 'node:http';

/**
 * Express swaps the prototypes of each request and response. V8 then copies such an object's whole layout for every
 * member that it gains, and we add a dozen. Taking a member out and putting it back makes the object a hash table,
 * which saves a quarter of the request's time. It would slow down the objects of any other framework.
 */
export function readyForNewMembers(request: IncomingMessage, response: ServerResponse): void {
  if (!('app' in response)) return;
  putBack(request, 'url');
  putBack(response, 'req');
}

function putBack(object: object, name: string): void {
  const value: unknown = Reflect.get(object, name);
  if (Reflect.deleteProperty(object, name)) Reflect.set(object, name, value);
}
