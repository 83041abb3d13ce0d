import { invalid } from '../../base/errors.js';
import { readAmount } from '../amount.js';
import { type Hex, isBytes, keccakHex } from './hex.js';
import type { EvmIntent } from './terms.js';

/** geth's pool takes 128 KiB at most. Bytes that no node takes would hold their nonce until they were cancelled. */
const MAX_DATA_BYTES = 127 * 1024;

export interface EvmTransfer {
  /** Null creates a contract. */
  to: string | null;
  /** Wei. Default 0. */
  value?: bigint | number | string;
  data?: string;
}

/** The same for two spellings of one transfer, since its digest tells a retry from a reused key. */
export function readIntent({ to, value = 0n, data = '0x' }: EvmTransfer): EvmIntent {
  if (!isBytes(data)) throw invalid('data must be 0x and an even number of hex digits.');
  const bytes = data.length / 2 - 1;
  if (bytes > MAX_DATA_BYTES) throw invalid(`data may have ${MAX_DATA_BYTES} bytes, not ${bytes}.`);
  if (to === null && bytes === 0)
    throw invalid('to is null, which creates a contract, but data holds no code.');
  return {
    to: to === null ? null : readAddress(to),
    value: String(readAmount('value', value, 256)),
    data: data.toLowerCase() as Hex,
  };
}

/** Refuses a limit below what a transaction costs before it runs, since no node would take it. */
export function readGas(given: bigint | number, { to, data }: EvmIntent): string {
  const gas = readAmount('gas', given, 64);
  const base = to === null ? 53_000 : 21_000;
  const least = Buffer.from(data.slice(2), 'hex').reduce((sum, byte) => sum + (byte ? 16 : 4), base);
  if (gas < least) throw invalid(`gas must be ${least} or more for this transaction, not ${gas}.`);
  return String(gas);
}

function readAddress(address: string): Hex {
  if (!isBytes(address) || address.length !== 42) {
    throw invalid(`to must be an address, 0x and 40 hex digits, not ${JSON.stringify(address)}.`);
  }
  const digits = address.slice(2);
  const lower = digits.toLowerCase();
  if (digits !== lower && digits !== digits.toUpperCase()) {
    // Mixed case is a checksum (EIP-55).
    const hash = keccakHex(Buffer.from(lower));
    const expected = lower.replace(/[a-f]/g, (letter, at) =>
      hash.charAt(at) > '7' ? letter.toUpperCase() : letter,
    );
    if (digits !== expected) throw invalid(`to has a wrong checksum, so it may be mistyped: ${address}.`);
  }
  return `0x${lower}`;
}
