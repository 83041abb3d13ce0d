import { AccountRole, type Instruction, isAddress, isSignerRole } from '@solana/kit';
import { invalid } from '../../base/errors.js';
import { readAmount } from '../amount.js';
import type { SolanaIntent, StoredInstruction } from './terms.js';

export const SYSTEM_PROGRAM = '11111111111111111111111111111111';
const TRANSFER = 2;

/** A transfer of lamports, or any instructions. */
export interface SolanaPayload {
  to?: string;
  lamports?: bigint | number | string;
  instructions?: readonly Instruction[];
}

/** `signers` are the sender's, the fee payer first. No others can be used, since none is ever stored. */
export function readIntent({ to, lamports, instructions }: SolanaPayload, signers: string[]): SolanaIntent {
  if (instructions === undefined) {
    const amount = readAmount('lamports', lamports, 64);
    return { instructions: [transfer(signers[0] as string, readAddress('to', to), amount)] };
  }
  if (to !== undefined || lamports !== undefined)
    throw invalid('Give to and lamports, or instructions; not both.');
  if (!Array.isArray(instructions) || instructions.length === 0) {
    throw invalid('instructions must be an array of one or more.');
  }
  return { instructions: instructions.map((instruction) => plain(instruction, signers)) };
}

export function readAddress(name: string, value: unknown): string {
  if (typeof value === 'string' && isAddress(value)) return value;
  throw invalid(`${name} must be an address in base58, not ${JSON.stringify(value)}.`);
}

function plain(instruction: Instruction, signers: string[]): StoredInstruction {
  const programAddress = readAddress("An instruction's programAddress", instruction?.programAddress);
  const { accounts = [], data = new Uint8Array() } = instruction;
  if (!Array.isArray(accounts)) throw invalid("An instruction's accounts must be an array.");
  if (!(data instanceof Uint8Array)) throw invalid("An instruction's data must be a Uint8Array.");
  return {
    programAddress,
    accounts: accounts.map((account) => {
      const [address, role] = [readAddress("An instruction's account", account?.address), account.role];
      if (![0, 1, 2, 3].includes(role)) throw invalid(`The role of ${address} must be an AccountRole.`);
      if (isSignerRole(role) && !signers.includes(address)) {
        throw invalid(`${address} must sign, so it must be among the sender's signers.`);
      }
      if (!('lookupTableAddress' in account)) return { address, role };
      return {
        address,
        role,
        lookupTableAddress: account.lookupTableAddress,
        addressIndex: account.addressIndex,
      };
    }),
    data: Buffer.from(data).toString('base64'),
  };
}

function transfer(from: string, to: string, lamports: bigint): StoredInstruction {
  const data = Buffer.alloc(12);
  data.writeBigUInt64LE(lamports, data.writeUInt32LE(TRANSFER));
  return {
    programAddress: SYSTEM_PROGRAM,
    accounts: [
      { address: from, role: AccountRole.WRITABLE_SIGNER },
      { address: to, role: AccountRole.WRITABLE },
    ],
    data: data.toString('base64'),
  };
}
