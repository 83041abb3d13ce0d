import { backoffMs, type Clock, type Timer } from '../../base/clock.js';
import { MIB } from '../../http/messages.js';

/** For the bodies of one queue that are in memory. */
const MAX_BYTES = 64 * MIB;
/** Short, so that the end of an outage is soon noticed. */
const PROBING = { firstMs: 100, maxMs: 2000 };

/** Bounds the deliveries that are under way. During an outage it lets one start now and then, as a probe. */
export class Slots {
  readonly #clock: Clock;
  readonly #limit: number;
  readonly #waiting: { bytes: number; answer: (isGranted: boolean) => void }[] = [];
  #count = 0;
  #bytes = 0;
  #probes = 0;
  #pause: Timer | undefined;
  #isClosed = false;

  constructor(clock: Clock, limit: number) {
    this.#clock = clock;
    this.#limit = limit;
  }

  /** Takes a slot now, unless there is none or an earlier webhook waits for one. */
  takeIfFree(bytes: number): boolean {
    return this.#waiting.length === 0 && this.#take(bytes);
  }

  /** Resolves to false if the slots are closed first. */
  async take(bytes: number): Promise<boolean> {
    if (this.#isClosed) return false;
    return this.takeIfFree(bytes) || new Promise((answer) => this.#waiting.push({ bytes, answer }));
  }

  free(bytes: number): void {
    this.#count--;
    this.#bytes -= bytes;
    this.#grant();
  }

  /** Hears whether a delivery found the receiver to be down. */
  report(isOutage: boolean): void {
    if (!isOutage) this.#probes = 0;
    else if (!this.#isClosed)
      this.#pause ??= this.#clock.after(backoffMs(PROBING, ++this.#probes, this.#clock.random()), () => {
        this.#pause = undefined;
        this.#grant();
      });
  }

  close(): void {
    this.#isClosed = true;
    this.#pause?.cancel();
    for (const { answer } of this.#waiting.splice(0)) answer(false);
  }

  #grant(): void {
    while (this.#waiting[0] && this.#take(this.#waiting[0].bytes)) this.#waiting.shift()?.answer(true);
  }

  #take(bytes: number): boolean {
    const limit = this.#probes > 0 ? 1 : this.#limit;
    if (this.#isClosed || this.#pause || this.#count >= limit || this.#bytes + bytes > MAX_BYTES)
      return false;
    this.#count++;
    this.#bytes += bytes;
    return true;
  }
}
