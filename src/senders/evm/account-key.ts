/** Whether a signature was made with an account's key. A burst of them is checked at once, in a third of the time. */
import { randomInt } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { secp256k1 } from '@noble/curves/secp256k1';
import { type Hex, keccakHex, wordOf } from './hex.js';

const { Point } = secp256k1;
const { BASE, ZERO, Fn } = Point;
/** The width of the table of a key's multiples. A wider one takes longer to make than it saves. */
const TABLE_BITS = 6;
/** Wrong signatures that were crafted to cancel each other out pass once in 2 to the power of this. */
const WEIGHT_BITS = 32;

type CurvePoint = typeof BASE;

export interface SignedDigest {
  signature: InstanceType<typeof secp256k1.Signature>;
  digest: Uint8Array;
}

export class AccountKey {
  readonly #address: Hex;
  /** Known once a signature has shown it. */
  #key: CurvePoint | undefined;
  /** The signatures that will be checked at the end of this turn of the event loop. */
  #gathering: { all: SignedDigest[]; areValid: Promise<boolean> } | undefined;

  constructor(address: Hex) {
    this.#address = address;
  }

  /** Throws unless a node would recover the account's address from it. */
  async assertSigned(signed: SignedDigest): Promise<void> {
    if (this.#key && (await this.#checkWithOthers(this.#key, signed))) return;
    // Recovery is slow, but it finds the key, and tells which of a failed group are at fault.
    const key = signed.signature.recoverPublicKey(signed.digest);
    const signer = `0x${keccakHex(key.toBytes(false).subarray(1)).slice(-40)}`;
    if (signer !== this.#address)
      throw new Error(`the signer claims ${this.#address}, and signed as ${signer}.`);
    this.#key ??= key.precompute(TABLE_BITS);
  }

  #checkWithOthers(key: CurvePoint, signed: SignedDigest): Promise<boolean> {
    if (!this.#gathering) {
      const all: SignedDigest[] = [];
      const checking = nextTurn().then(() => {
        this.#gathering = undefined;
        return allRecoverTo(key, all);
      });
      // It throws if some `r` is not on the curve.
      this.#gathering = { all, areValid: checking.catch(() => false) };
    }
    this.#gathering.all.push(signed);
    return this.#gathering.areValid;
  }
}

/**
 * ECDSA's batch verification. A signature recovers to `key` if R = (digest / s) BASE + (r / s) key, where R is the point
 * that `r` and the parity name. A sum of those equations, with random weights, needs the two costly products only once.
 */
function allRecoverTo(key: CurvePoint, all: SignedDigest[]): boolean {
  const inverses = Fn.invertBatch(all.map(({ signature }) => signature.s));
  let [timesBase, timesKey] = [0n, 0n];
  const terms = all.map(({ signature: { r, recovery }, digest }, at) => {
    const weight = at === 0 ? 1 : randomInt(1, 2 ** WEIGHT_BITS);
    const factor = BigInt(weight) * (inverses[at] as bigint);
    timesBase += factor * BigInt(`0x${Buffer.from(digest).toString('hex')}`);
    timesKey += factor * r;
    return { weight, point: Point.fromHex(`${recovery ? '03' : '02'}${wordOf(r)}`) };
  });
  const expected = BASE.multiplyUnsafe(Fn.create(timesBase)).add(key.multiplyUnsafe(Fn.create(timesKey)));
  return weightedSum(terms).equals(expected);
}

/** Doubles and adds, with the doublings shared between all the terms. */
function weightedSum(terms: { weight: number; point: CurvePoint }[]): CurvePoint {
  let sum = ZERO;
  for (let bit = WEIGHT_BITS - 1; bit >= 0; bit--) {
    sum = sum.double();
    for (const { weight, point } of terms) if ((weight >>> bit) & 1) sum = sum.add(point);
  }
  return sum;
}
