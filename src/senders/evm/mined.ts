/** What is done for an operation whose nonce is used. */

import type { ChainView, MinedTransaction } from './chain-view.js';
import { suggestsMovement, tokenTransferOf } from './erc20.js';
import { findNonceUse } from './nonce-search.js';
import { resultOf } from './receipts.js';
import type { EvmIntent, EvmOp, EvmResult, EvmSigned } from './types.js';

export interface Heights {
  head: number;
  /** -1 if the node cannot say. */
  finalized: number;
}

/**
 * Reports the depth of a mined operation, ends it once that is final, or takes it back after a reorg. `canonical`
 * has the blocks that were on this node's chain at its last head, which is an ancestor of this one.
 */
export async function confirm(
  view: ChainView,
  op: EvmOp,
  heights: Heights,
  canonical: Set<string>,
): Promise<void> {
  const { seen } = op.saved;
  const { blockNumber, blockHash } = (seen ?? {}) as Required<EvmResult>;
  // A node that has not reached the block has no opinion of it.
  if (!seen || blockNumber > heights.head) return;
  const isFinal = blockNumber <= heights.finalized;
  if (isFinal || !canonical.has(blockHash)) {
    const block = await view.block(blockNumber);
    if (!block) return;
    if (block.hash !== blockHash) {
      op.memory.sent = undefined;
      op.memory.waitingSince = heights.head;
      if (await op.note({ seen: undefined }))
        op.tell('unseen', `Block ${blockNumber} was reorged.`, seen.hash);
      return;
    }
    canonical.add(blockHash);
  }
  if (isFinal) await op.finish(seen);
  else op.report(seen, heights.head - blockNumber + 1);
}

/** For an operation that has no receipt. It is signed anew only if a finalized block shows what took its nonce. */
export async function explain(view: ChainView, op: EvmOp, heights: Heights): Promise<void> {
  const { memory } = op;
  if ((memory.displacedAt ?? -1) > heights.finalized) return;
  if (memory.displacedAt === undefined && !op.mayLook()) return;
  // The hash in the block may be a replacement that another process signed.
  await op.refresh();
  if (!op.current) return;
  const { nonce, height: from } = op.live[0] as EvmSigned;
  const use = await findNonceUse(view, { nonce, from, upTo: heights.head, cursor: memory });
  memory.displacedAt = undefined;
  if (!use) {
    memory.usedBy ??= heights.head;
    const { finalized } = heights;
    const isFinal =
      memory.usedBy <= finalized || (finalized >= 0 && ((await view.count(finalized)) ?? 0) > nonce);
    const reason = `Nonce ${nonce} is used, and no endpoint has shown by what.`;
    return isFinal ? op.leaveToPerson(reason) : op.doubt(reason);
  }

  const { height, transaction, byAuthorization } = use;
  const own = op.live.find((signed) => signed.hash === transaction.hash);
  if (own) return explainOwn(view, op, own.hash, height, height <= heights.finalized);
  const finding = `Nonce ${nonce} was used by ${byAuthorization ? 'an authorization in ' : ''}${transaction.hash}`;
  const isCancel = !byAuthorization && isEmpty(transaction);
  // A wallet's "speed up" looks like the first, and so does another payment of the same amount.
  const question = isSame(transaction, op.saved.intent)
    ? 'is not ours but has the same payee, value and data'
    : isCancel &&
      "looks like a wallet's cancel. Call cancel to keep it unpaid, or resolve it as not applied to pay it";
  if (height > heights.finalized) {
    memory.displacedAt = height;
    return op.doubt(
      question
        ? `${finding}, which ${question}.`
        : `${finding}. It will be signed anew once block ${height} is final.`,
    );
  }
  if (isCancel && op.saved.cancelled && !isSame(transaction, op.saved.intent)) {
    const blockHash = (await view.wholeBlock(height))?.hash;
    return op.finish({ hash: transaction.hash, status: 'cancelled', nonce, blockNumber: height, blockHash });
  }
  if (question) return op.leaveToPerson(`${finding}, which ${question}.`);
  memory.scannedTo = memory.waitingSince = memory.usedBy = undefined;
  await op.signAnew(`${finding}, in block ${height}, which is final.`);
}

/** For one of the operation's own transactions, which is in the block at `height` and has given no result. */
async function explainOwn(
  view: ChainView,
  op: EvmOp,
  hash: string,
  height: number,
  isFinal: boolean,
): Promise<void> {
  const inBlock = (await view.receipts(height))?.find((item) => item.transactionHash === hash);
  const receipt = inBlock ?? (await view.receipt(hash));
  const result = receipt && resultOf(op, receipt);
  if (result) return void (await op.see(result, hash));

  const transfer = tokenTransferOf(op.saved);
  const hasRun = receipt && Number(receipt.blockNumber) === height && Number(receipt.status) === 1;
  if (!transfer || !hasRun)
    return op.doubt(
      `${hash} is in block ${height}, and no endpoint has given a receipt that shows what it did.`,
    );
  if (suggestsMovement(transfer, receipt.logs))
    return op.doubt(
      `${hash} may have moved tokens in block ${height}, but no Transfer log shows them reaching the payee.`,
    );
  const reason = `${hash} ran in block ${height} and logged no transfer. The token may have returned false, or paid without a log. Once that block is final, check the payee's balance and resolve it.`;
  return isFinal ? op.leaveToPerson(reason) : op.doubt(reason);
}

/** Wallets cancel with a send that moves nothing: to the account itself, or of no value to any address. */
function isEmpty({ from, to, value, input }: MinedTransaction): boolean {
  return input === '0x' && (BigInt(value) === 0n || to?.toLowerCase() === from.toLowerCase());
}

function isSame({ to, value, input }: MinedTransaction, intent: EvmIntent): boolean {
  const payee = to?.toLowerCase() ?? null;
  return payee === intent.to && BigInt(value) === BigInt(intent.value) && input.toLowerCase() === intent.data;
}
