import type { Signed } from '../../sending/saved.js';
import type { Steps } from '../../sending/steps.js';
import type { ChainNode } from '../node.js';
import type { Delivery } from './delivery.js';
import type { Hex } from './hex.js';

export interface EvmIntent {
  /** In lower case. Null creates a contract. */
  to: Hex | null;
  /** Wei, in decimal. */
  value: string;
  data: Hex;
}

/** Amounts are in decimal. On a chain with no base fee, `maxFeePerGas` is the gas price and there is no tip. */
export interface EvmSigned extends Signed {
  nonce: number;
  gas: string;
  maxFeePerGas: string;
  maxPriorityFeePerGas?: string;
  /** The head's number when it was signed. */
  height: number;
  /** An empty send to the account itself, made to use up the nonce. */
  cancel?: true;
}

export interface EvmResult {
  hash: Hex;
  /** `pending` only for a caller who waited for `submitted`. After `reverted` or `cancelled`, only gas was paid. */
  status: 'pending' | 'success' | 'reverted' | 'cancelled';
  nonce: number;
  blockNumber?: number;
  blockHash?: Hex;
  contractAddress?: Hex;
}

export interface EvmMemory {
  /** The last send from this process. */
  sent: { hash: string; delivery: Delivery; reason?: string; at: number };
  /** The node that was found to lack it, while it is being sent there. */
  via: ChainNode;
  /** The height from which its wait in the pool counts. */
  waitingSince: number;
  /** The block in which something else seems to have used the nonce. */
  displacedAt: number;
  /** How far the blocks have been searched for that. */
  scannedTo: number;
  /** A reading of the chain has covered it. */
  looked: boolean;
}

export interface EvmTerms {
  intent: EvmIntent;
  signed: EvmSigned;
  result: EvmResult;
  memory: EvmMemory;
}

export type EvmOp = Steps<EvmTerms>;
