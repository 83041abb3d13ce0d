import { chunksOf } from '../../base/chunks.js';
import type { ChainNode } from '../node.js';
import type { InContext } from './types.js';

const MAX_SIGNATURES = 256;

export interface SignatureStatus {
  slot: number;
  err: unknown;
  confirmationStatus: 'processed' | 'confirmed' | 'finalized' | null;
}

/** What the node says of each signature, in order, and its own slot when it said so. */
export async function readStatuses(
  node: ChainNode,
  signatures: string[],
  searchTransactionHistory = false,
): Promise<InContext<SignatureStatus | null>[]> {
  const read = async (some: string[]): Promise<InContext<SignatureStatus | null>[]> => {
    type Answer = InContext<(SignatureStatus | null)[]>;
    const { context, value } = await node.read<Answer>('getSignatureStatuses', some, {
      searchTransactionHistory,
    });
    if (value.length !== some.length) throw new Error(`${node.origin} left signatures out of its answer.`);
    return value.map((status) => ({ context, value: status }));
  };
  return (await Promise.all(chunksOf(signatures, MAX_SIGNATURES).map(read))).flat();
}
