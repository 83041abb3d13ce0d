/** A signer may be a remote service with another key than it claims, or one that changes what it is given. */
import { type Input, RLP } from '@ethereumjs/rlp';
import { secp256k1 } from '@noble/curves/secp256k1';
import { keccak_256 } from '@noble/hashes/sha3';
import { isA } from '../../base/realms.js';
import { AccountKey } from './account-key.js';
import { bytesOf, type Hex } from './hex.js';
import type { UnsignedTransfer } from './types.js';

const DYNAMIC_FEE_TYPE = Uint8Array.of(2);

export class SignatureCheck {
  readonly #key: AccountKey;
  readonly #chainId: number;

  constructor(address: Hex, chainId: number) {
    this.#key = new AccountKey(address);
    this.#chainId = chainId;
  }

  /** Throws unless `bytes` are exactly that transaction, signed by the account in a way that nodes accept. */
  async assertIs(bytes: Hex, { intent, nonce, gas, fees: { maxFee, tip } }: UnsignedTransfer): Promise<void> {
    const chainId = this.#chainId;
    const call = { gas, to: intent.to ?? '0x', value: BigInt(intent.value), data: intent.data };
    const isLegacy = tip === undefined;
    const fields: Record<string, Input> = isLegacy
      ? { nonce, gasPrice: maxFee, ...call }
      : { chainId, nonce, maxPriorityFeePerGas: tip, maxFeePerGas: maxFee, ...call, accessList: [] };
    const expected = Object.values(fields);

    const items = itemsOf(bytesOf(bytes), isLegacy);
    if (items?.length !== expected.length + 3)
      throw new Error('the signer gave another type of transaction, or none.');
    const changed = Object.keys(fields).filter((_, at) =>
      Buffer.compare(RLP.encode(expected[at]), RLP.encode(items[at])),
    );
    if (changed.length > 0) throw new Error(`the signer changed the transaction's ${changed.join(', ')}.`);

    const [v, r, s] = items.slice(-3).map(integerOf) as [bigint, bigint, bigint];
    // A legacy transaction has its chain in `v` (EIP-155).
    const parity = isLegacy ? v - 35n - 2n * BigInt(chainId) : v;
    if (parity !== 0n && parity !== 1n)
      throw new Error(`the signer's v of ${v} is not valid on chain ${chainId}.`);
    const signature = new secp256k1.Signature(r, s, Number(parity));
    if (signature.hasHighS())
      throw new Error("the signer's s is in the upper half, which nodes refuse (EIP-2).");
    const payload = isLegacy
      ? RLP.encode([...expected, chainId, 0, 0])
      : Buffer.concat([DYNAMIC_FEE_TYPE, RLP.encode(expected)]);
    await this.#key.assertSigned({ signature, digest: keccak_256(payload) });
  }
}

function itemsOf(bytes: Buffer, isLegacy: boolean): Input[] | undefined {
  if (!isLegacy && bytes[0] !== DYNAMIC_FEE_TYPE[0]) return undefined;
  try {
    const items = RLP.decode(isLegacy ? bytes : bytes.subarray(1));
    return Array.isArray(items) ? items : undefined;
  } catch {
    return undefined;
  }
}

function integerOf(item: Input): bigint {
  if (!isA(item, 'Uint8Array') || item[0] === 0)
    throw new Error("the signer's signature is not in canonical form.");
  return BigInt(`0x0${Buffer.from(item).toString('hex')}`);
}
