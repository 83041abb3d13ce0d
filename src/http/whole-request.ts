import type { ReserveMemory } from '../ledger/front.js';
import { type Body, parseBody } from './body.js';
import { codingsOf, decode } from './content-coding.js';
import { type RequestHead, requestHeader } from './messages.js';

/** A request that has arrived whole. */
export interface WholeRequest {
  head: RequestHead;
  /** Its body, as it was sent. What it decompresses or parses to is never kept, since that may be far larger. */
  bytes: Buffer;
  maxBodyBytes: number;
  arrivedAtMs: number;
  reserveMemory: ReserveMemory | undefined;
}

/** As much of it as its body's reading depends on. */
export type SentRequest = Pick<WholeRequest, 'head' | 'bytes' | 'maxBodyBytes'>;

export function isCompressed({ head }: WholeRequest): boolean {
  return codingsOf(requestHeader(head, 'content-encoding')).length > 0;
}

export function bodyAsSent({ head, bytes }: SentRequest): Body {
  return parseBody(requestHeader(head, 'content-type'), bytes);
}

/** The body, decompressed. One that cannot be decompressed within the limit is given as it was sent. */
export function bodyOf(whole: SentRequest): Body & { isTooLarge?: true } {
  const { head, bytes, maxBodyBytes } = whole;
  const output = decode(bytes, codingsOf(requestHeader(head, 'content-encoding')), maxBodyBytes);
  if (typeof output !== 'string') return parseBody(requestHeader(head, 'content-type'), output);
  if (output === 'too-large') return { ...bodyAsSent(whole), isTooLarge: true };
  return {
    ...bodyAsSent(whole),
    obstacle: 'the body is corrupt, or not compressed with gzip, deflate or Brotli',
  };
}
