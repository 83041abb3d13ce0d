/** Counts work under way, so that a shutdown can wait for it, and a loop can bound it. */
export class Activity {
  #count = 0;
  #waiters: { below: number; wake: () => void }[] = [];

  get count(): number {
    return this.#count;
  }

  start(): void {
    this.#count++;
  }

  end(): void {
    this.#count--;
    if (this.#waiters.length === 0) return;
    for (const { below, wake } of this.#waiters) if (this.#count < below) wake();
    this.#waiters = this.#waiters.filter(({ below }) => this.#count >= below);
  }

  async during<T>(work: () => Promise<T>): Promise<T> {
    this.start();
    try {
      return await work();
    } finally {
      this.end();
    }
  }

  /** Resolves once less than this much is under way. */
  async below(limit: number): Promise<void> {
    if (this.#count >= limit) await new Promise<void>((wake) => this.#waiters.push({ below: limit, wake }));
  }

  idle(): Promise<void> {
    return this.below(1);
  }
}

/** Returns a function whose callers all share one call of `work`. After a failure, the next caller starts another. */
export function onceUnlessFailed<T>(work: () => Promise<T>): () => Promise<T> {
  let result: Promise<T> | undefined;
  return () =>
    (result ??= work().catch((error: unknown) => {
      result = undefined;
      throw error;
    }));
}
