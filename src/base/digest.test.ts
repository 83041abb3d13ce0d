import { expect, test } from 'vitest';
import { digest, digestParts } from './digest.js';

test.for([0, 16_371, 16_372, 16_373, 16_374, 16_375, 100_000])(
  'parts with a body of %i bytes are digested as their lengths and bytes, end to end',
  (size) => {
    const body = Buffer.alloc(size, 'x');
    const length = Buffer.alloc(4);
    length.writeUInt32BE(size);
    expect(digestParts(['é!', body])).toBe(
      digest(Buffer.concat([Buffer.from('\0\0\0\x03é!'), length, body])),
    );
  },
);
