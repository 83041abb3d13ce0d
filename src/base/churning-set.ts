const MIN_DELETIONS_BETWEEN_COPIES = 64;

/**
 * A set whose members come and go quickly. V8 chains the discarded tables of a `Set` together, and they keep former
 * members alive until the next full collection. That doubles the time of each minor one. A copy cuts the chain.
 */
export class ChurningSet<T> {
  #members = new Set<T>();
  #deletions = 0;

  get size(): number {
    return this.#members.size;
  }

  add(member: T): void {
    this.#members.add(member);
  }

  delete(member: T): void {
    this.#members.delete(member);
    if (++this.#deletions < MIN_DELETIONS_BETWEEN_COPIES + this.#members.size) return;
    this.#members = new Set(this.#members);
    this.#deletions = 0;
  }

  /** The members as they are now. */
  values(): T[] {
    return [...this.#members];
  }
}
