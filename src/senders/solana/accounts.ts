import { getBase58Decoder } from '@solana/kit';
import type { ChainNode } from '../node.js';
import { SYSTEM_PROGRAM } from './intent.js';
import type { InContext } from './types.js';

/** A version and a state of 4 bytes each, the authority, the value, and a fee of 8 bytes. */
const NONCE_ACCOUNT_BYTES = 80;
const INITIALIZED = 1;

/** An account as it was at `slot`. One that does not exist has no owner and no data. */
interface AccountState {
  slot: number;
  owner?: string;
  data: Buffer;
}

export async function readAccount(
  node: ChainNode,
  address: string,
  commitment = 'confirmed',
): Promise<AccountState> {
  type Answer = InContext<{ owner: string; data: [string] } | null>;
  const { context, value } = await node.read<Answer>('getAccountInfo', address, {
    commitment,
    encoding: 'base64',
  });
  return { slot: context.slot, owner: value?.owner, data: Buffer.from(value?.data[0] ?? '', 'base64') };
}

export interface NonceState {
  slot: number;
  /** Both absent if there is no such nonce account. */
  authority?: string;
  value?: string;
}

export async function readNonce(node: ChainNode, address: string, commitment: string): Promise<NonceState> {
  const { slot, owner, data } = await readAccount(node, address, commitment);
  if (owner !== SYSTEM_PROGRAM || data.length !== NONCE_ACCOUNT_BYTES || data.readUInt32LE(4) !== INITIALIZED)
    return { slot };
  const base58 = getBase58Decoder();
  return {
    slot,
    authority: base58.decode(data.subarray(8, 40)),
    value: base58.decode(data.subarray(40, 72)),
  };
}
