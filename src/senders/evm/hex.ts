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

export function bytesOf(hex: string): Buffer {
  return Buffer.from(hex.slice(2), 'hex');
}

/** A number or an address as one word of the contract ABI, with no `0x`. */
export function wordOf(value: bigint | number | Hex): string {
  return BigInt(value).toString(16).padStart(64, '0');
}

/** The number in a call's answer of one word or more. */
export function numberIn(answer: string | undefined): bigint | undefined {
  return answer && answer.length >= 66 ? BigInt(answer.slice(0, 66)) : undefined;
}
