/** Two clocks that run on different machines may drift apart by this much between two readings. */
const DRIFT_MS = 1;

/** How far the store's clock is ahead of this process's monotonic one. */
export interface Offset {
  least: number;
  most: number;
}

/** Narrows `known` by a reading of the store's clock, made between two of ours. After a jump it starts again. */
export function offsetAfter(
  known: Offset | undefined,
  storeTime: number,
  sentAt: number,
  answeredAt: number,
): Offset {
  // The store rounds its time down to a millisecond.
  const read = { least: storeTime - answeredAt, most: storeTime + 1 - sentAt };
  if (!known) return read;
  const least = Math.max(read.least, known.least - DRIFT_MS);
  const most = Math.min(read.most, known.most + DRIFT_MS);
  return least <= most ? { least, most } : read;
}
