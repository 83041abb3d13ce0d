import type { Engine } from '../engine.js';

const TAKE_TURNS_MS = 5000;

/** Says when shared transactions should run one after another, and not side by side. */
export class Contention {
  readonly #engine: Engine;
  #until = Number.NEGATIVE_INFINITY;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  /** SQLite runs one at a time anyway, and its callers can count on their order. */
  get isHigh(): boolean {
    return this.#engine.transactions?.dialect === 'sqlite' || this.#engine.clock.now() < this.#until;
  }

  /** Two that want the same rows would go on deadlocking, at many times the cost of taking turns. */
  noteLockFailure(): void {
    this.#until = this.#engine.clock.now() + TAKE_TURNS_MS;
  }
}
