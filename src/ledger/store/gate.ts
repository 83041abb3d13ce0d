import { type Clock, TIMED_OUT, within } from '../../base/clock.js';
import { hasCode, messageOf, RetrysafeError } from '../../base/errors.js';
import type { AlarmListener } from '../alarms.js';
import { ServerChangedError } from './building-blocks.js';

/** A call gives up on a closed gate a little before its own timeout, so that its caller hears the reason. */
const SHARE_OF_TIMEOUT = 0.9;

/**
 * Every read and write of the ledger passes here, and is tied to the server that the ledger last saw. While a new
 * server is being healed, calls wait. While the server is unfit, they are refused without being sent.
 */
export class Gate {
  /** The server that calls are meant for, in a store that can fail over. */
  instance: string | undefined;
  /** Why calls are refused at once, if they are. */
  refusal: RetrysafeError | undefined;
  /** Called when a call has closed the gate. Without it nobody would open the gate again, so no call closes it. */
  onClosed: (() => void) | undefined;
  readonly #clock: Clock;
  readonly #waitMs: number;
  readonly #alarm: AlarmListener;
  /** Set while the gate is closed. */
  #hold: { reason: string; waiting: Set<() => void> } | undefined;
  #closings = 0;
  /** What the last alarm said, until the store has been fit again. */
  #reported: string | undefined;

  constructor(clock: Clock, timeoutMs: number, alarm: AlarmListener) {
    this.#clock = clock;
    this.#waitMs = timeoutMs * SHARE_OF_TIMEOUT;
    this.#alarm = alarm;
  }

  get isOpen(): boolean {
    return this.#hold === undefined;
  }

  /** `call` is made again if the gate closed while it was out: a former server may have answered, after healing began. */
  pass<T>(call: (instance: string | undefined) => Promise<T>): Promise<T> {
    return this.#pass(call, true);
  }

  /** For a call whose result cannot be thrown away, such as the start of a transaction. */
  passOnce<T>(call: (instance: string | undefined) => Promise<T>): Promise<T> {
    return this.#pass(call, false);
  }

  /** Makes calls wait. `reason` completes "The store is unavailable:". */
  hold(reason: string): void {
    if (!this.#hold) this.#closings++;
    this.#hold = { reason, waiting: this.#hold?.waiting ?? new Set() };
    this.refusal = undefined;
  }

  /** For a server that is unfit to keep records. */
  refuse(error: RetrysafeError): void {
    if (this.#reported !== error.message)
      this.#alarm({ code: 'STORE_UNFIT', message: `Calls are refused. ${error.message}`, cause: error });
    this.#reported = error.message;
    if (!this.onClosed) return;
    this.hold(error.message);
    this.refusal = error;
    this.#wake();
  }

  open(instance: string): void {
    this.instance = instance;
    this.#wake();
    this.#hold = undefined;
    this.refusal = undefined;
    this.#reported = undefined;
  }

  #pass<T>(
    call: (instance: string | undefined) => Promise<T>,
    mayRepeat: boolean,
    giveUpAt?: number,
  ): Promise<T> {
    if (this.#hold) return this.#passLater(call, mayRepeat, giveUpAt);
    const closings = this.#closings;
    return call(this.instance).then(
      (result) =>
        closings === this.#closings || !mayRepeat ? result : this.#passLater(call, mayRepeat, giveUpAt),
      (error: unknown) => {
        const isUnfit = hasCode(error, 'STORE_INCOMPATIBLE');
        const hasChanged = (error as unknown) instanceof ServerChangedError;
        if ((isUnfit || hasChanged) && closings === this.#closings) {
          if (isUnfit) this.refuse(error);
          else this.hold(messageOf(error));
          this.onClosed?.();
        }
        if (hasChanged) return this.#passLater(call, mayRepeat, giveUpAt);
        throw error;
      },
    );
  }

  async #passLater<T>(
    call: (instance: string | undefined) => Promise<T>,
    mayRepeat: boolean,
    giveUpAt = this.#clock.now() + this.#waitMs,
  ): Promise<T> {
    if (this.#hold && !this.refusal) {
      const { waiting } = this.#hold;
      let wake!: () => void;
      const woken = new Promise<void>((resolve) => waiting.add((wake = resolve)));
      if ((await within(this.#clock, giveUpAt - this.#clock.now(), woken)) === TIMED_OUT)
        waiting.delete(wake);
    }
    if (this.#hold) throw this.refusal ?? new RetrysafeError('STORE_UNAVAILABLE', this.#hold.reason);
    return this.#pass(call, mayRepeat, giveUpAt);
  }

  #wake(): void {
    for (const wake of this.#hold?.waiting ?? []) wake();
    this.#hold?.waiting.clear();
  }
}
