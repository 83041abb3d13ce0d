import type { Signed } from '../saved.js';
import type { SendHandle } from '../send-handle.js';

/** An instruction as plain data, with no signer in it. */
export interface StoredInstruction {
  programAddress: string;
  accounts: { address: string; role: number; lookupTableAddress?: string; addressIndex?: number }[];
  /** In base64. */
  data: string;
}

/** `amount` is in the token's smallest unit, in decimal. */
export interface SplTransfer {
  mint: string;
  to: string;
  amount: string;
}

/** A token transfer's instructions depend on its mint, so they are made when it is signed. */
export type SolanaIntent = { instructions: StoredInstruction[] } | { token: SplTransfer };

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
  status: 'pending' | 'success' | 'failed' | 'cancelled';
  slot?: number;
  /** The chain's account of a failure. */
  error?: unknown;
  /** Lamports, in decimal. These two need an endpoint that keeps history, and are not read for a plain transfer. */
  fee?: string;
  logs?: string[];
}

export interface SolanaMemory {
  sentAt: number;
  askedForDetails: true;
  /** How far the finalized blocks have been searched for these bytes, with none left out. */
  searched: { hash: string; slot: number };
}

export interface SolanaTypes {
  intent: SolanaIntent;
  signed: SolanaSigned;
  result: SolanaResult;
  memory: SolanaMemory;
}

export type SolanaOp = SendHandle<SolanaTypes>;

export interface InContext<T> {
  context: { slot: number };
  value: T;
}

export function resultOf(signature: string, slot: number, error: unknown): SolanaResult {
  return error ? { signature, status: 'failed', slot, error } : { signature, status: 'success', slot };
}
