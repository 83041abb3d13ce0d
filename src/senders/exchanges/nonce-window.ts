/** The share of a venue's kept nonces that one sender uses. The rest are left for others who share the signer. */
const OWN_SHARE = 2 / 3;

/**
 * Keeps a signer's requests close together. A venue that keeps only the highest nonces refuses one that too many have
 * overtaken, and a request that was lost could then neither be sent again nor be revoked.
 */
export class NonceWindow {
  readonly #size: number;
  /** A promise for each of the latest requests, which resolves when it and all earlier ones have ended. */
  readonly #ends: Promise<unknown>[] = [];

  constructor(noncesKept: number) {
    this.#size = Math.ceil(noncesKept * OWN_SHARE);
  }

  /** Starts `work` once all the requests that are a whole window ahead of it have ended. */
  run(work: () => Promise<void>): Promise<void> {
    const previous = this.#ends.at(-1);
    const opening = this.#ends.length < this.#size ? undefined : this.#ends.shift();
    const result = Promise.resolve(opening).then(work);
    this.#ends.push(Promise.allSettled([previous, result]).then(() => {}));
    return result;
  }
}
