import type { ChainView, Receipt } from './chain-view.js';
import { amountReceived, tokenTransferOf } from './erc20.js';
import type { Hex } from './hex.js';
import { extraFeesPaid } from './op-stack.js';
import type { EvmOp, EvmResult } from './types.js';

/** Up to this many are asked about one by one. A block's receipts can take a megabyte. */
const FEW = 8;
/** A result is written again with each renewal of its lease, until it is final. */
const MAX_LOG_CHARACTERS = 100_000;

/** The results of operations whose nonces are used. The number of calls grows with their blocks, not with `ops`. */
export async function findResults(view: ChainView, ops: EvmOp[]): Promise<Map<EvmOp, EvmResult>> {
  const results = new Map<EvmOp, EvmResult>();
  const owners = new Map(ops.flatMap((op) => op.live.map((signed) => [signed.hash, op] as const)));
  const take = (receipts: (Receipt | undefined)[]): void => {
    for (const receipt of receipts) {
      const op = receipt && owners.get(receipt.transactionHash);
      const result = op && resultOf(op, receipt);
      if (result) results.set(op, result);
    }
  };
  const ask = async (some: EvmOp[]): Promise<void> =>
    take(await Promise.all(some.flatMap((op) => op.live.map((signed) => view.receipt(signed.hash)))));

  for (let left = ops; left.length > 0; ) {
    // The receipts of an even sample show which blocks hold the rest.
    const stride = Math.ceil(left.length / FEW);
    const sample = left.filter((_, index) => index % stride === 0);
    await ask(sample);
    if (stride === 1) break;
    const heights = new Set(sample.flatMap((op) => results.get(op)?.blockNumber ?? []));
    const blocks = await Promise.all([...heights].map((height) => view.receipts(height)));
    for (const receipts of blocks) take(receipts ?? []);
    const rest = left.filter((op) => !results.has(op) && !sample.includes(op));
    // If those blocks held no others, each is in a block of its own, or the node lacks the method.
    if (rest.length === left.length - sample.length) {
      await ask(rest);
      break;
    }
    left = rest;
  }
  return results;
}

/** Undefined for a receipt that some nodes give for a pending transaction, or one that leaves a token transfer in doubt. */
export function resultOf(op: EvmOp, receipt: Receipt): EvmResult | undefined {
  const { transactionHash: hash, blockNumber, blockHash, status, contractAddress } = receipt;
  const signed = op.live.find((item) => item.hash === hash);
  if (!signed || !blockNumber || !blockHash || !status) return undefined;
  const logs = receipt.logs.map(({ address, topics, data, logIndex }) => ({
    address: address.toLowerCase() as Hex,
    topics,
    data,
    logIndex: Number(logIndex),
  }));
  const gasFee = BigInt(receipt.gasUsed) * BigInt(receipt.effectiveGasPrice ?? signed.maxFeePerGas);
  const result: EvmResult = {
    hash,
    status: signed.cancel ? 'cancelled' : Number(status) === 1 ? 'success' : 'reverted',
    nonce: signed.nonce,
    blockNumber: Number(blockNumber),
    blockHash,
    ...(contractAddress && Number(status) === 1 && { contractAddress }),
    fee: String(gasFee + extraFeesPaid(receipt)),
    ...(JSON.stringify(logs).length <= MAX_LOG_CHARACTERS && { logs }),
  };
  const transfer = tokenTransferOf(op.saved);
  if (!transfer || result.status !== 'success') return result;
  const received = amountReceived(transfer, logs);
  return received > 0n ? { ...result, received: String(received) } : undefined;
}
