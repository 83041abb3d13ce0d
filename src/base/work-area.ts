/** Bytes to work in, which can also be read and written four at a time. They hold whatever was there before. */
export interface WorkArea {
  bytes: Buffer;
  words: DataView;
}

const KEPT_BYTES = 1024 * 1024;
let kept: WorkArea | undefined;

/**
 * At least `size` bytes, which are the caller's only until this is called again. Fresh memory for each request would
 * cost more in page faults and collections than the work done in it.
 */
export function workArea(size: number): WorkArea {
  return size > KEPT_BYTES ? allocate(size) : (kept ??= allocate(KEPT_BYTES));
}

function allocate(size: number): WorkArea {
  const bytes = Buffer.allocUnsafeSlow(size);
  return { bytes, words: new DataView(bytes.buffer) };
}
