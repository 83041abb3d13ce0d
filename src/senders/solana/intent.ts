import { AccountRole, type Instruction, isAddress, isSignerRole } from '@solana/kit';
import { invalid } from '../../base/errors.js';
import { matching, type OptionValues } from '../../base/options.js';
import { isA } from '../../base/realms.js';
import { wholeAmount } from '../amounts.js';
import type { SolanaIntent, StoredInstruction } from './types.js';

export const SYSTEM_PROGRAM = '11111111111111111111111111111111';
const COMPUTE_BUDGET_PROGRAM = 'ComputeBudget111111111111111111111111111111';
const TRANSFER = 2;
const SET_COMPUTE_UNIT_PRICE = 3;

/** A transfer of lamports, or any instructions. */
export interface SolanaPayload {
  to?: string;
  lamports?: bigint | number | string;
  instructions?: readonly Instruction[];
}

export const PAYLOAD_OPTIONS = {
  to: readAddress,
  lamports: wholeAmount(64),
  instructions: matching<Instruction[]>(
    'an array of one or more',
    (value) => Array.isArray(value) && value.length,
  ),
};

/** `signers` are the sender's, the fee payer first. No others can be used, since none is ever stored. */
export function intentOf(
  { to, lamports, instructions }: OptionValues<typeof PAYLOAD_OPTIONS>,
  signers: string[],
): SolanaIntent {
  if (instructions && to === undefined && lamports === undefined)
    return { instructions: instructions.map((instruction) => plain(instruction, signers)) };
  if (!instructions && to !== undefined && lamports !== undefined)
    return { instructions: [transfer(signers[0] as string, to, lamports)] };
  throw invalid('Give to and lamports, or instructions; not both.');
}

/** A retry may bring a fresh priority fee or compute limit, and is still the same operation. */
export function essenceOf(intent: SolanaIntent): SolanaIntent {
  if ('token' in intent) return intent;
  return {
    instructions: intent.instructions.filter((item) => item.programAddress !== COMPUTE_BUDGET_PROGRAM),
  };
}

export function isPlainTransfer(intent: SolanaIntent): boolean {
  const essence = essenceOf(intent);
  return (
    'instructions' in essence && essence.instructions.every((item) => item.programAddress === SYSTEM_PROGRAM)
  );
}

export function priorityFeeInstruction(microLamports: bigint): StoredInstruction {
  const data = Buffer.alloc(9);
  data.writeBigUInt64LE(microLamports, data.writeUInt8(SET_COMPUTE_UNIT_PRICE));
  return { programAddress: COMPUTE_BUDGET_PROGRAM, accounts: [], data: data.toString('base64') };
}

export function readAddress(value: unknown, name: string): string {
  if (typeof value === 'string' && isAddress(value)) return value;
  throw invalid(`${name} must be an address in base58, not ${JSON.stringify(value)}.`);
}

function plain(instruction: Instruction, signers: string[]): StoredInstruction {
  const programAddress = readAddress(instruction?.programAddress, "An instruction's programAddress");
  const { accounts = [], data = new Uint8Array() } = instruction;
  if (!Array.isArray(accounts)) throw invalid("An instruction's accounts must be an array.");
  if (!isA(data, 'Uint8Array')) throw invalid("An instruction's data must be a Uint8Array.");
  return {
    programAddress,
    accounts: accounts.map((account) => {
      const [address, role] = [readAddress(account?.address, "An instruction's account"), account.role];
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
