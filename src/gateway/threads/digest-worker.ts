/** The thread that fingerprints large request bodies. */
import { bufferOf } from '../../base/bytes.js';
import { digestRequest, type RequestDigest } from '../../http/fingerprint.js';
import type { Volatile } from '../../http/volatile.js';
import { bodyOf, type SentRequest } from '../../http/whole-request.js';
import { offer } from './thread.js';

const methods = {
  digest({ head, bytes, maxBodyBytes }: SentRequest, ignore: readonly Volatile[] | undefined): RequestDigest {
    // A Buffer arrives as a plain Uint8Array.
    return digestRequest(head, bodyOf({ head, bytes: bufferOf(bytes), maxBodyBytes }), ignore);
  },
};

export type DigestMethods = typeof methods;

offer(methods);
