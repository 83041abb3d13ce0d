/** What a call of `flow` returns. It knows whether the code has looked at it, so that no refusal goes unnoticed. */
export class CallPromise<T> extends Promise<T> {
  /** `await`, `catch` and `Promise.all` all come to `then`. */
  isAwaited = false;

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  // oxlint-disable-next-line unicorn/no-thenable -- It is a promise.
  override then<Value = T, Caught = never>(
    onValue?: ((value: T) => Value | PromiseLike<Value>) | null,
    onError?: ((error: unknown) => Caught | PromiseLike<Caught>) | null,
  ): Promise<Value | Caught> {
    this.isAwaited = true;
    return super.then(onValue, onError);
  }

  /** A step that the code has not awaited yet must not bring the process down. */
  silence(): this {
    super.then(undefined, () => {});
    return this;
  }
}
