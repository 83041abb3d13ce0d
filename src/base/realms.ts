/**
 * Recognises built-in objects from any realm. Jest runs code in a realm of its own, where `instanceof` fails for
 * whatever Node itself has made, such as an error of `fs` or a date from `structuredClone`.
 */

type BuiltIn =
  'ArrayBuffer' | 'Blob' | 'Date' | 'Error' | 'Map' | 'Promise' | 'RegExp' | 'Set' | 'Uint8Array';

export function isA<Name extends BuiltIn>(
  value: unknown,
  name: Name,
): value is InstanceType<(typeof globalThis)[Name]> {
  if (value instanceof globalThis[name]) return true;
  if (typeof value !== 'object' || value === null || value instanceof Object) return false;
  const tag = Object.prototype.toString.call(value).slice('[object '.length, -1);
  return tag === name || (tag === 'DOMException' && name === 'Error');
}

/** Whether the objects with this prototype are literals, or have no prototype at all. */
export function isPlainPrototype(prototype: object | null): boolean {
  if (prototype === Object.prototype || prototype === null) return true;
  return Object.getPrototypeOf(prototype) === null && prototype.constructor?.name === 'Object';
}
