import type { Signed } from '../saved.js';
import type { SendHandle } from '../send-handle.js';
import type { BroadcastResult } from './broadcast-result.js';
import type { Hex } from './hex.js';

export interface EvmIntent {
  /** In lower case. Null creates a contract. */
  to: Hex | null;
  /** Wei, in decimal. */
  value: string;
  data: Hex;
}

export interface Fees {
  maxFee: bigint;
  /** Absent in a legacy transaction. */
  tip?: bigint;
}

export interface UnsignedTransfer {
  intent: EvmIntent;
  nonce: number;
  gas: bigint;
  fees: Fees;
  height: number;
}

/** Amounts are in decimal. On a chain with no base fee, `maxFeePerGas` is the gas price and there is no tip. */
export interface EvmSigned extends Signed {
  nonce: number;
  gas: string;
  maxFeePerGas: string;
  maxPriorityFeePerGas?: string;
  /** The head's number when it was signed. */
  height: number;
  /** An empty send, made to use up the nonce. */
  cancel?: true;
}

export interface EvmLog {
  /** In lower case. */
  address: Hex;
  topics: Hex[];
  data: Hex;
  logIndex: number;
}

export interface EvmResult {
  hash: Hex;
  /** `pending` only for a caller who waited for `submitted`. After `reverted` or `cancelled`, only the fee was paid. */
  status: 'pending' | 'success' | 'reverted' | 'cancelled';
  nonce: number;
  blockNumber?: number;
  blockHash?: Hex;
  contractAddress?: Hex;
  /** Wei, in decimal, with a rollup's fee for L1. */
  fee?: string;
  /** Left out if they are very large. */
  logs?: EvmLog[];
  /** Of a token transfer: how much reached the payee, in decimal. */
  received?: string;
}

export interface EvmMemory {
  /** The last send from this process. */
  sent: { hash: string; result: BroadcastResult; reason?: string; at: number };
  /** The height from which its wait in the pool counts. */
  waitingSince: number;
  /** The block in which something else seems to have used the nonce. */
  displacedAt: number;
  /** A height by which the nonce was used, while nothing shows by what. */
  usedBy: number;
  /** The most that gas may cost in all, if an endpoint has said that it has such a cap. */
  costCap: bigint;
  /** How far the blocks have been searched for that. */
  scannedTo: number;
  /** The watcher has read the chain for it at least once. */
  looked: boolean;
}

export interface EvmTypes {
  intent: EvmIntent;
  signed: EvmSigned;
  result: EvmResult;
  memory: EvmMemory;
}

export type EvmOp = SendHandle<EvmTypes>;
