/** SPL token transfers, between the associated token accounts of two wallets. */
import { AccountRole, type Address, getAddressEncoder, getProgramDerivedAddress } from '@solana/kit';
import { NotAppliedError } from '../../base/errors.js';
import type { ChainNode } from '../node.js';
import { readAccount } from './accounts.js';
import { SYSTEM_PROGRAM } from './intent.js';
import type { SplTransfer, StoredInstruction } from './types.js';

/** The original program, and Token-2022. */
const TOKEN_PROGRAMS = [
  'TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA',
  'TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb',
];
const ASSOCIATED_TOKEN_PROGRAM = 'ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL' as Address;
const CREATE_IDEMPOTENT = 1;
const TRANSFER_CHECKED = 12;
/** Offsets in a mint's data, and in a token account's. */
const DECIMALS_AT = 44;
const AMOUNT_AT = 64;

interface Mint {
  address: string;
  program: string;
  decimals: number;
}

/** They make the payee's token account if there is none, for which the payer pays the rent. */
export async function transferInstructions(
  node: ChainNode,
  payer: string,
  { mint: address, to, amount }: SplTransfer,
): Promise<StoredInstruction[]> {
  const [mint, payee] = await Promise.all([readMint(node, address), readAccount(node, to)]);
  // Nobody could sign for tokens whose owner is such an account.
  if (TOKEN_PROGRAMS.includes(payee.owner ?? ''))
    throw new NotAppliedError(`${to} is a token account or a mint. Give the payee's wallet address.`);
  const [source, destination] = await Promise.all([tokenAccountOf(payer, mint), tokenAccountOf(to, mint)]);
  const readonly = (account: string): StoredInstruction['accounts'][number] => ({
    address: account,
    role: AccountRole.READONLY,
  });
  const signer = { address: payer, role: AccountRole.WRITABLE_SIGNER };
  const target = { address: destination, role: AccountRole.WRITABLE };
  const data = Buffer.alloc(10);
  data.writeUInt8(mint.decimals, data.writeBigUInt64LE(BigInt(amount), data.writeUInt8(TRANSFER_CHECKED)));
  return [
    {
      programAddress: ASSOCIATED_TOKEN_PROGRAM,
      accounts: [signer, target, ...[to, address, SYSTEM_PROGRAM, mint.program].map(readonly)],
      data: Buffer.of(CREATE_IDEMPOTENT).toString('base64'),
    },
    {
      programAddress: mint.program,
      accounts: [{ address: source, role: AccountRole.WRITABLE }, readonly(address), target, signer],
      data: data.toString('base64'),
    },
  ];
}

export async function tokenBalance(
  node: ChainNode,
  wallet: string,
  mint: string,
): Promise<{ balance: bigint; slot: number }> {
  const { slot, data } = await readAccount(node, await tokenAccountOf(wallet, await readMint(node, mint)));
  return { slot, balance: data.length > AMOUNT_AT ? data.readBigUInt64LE(AMOUNT_AT) : 0n };
}

async function readMint(node: ChainNode, address: string): Promise<Mint> {
  const { owner = '', data } = await readAccount(node, address);
  const decimals = data[DECIMALS_AT];
  if (!TOKEN_PROGRAMS.includes(owner) || decimals === undefined)
    throw new NotAppliedError(`${address} is not a mint on this cluster.`);
  return { address, program: owner, decimals };
}

async function tokenAccountOf(wallet: string, mint: Mint): Promise<string> {
  const seeds = [wallet, mint.program, mint.address].map((seed) =>
    getAddressEncoder().encode(seed as Address),
  );
  return (await getProgramDerivedAddress({ programAddress: ASSOCIATED_TOKEN_PROGRAM, seeds }))[0];
}
