import { MAX_VALUE_DEPTH } from './value-codec.js';

/** A larger value may be too large to store, and a heap that just holds it has no room for another. */
const MAX_VALUES = 20_000;

interface Room {
  values: number;
}

/**
 * A copy of `value` if it is small and only what JSON can hold, and else undefined. Such a copy is what the value's
 * encoding would decode to, and takes less than half the time.
 */
export function plainCopy(value: unknown): unknown {
  try {
    return copyOf(value, 0, { values: MAX_VALUES });
  } catch {
    return undefined; // A getter threw, which the encoder will report.
  }
}

function copyOf(value: unknown, depth: number, room: Room): unknown {
  if (room.values-- === 0) return undefined;
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return value;
  // Adding zero drops the sign of -0, as its text does.
  if (typeof value === 'number') return Number.isFinite(value) ? value + 0 : undefined;
  if (typeof value !== 'object' || depth >= MAX_VALUE_DEPTH) return undefined;
  return Array.isArray(value) ? copyItems(value, depth + 1, room) : copyMembers(value, depth + 1, room);
}

function copyItems(items: unknown[], depth: number, room: Room): unknown[] | undefined {
  const copy: unknown[] = [];
  for (let at = 0; at < items.length; at++) {
    const item = copyOf(items[at], depth, room);
    if (item === undefined) return undefined;
    copy.push(item);
  }
  return copy;
}

function copyMembers(value: object, depth: number, room: Room): object | undefined {
  if (Object.getPrototypeOf(value) !== Object.prototype || 'toJSON' in value) return undefined;
  const copy: Record<string, unknown> = {};
  for (const name of Object.keys(value)) {
    const member = copyOf((value as typeof copy)[name], depth, room);
    if (member === undefined || name === '__proto__') return undefined;
    copy[name] = member;
  }
  return copy;
}
