import type { Signed } from '../../sending/saved.js';
import type { Steps } from '../../sending/steps.js';
import type { ChainNode } from '../node.js';

/** An instruction as plain data, with no signer in it. */
export interface StoredInstruction {
  programAddress: string;
  accounts: { address: string; role: number; lookupTableAddress?: string; addressIndex?: number }[];
  /** In base64. */
  data: string;
}

export interface SolanaIntent {
  instructions: StoredInstruction[];
}

/** `hash` is the fee payer's signature, and `bytes` are in base64. */
export interface SolanaSigned extends Signed {
  /** The slot at which its lifetime was read. It can land only in a later one. */
  slot: number;
  /** With a blockhash. */
  lastValidBlockHeight?: number;
  /** With a durable nonce: the account, and the value that it was signed on. */
  nonce?: { account: string; value: string };
}

export interface SolanaResult {
  signature: string;
  /** `pending` only for a caller who waited for `submitted`. After `failed`, only the fee was paid. */
  status: 'pending' | 'success' | 'failed';
  slot?: number;
  /** The chain's account of a failure. */
  error?: unknown;
}

export interface SolanaMemory {
  sentAt: number;
  /** The endpoint to resend through: the one that has just answered a read. */
  via: ChainNode;
  /** How far the finalized blocks have been searched for these bytes, with none left out. */
  searched: { hash: string; slot: number };
}

export interface SolanaTerms {
  intent: SolanaIntent;
  signed: SolanaSigned;
  result: SolanaResult;
  memory: SolanaMemory;
}

export type SolanaOp = Steps<SolanaTerms>;

export interface InContext<T> {
  context: { slot: number };
  value: T;
}

export function resultOf(signature: string, slot: number, error: unknown): SolanaResult {
  return error ? { signature, status: 'failed', slot, error } : { signature, status: 'success', slot };
}
