import type { IncomingMessage, ServerResponse } from 'node:http';

/**
 * Makes it quick to add properties to Express's request and response. It changes nothing that a program can rely on.
 *
 * Express replaces the prototype of each. After that V8 copies the object's whole layout for every property that is
 * added, and we add a dozen, which took a quarter of a request's time. Once an object has had a property deleted, V8
 * keeps its properties in a hash table instead. That would slow down the objects of other frameworks, so they are left alone.
 */
export function prepareForNewProperties(request: IncomingMessage, response: ServerResponse): void {
  if (!('app' in response)) return;
  reinsert(request, 'httpVersion');
  reinsert(response, 'sendDate');
}

function reinsert(object: object, name: string): void {
  const property = Object.getOwnPropertyDescriptor(object, name);
  if (property && Reflect.deleteProperty(object, name)) Object.defineProperty(object, name, property);
}
