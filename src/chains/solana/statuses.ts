import type { ChainNode } from '../node.js';
import type { InContext, SolanaOp } from './terms.js';

const MAX_SIGNATURES = 256;

export interface Status {
  slot: number;
  err: unknown;
  confirmationStatus: 'processed' | 'confirmed' | 'finalized' | null;
}

/** `status` is what the node said of an operation's newest bytes, when its own slot was `nodeSlot`. */
export interface StatusReading {
  status: Status | null;
  nodeSlot: number;
}

export async function readStatuses(
  node: ChainNode,
  ops: SolanaOp[],
  searchTransactionHistory: boolean,
): Promise<Map<SolanaOp, StatusReading>> {
  const readings = new Map<SolanaOp, StatusReading>();
  const read = async (some: SolanaOp[]): Promise<void> => {
    const { context, value } = await node.read<InContext<(Status | null)[]>>(
      'getSignatureStatuses',
      some.map((op) => op.newest.hash),
      { searchTransactionHistory },
    );
    if (value.length !== some.length) throw new Error(`${node.origin} left signatures out of its answer.`);
    some.forEach((op, at) => readings.set(op, { status: value[at] ?? null, nodeSlot: context.slot }));
  };
  const pages = Math.ceil(ops.length / MAX_SIGNATURES);
  await Promise.all(
    Array.from({ length: pages }, (_, page) =>
      read(ops.slice(page * MAX_SIGNATURES, (page + 1) * MAX_SIGNATURES)),
    ),
  );
  return readings;
}
