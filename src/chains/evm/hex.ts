import { keccak_256 } from '@noble/hashes/sha3';

export type Hex = `0x${string}`;

export function toHex(number: number | bigint): Hex {
  return `0x${number.toString(16)}`;
}

export function keccakHex(bytes: Uint8Array): string {
  return Buffer.from(keccak_256(bytes)).toString('hex');
}

export function isBytes(value: unknown): value is Hex {
  return typeof value === 'string' && value.length % 2 === 0 && /^0x[\da-fA-F]*$/.test(value);
}
