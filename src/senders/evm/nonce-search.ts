/** Finding what used a nonce. That it is used and that our hashes have no receipt proves nothing: nodes lag and forget. */
import type { ChainView, MinedTransaction } from './chain-view.js';

/** The limit for one nonce in one pass. The next pass goes on from there. */
const MAX_SCANNED_BLOCKS = 64;

/** Something in a block that used the nonce. */
export interface NonceUse {
  height: number;
  transaction: MinedTransaction;
  /** The transaction is another account's, and carries an EIP-7702 authorization of ours. */
  byAuthorization: boolean;
}

interface NonceSearch {
  nonce: number;
  /** A height at which it was probably still unused. */
  from: number;
  /** A height at which it is known to be used. */
  upTo: number;
  /** How far an earlier scan got, which this one moves on. */
  cursor: { scannedTo?: number };
}

/**
 * Undefined if this node cannot show it. That our hashes are not in the block is not enough: a pruned node may give
 * the block with its transactions left out.
 */
export async function findNonceUse(view: ChainView, search: NonceSearch): Promise<NonceUse | undefined> {
  const { nonce } = search;
  const height = await bisect(view, search);
  if (height === undefined) return scan(view, search);
  const transactions = (await view.wholeBlock(height))?.transactions ?? [];
  const sent = sentOn(view, transactions, nonce);
  const transaction =
    sent ??
    transactions.find((item) => item.authorizationList?.some((entry) => Number(entry.nonce) === nonce));
  return transaction && { height, transaction, byAuthorization: !sent };
}

/** The block before which the nonce was unused, and after which it was used. Needs the state at old blocks. */
async function bisect(view: ChainView, { nonce, from, upTo }: NonceSearch): Promise<number | undefined> {
  const isUsed = async (height: number): Promise<boolean | undefined> => {
    const count = await view.count(height);
    return count === undefined ? undefined : count > nonce;
  };
  if (!(await isUsed(upTo))) return undefined;
  let [low, high] = [Math.min(from, upTo), upTo];
  // The nonce may have been used before `from`, if the node that gave that height lagged. A block with no state
  // counts as unused for now, and the last line checks that.
  for (let step = 1; await isUsed(low); step *= 2) {
    if (low === 0) return undefined;
    [low, high] = [Math.max(0, low - step), low];
  }
  while (high - low > 1) {
    const middle = (low + high) >>> 1;
    if (await isUsed(middle)) high = middle;
    else low = middle;
  }
  return (await isUsed(low)) === false ? high : undefined;
}

/** Most nodes keep blocks for far longer than state. This finds only a transaction. */
async function scan(
  view: ChainView,
  { nonce, from, upTo, cursor }: NonceSearch,
): Promise<NonceUse | undefined> {
  const start = cursor.scannedTo ?? from;
  const end = Math.min(upTo, start + MAX_SCANNED_BLOCKS);
  for (let height = start; height <= end; height++) {
    const block = await view.wholeBlock(height);
    if (!block) return undefined;
    const transaction = sentOn(view, block.transactions, nonce);
    if (transaction) return { height, transaction, byAuthorization: false };
    cursor.scannedTo = height;
  }
  // The next scan starts over, in case a reorg put it in a block that had been read.
  if (end === upTo) cursor.scannedTo = undefined;
  return undefined;
}

function sentOn(
  view: ChainView,
  transactions: MinedTransaction[],
  nonce: number,
): MinedTransaction | undefined {
  return transactions.find(
    (item) => item.from.toLowerCase() === view.address && Number(item.nonce) === nonce,
  );
}
