/**
 * The proof that bytes never landed and never will. Its three steps count only in this order:
 *
 * 1. A finalized block is past their lifetime.
 * 2. After that, a node which has reached that block has no status for them.
 * 3. That node's history covers their whole lifetime. A pruned ledger and a storage error both look like null.
 */
import type { ChainNode } from '../node.js';
import { readNonce } from './accounts.js';
import { resultOf, type SolanaOp, type SolanaResult, type SolanaSigned } from './types.js';

/** Blocks past `lastValidBlockHeight`. Nodes have differed on where exactly a blockhash ends. */
const MARGIN_BLOCKS = 10;
/** A node keeps the statuses of its last 300 rooted slots in memory, whatever its ledger holds. */
const STATUS_CACHE_SLOTS = 300;
const BLOCKS_AT_ONCE = 32;
/** For one operation in one pass. The search goes on from there in the next. */
const MAX_PAGES = 8;

/** Where the bytes could last have landed: at or before `slot`, and at or below `height` if that is known. */
export interface LifetimeEnd {
  slot: number;
  height?: number;
}

interface SolanaBlock<Transactions> {
  parentSlot: number;
  blockHeight: number | null;
  signatures: string[];
  transactions: Transactions;
}

/** Step 1. Undefined while they can still land. */
export async function endOfLife(node: ChainNode, signed: SolanaSigned): Promise<LifetimeEnd | undefined> {
  if (signed.nonce) {
    const { slot, value } = await readNonce(node, signed.nonce.account, 'finalized');
    // Before that slot, another value may be an older one.
    return slot >= signed.slot && value !== signed.nonce.value ? { slot } : undefined;
  }
  // One call, so that the height and the slot are of the same block.
  const finalized = await node.read<{ absoluteSlot: number; blockHeight: number }>('getEpochInfo', {
    commitment: 'finalized',
  });
  const height = (signed.lastValidBlockHeight as number) + MARGIN_BLOCKS;
  return finalized.blockHeight > height ? { slot: finalized.absoluteSlot, height } : undefined;
}

/** Steps 2 and 3, for bytes whose status came back null from a node at `nodeSlot`. Undefined if there is no proof. */
export async function proveAbsent(
  node: ChainNode,
  op: SolanaOp,
  end: LifetimeEnd,
  nodeSlot: number,
): Promise<'absent' | SolanaResult | undefined> {
  if (!(nodeSlot >= end.slot)) return undefined;
  return nodeSlot - op.newest.slot < STATUS_CACHE_SLOTS
    ? 'absent'
    : searchBlocks(node, op, end).catch(() => undefined);
}

/** Reads the lifetime's finalized blocks. Each must name the last as its parent, so none can be missing unnoticed. */
async function searchBlocks(
  node: ChainNode,
  op: SolanaOp,
  end: LifetimeEnd,
): Promise<'absent' | SolanaResult | undefined> {
  const { hash, slot: signedAt } = op.newest;
  let last = op.memory.searched?.hash === hash ? op.memory.searched.slot : signedAt;
  for (let page = 0; page < MAX_PAGES; page++) {
    if (last >= end.slot) return 'absent';
    const options = { commitment: 'finalized' };
    const slots = await node.read<number[]>('getBlocksWithLimit', last + 1, BLOCKS_AT_ONCE, options);
    if (slots.length === 0) return undefined;
    const blocks = await Promise.all(slots.map((slot) => readBlock(node, slot, 'signatures')));
    for (const [at, block] of blocks.entries()) {
      const slot = slots[at] as number;
      if (block?.signatures.includes(hash)) return resultIn(node, slot, hash);
      if (!block || !(block.parentSlot <= last)) return undefined;
      if (end.height !== undefined && (block.blockHeight ?? 0) >= end.height) return 'absent';
      last = slot;
      op.memory.searched = { hash, slot };
    }
  }
  return undefined;
}

async function resultIn(node: ChainNode, slot: number, hash: string): Promise<SolanaResult | undefined> {
  type Entry = { transaction: { signatures: string[] }; meta: { err: unknown } | null };
  const block = await readBlock<Entry[]>(node, slot, 'accounts');
  const meta = block?.transactions.find((entry) => entry.transaction.signatures[0] === hash)?.meta;
  return meta ? resultOf(hash, slot, meta.err) : undefined;
}

function readBlock<T>(
  node: ChainNode,
  slot: number,
  transactionDetails: string,
): Promise<SolanaBlock<T> | null | undefined> {
  const options = {
    commitment: 'finalized',
    transactionDetails,
    rewards: false,
    maxSupportedTransactionVersion: 1,
  };
  return node.read<SolanaBlock<T> | null>('getBlock', slot, options).catch(() => undefined);
}
