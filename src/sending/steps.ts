/**
 * The flow that every venue shares: sign, store, send; resend the same bytes; sign anew only on proof.
 */

import { backoffMs } from '../base/backoff.js';
import { messageOf, NotAppliedError } from '../base/errors.js';
import { describe } from '../ledger/refusals.js';
import type { SenderEvent } from './events.js';
import type { Followed } from './followed.js';
import type { SenderSettings } from './options.js';
import type { Change } from './record.js';
import { liveOf, type Saved, type Terms } from './saved.js';
import { FINAL, type Venue } from './venue.js';

/** Bounds a record, which holds everything that was ever signed for it. */
export const MAX_SIGNED = 32;
const MAX_POLLS_BETWEEN_LOOKS = 60;

/**
 * What can be done next about an operation, as it stood when this object was made. A step that changes the record
 * does nothing, and resolves to false, if someone else has changed it since: the evidence was about other bytes.
 */
export class Steps<T extends Terms> {
  saved: Saved<T>;
  readonly #op: Followed<T>;
  readonly #venue: Venue<T>;
  readonly #settings: SenderSettings;

  constructor(op: Followed<T>, venue: Venue<T>, settings: SenderSettings) {
    this.saved = op.record.saved;
    this.#op = op;
    this.#venue = venue;
    this.#settings = settings;
  }

  get id(): string {
    return this.#op.record.name.id;
  }

  /** The bytes that may have been applied, or may yet be. At most one of them can. */
  get live(): T['signed'][] {
    return liveOf(this.saved);
  }

  get newest(): T['signed'] {
    return this.saved.signed.at(-1) as T['signed'];
  }

  get memory(): Partial<T['memory']> {
    return this.#op.memory;
  }

  get hasCaller(): boolean {
    return this.#op.hasCaller;
  }

  /** This process awaits the answer to a send. */
  get sending(): boolean {
    return this.#op.sends > 0;
  }

  /** Whether a costly look is due. Each one that changes nothing doubles the pause: venues ban those who insist. */
  mayLook(): boolean {
    const last = this.#op.looks?.basis === this.saved ? this.#op.looks : undefined;
    if (last && performance.now() < last.nextAt) return false;
    const { pollMs } = this.#settings;
    const count = (last?.count ?? 0) + 1;
    const pauseMs = backoffMs(
      { firstMs: pollMs / 4, maxMs: MAX_POLLS_BETWEEN_LOOKS * pollMs },
      count,
      Math.random(),
    );
    this.#op.looks = { basis: this.saved, count, nextAt: performance.now() + pauseMs };
    return true;
  }

  /** The first step of whoever won the claim, which may have stored the bytes already. */
  begin(): Promise<void> {
    if (this.saved.signed.length === 0) return this.sign();
    this.tell('signed');
    return this.send();
  }

  /** Signs an operation that has nothing live, stores the bytes, and sends them. */
  async sign(): Promise<void> {
    const op = this.#op;
    if (op.signing) return;
    op.signing = true;
    const signed = await this.#signAndStore().finally(() => {
      op.signing = false;
    });
    if (signed) await this.send(signed);
  }

  /** Sends stored bytes, for the first time or again. */
  async send(signed: T['signed'] = this.newest): Promise<void> {
    this.#op.sends++;
    try {
      await this.#venue.send(this, signed);
    } finally {
      this.#op.sends--;
    }
  }

  /** Stores and sends bytes that cannot be applied together with the live ones, such as those on the same nonce. */
  async replace(signed: T['signed'], more: Pick<Saved<T>, 'cancelled'> = {}): Promise<boolean> {
    if (!(await this.#store(signed, more))) return false;
    await this.send(signed);
    return true;
  }

  /** Call this only with proof that no live bytes were applied, and that none can be. */
  async signAnew(proof: string): Promise<void> {
    const signed = this.saved.signed.map((item) => ({ ...item, dead: true as const }));
    if (!(await this.#change({ saved: { ...this.saved, signed, seen: undefined }, doubt: null }))) return;
    this.tell('dead', proof);
    await this.sign();
  }

  note(change: Partial<Pick<Saved<T>, 'seen' | 'resent' | 'cancelled'>>): Promise<boolean> {
    return this.#change({ saved: { ...this.saved, ...change }, doubt: change.seen ? null : undefined });
  }

  /** Gives the result so far to the callers who asked for no more than `depth`. */
  report(result: T['result'], depth: number): void {
    this.#op.answer(result, depth, this.saved);
  }

  /** The result can no longer change. */
  async finish(result: T['result']): Promise<void> {
    try {
      if (await this.#change({ saved: { ...this.saved, seen: undefined }, result })) this.tell('done');
    } catch (error) {
      // It is true whether or not the store has it, and a later pass records it.
      this.#op.answer(result, FINAL);
      throw error;
    }
  }

  /** Frees the key. Call this only with the same proof as `signAnew` needs, or when nothing is live. */
  async free(reason: string, cause?: unknown): Promise<boolean> {
    if (!(await this.#op.record.change(this.saved, { remove: true }))) return false;
    const message = `${describe(this.#op.record.name)} was not applied: ${reason}`;
    this.#op.fail(new NotAppliedError(message, { operationId: this.id, cause }));
    this.tell('not-applied', reason);
    return true;
  }

  /** Shows the record as unknown, for a person to see, or with null as running again. It is still watched. */
  async doubt(reason: string | null): Promise<void> {
    if ((reason ?? undefined) === this.#op.record.doubt) return;
    if ((await this.#change({ doubt: reason })) && reason) this.tell('doubt', reason);
  }

  refresh(): Promise<void> {
    return this.#op.record.refresh();
  }

  /** Whether the record still holds what this object was made from, as far as this process knows. */
  get current(): boolean {
    return this.#op.record.state === 'open' && this.#op.record.saved === this.saved;
  }

  tell(type: SenderEvent['type'], reason?: string, hash = this.saved.signed.at(-1)?.hash): void {
    if (type === 'send-failed' || type === 'error') this.#op.trouble = reason;
    if (type === 'sent') this.#op.trouble = undefined;
    this.#settings.emit({ type, operationId: this.id, hash, reason });
  }

  async #signAndStore(): Promise<T['signed'] | undefined> {
    const earlier = this.saved.signed.length;
    let signed: T['signed'];
    try {
      if (this.saved.cancelled) throw new NotAppliedError('it was cancelled.');
      if (earlier >= MAX_SIGNED)
        throw new NotAppliedError(`it was signed ${earlier} times, and none landed.`);
      signed = await this.#venue.sign(this.id, this.saved);
    } catch (error) {
      // A caller may have been told that it was submitted, and left. Then it must not end unheard.
      const isHeard = error instanceof NotAppliedError && (this.hasCaller || this.saved.cancelled);
      if (earlier === 0 || isHeard) await this.free(messageOf(error), error);
      else
        await this.doubt(
          `Nothing has been applied, and it cannot be signed anew for now: ${messageOf(error)}`,
        );
      return undefined;
    }
    return (await this.#store(signed, {})) ? signed : undefined;
  }

  async #store(signed: T['signed'], more: Partial<Saved<T>>): Promise<boolean> {
    const stored = await this.#change({
      saved: { ...this.saved, ...more, signed: [...this.saved.signed, signed] },
      doubt: null,
    });
    if (stored) this.tell('signed');
    return stored;
  }

  async #change(change: Change<T>): Promise<boolean> {
    const changed = await this.#op.record.change(this.saved, change);
    if (changed && change.saved) this.saved = change.saved;
    this.#op.conclude();
    return changed;
  }
}

/** Takes a step for each at once. One operation's trouble holds up no other, and the next pass tries it again. */
export async function each<T extends Terms>(
  ops: Steps<T>[],
  step: (op: Steps<T>) => Promise<void>,
): Promise<void> {
  await Promise.all(ops.map((op) => step(op).catch((error: unknown) => op.tell('error', messageOf(error)))));
}
