import { useEffect, useState } from 'preact/hooks';

/** A value that outlives any one page. Components that `use` it are drawn again when it is set. */
export class Shared<T> {
  value: T;
  readonly #listeners = new Set<(value: T) => void>();

  constructor(value: T) {
    this.value = value;
  }

  set(value: T): void {
    this.value = value;
    for (const listener of this.#listeners) listener(value);
  }

  use(): T {
    const [, redraw] = useState(this.value);
    useEffect(() => {
      this.#listeners.add(redraw);
      redraw(this.value);
      return () => void this.#listeners.delete(redraw);
    }, []);
    return this.value;
  }
}
