import { invalid } from '../../base/errors.js';
import { matching, type OptionValues, or, required } from '../../base/options.js';
import { tokenAmount, wholeAmount } from '../amounts.js';
import { bytesOf, type Hex, isBytes, keccakHex } from './hex.js';
import type { EvmIntent } from './types.js';

/** geth's pool takes 128 KiB at most. Bytes that no node takes would hold their nonce until they were cancelled. */
const MAX_DATA_BYTES = 127 * 1024;

export interface EvmTransfer {
  /** Null creates a contract. */
  to: string | null;
  /** Wei. Default 0. */
  value?: bigint | number | string;
  data?: string;
}

const hexBytes = matching<Hex>('0x and an even number of hex digits', isBytes);

export const TRANSFER_OPTIONS = {
  to: required(or(null, readAddress)),
  value: wholeAmount(256),
  data: hexBytes,
};

export interface EvmTokenTransfer {
  /** The ERC-20 contract. */
  token: string;
  to: string;
  /** In the token's smallest unit. */
  amount: bigint | number | string;
  /** Bytes to append to the call, such as a tag that attributes it. */
  dataSuffix?: string;
}

export const TOKEN_OPTIONS = {
  token: required(readAddress),
  to: required(readAddress),
  amount: required(tokenAmount(256)),
  dataSuffix: hexBytes,
};

/** Gives the same intent for two spellings of one transfer, since its digest tells a retry from a reused key. */
export function intentOf({ to, value = 0n, data = '0x' }: OptionValues<typeof TRANSFER_OPTIONS>): EvmIntent {
  const bytes = data.length / 2 - 1;
  if (bytes > MAX_DATA_BYTES) throw invalid(`data may have ${MAX_DATA_BYTES} bytes, not ${bytes}.`);
  if (to === null && bytes === 0)
    throw invalid('to is null, which creates a contract, but data holds no code.');
  return { to, value: String(value), data: data.toLowerCase() as Hex };
}

/** Refuses a limit below what a transaction costs before it runs, since no node would take it. */
export function checkGas(gas: bigint, { to, data }: EvmIntent): string {
  const bytes = bytesOf(data);
  // EIP-7623 counts data in tokens, and sets a floor of 10 gas for each.
  const tokens = bytes.reduce((sum, byte) => sum + (byte ? 4 : 1), 0);
  const creation = to === null ? 32_000 + 2 * Math.ceil(bytes.length / 32) : 0;
  const least = 21_000 + Math.max(creation + 4 * tokens, 10 * tokens);
  if (gas < least) throw invalid(`gas must be ${least} or more for this transaction, not ${gas}.`);
  return String(gas);
}

export function readAddress(address: unknown, name: string): Hex {
  if (!isBytes(address) || address.length !== 42) {
    throw invalid(`${name} must be an address, 0x and 40 hex digits, not ${JSON.stringify(address)}.`);
  }
  const digits = address.slice(2);
  const lower = digits.toLowerCase();
  if (digits !== lower && digits !== digits.toUpperCase()) {
    // Mixed case is a checksum (EIP-55).
    const hash = keccakHex(Buffer.from(lower));
    const expected = lower.replace(/[a-f]/g, (letter, at) =>
      hash.charAt(at) > '7' ? letter.toUpperCase() : letter,
    );
    if (digits !== expected)
      throw invalid(`${name} has a wrong checksum, so it may be mistyped: ${address}.`);
  }
  return `0x${lower}`;
}
