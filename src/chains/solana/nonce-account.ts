import { getBase58Decoder } from '@solana/kit';
import type { ChainNode } from '../node.js';
import { SYSTEM_PROGRAM } from './intent.js';
import type { InContext } from './terms.js';

/** A version and a state of 4 bytes each, the authority, the value, and a fee of 8 bytes. */
const NONCE_ACCOUNT_BYTES = 80;
const INITIALIZED = 1;

export interface NonceState {
  slot: number;
  /** Both absent if there is no such nonce account. */
  authority?: string;
  value?: string;
}

export async function readNonce(node: ChainNode, address: string, commitment: string): Promise<NonceState> {
  const { context, value: account } = await node.share<InContext<{ owner: string; data: [string] } | null>>(
    'getAccountInfo',
    address,
    { commitment, encoding: 'base64' },
  );
  const data = Buffer.from(account?.owner === SYSTEM_PROGRAM ? account.data[0] : '', 'base64');
  if (data.length !== NONCE_ACCOUNT_BYTES || data.readUInt32LE(4) !== INITIALIZED)
    return { slot: context.slot };
  const base58 = getBase58Decoder();
  return {
    slot: context.slot,
    authority: base58.decode(data.subarray(8, 40)),
    value: base58.decode(data.subarray(40, 72)),
  };
}
