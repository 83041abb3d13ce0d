/** The rules that every venue shares: sign, store, send; resend the same bytes; sign anew only on proof. */
import type { Activity } from '../base/activity.js';
import { backoffMs } from '../base/clock.js';
import { messageOf, NotAppliedError } from '../base/errors.js';
import { describe, isOwnNotApplied, type RecordChange } from '../ledger/front.js';
import type { ChainNode } from './node.js';
import type { SenderEvent, SenderSettings } from './options.js';
import { FINAL, type PendingSend } from './pending-send.js';
import { isOverdue, liveOf, type Saved, type VenueTypes } from './saved.js';

/** Bounds a record, which holds everything that was ever signed for it. */
export const MAX_SIGNED = 32;
const MAX_POLLS_BETWEEN_LOOKS = 60;

/** The rules that are particular to one chain or exchange. */
export interface Venue<T extends VenueTypes> {
  /** Names the network and the signer. Called until it has answered once. */
  account(): Promise<string>;
  /** Which instance of the venue, where the account's name does not say. */
  network?: string;
  /** What must be equal in a retry, if that is less than the whole intent. */
  essenceOf?: (intent: T['intent']) => unknown;
  /** For bytes that expire by the clock: when, in epoch milliseconds. */
  expiryOf?: (signed: T['signed']) => number;
  /** Runs the signing and first send of an operation when the venue has room for it. */
  pace?: (work: () => Promise<void>) => Promise<void>;
  /**
   * Signs an operation that has no live bytes, and shows the signature to nobody. Throws `NotAppliedError` if trying
   * again would not help.
   */
  sign(id: string, saved: Saved<T>): Promise<T['signed']>;
  /**
   * Signs before the claim, so that one commit stores both. This is safe only if signing leaves no trace, and the bytes
   * are never sent again: a claim that the store takes after its caller was refused must stay unsent.
   */
  signAhead?: (id: string, saved: Saved<T>) => Promise<T['signed'] | undefined>;
  /** Sends bytes that are stored, once, and tells `op` what came of it. */
  send(op: SendHandle<T>, signed: T['signed'], via?: ChainNode): Promise<void>;
  /** Reads the venue once for all of these, and moves each one on. */
  watch(ops: SendHandle<T>[], adopt: Adopt): Promise<void>;
  close(): Promise<void>;
}

/** Has the sender follow the unfinished operation with this id. */
export type Adopt = (id: string) => Promise<void>;

/**
 * How a venue acts on one operation. It remembers the saved data as it was when the handle was made. If someone else
 * has changed that since, a change does nothing and resolves to false, because its evidence was about other bytes.
 */
export class SendHandle<T extends VenueTypes> {
  saved: Saved<T>;
  readonly #op: PendingSend<T>;
  readonly #venue: Venue<T>;
  readonly #settings: SenderSettings;
  readonly #activity: Activity;

  /** Each send counts in `activity`, so that a sender which closes does not leave bytes on their way. */
  constructor(op: PendingSend<T>, venue: Venue<T>, settings: SenderSettings, activity: Activity) {
    this.saved = op.record.saved;
    this.#op = op;
    this.#venue = venue;
    this.#settings = settings;
    this.#activity = activity;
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

  /** Its `notAfter` has passed. */
  get overdue(): boolean {
    return isOverdue(this.saved);
  }

  /** This process awaits the answer to a send. */
  get sending(): boolean {
    return this.#op.sendsInFlight > 0;
  }

  /** Whether a costly search is due. Each one that changes nothing doubles the pause, to stay within rate limits. */
  mayLook(): boolean {
    const { pollMs, clock } = this.#settings;
    const last = this.#op.looks?.basis === this.saved ? this.#op.looks : undefined;
    if (last && clock.now() < last.nextAt) return false;
    const count = (last?.count ?? 0) + 1;
    const pauseMs = backoffMs(
      { firstMs: pollMs / 4, maxMs: MAX_POLLS_BETWEEN_LOOKS * pollMs },
      count,
      clock.random(),
    );
    this.#op.looks = { basis: this.saved, count, nextAt: clock.now() + pauseMs };
    return true;
  }

  /** Called by the winner of the claim. With `signAhead`, the claim has stored the bytes already. */
  begin(): Promise<void> {
    if (this.live.length === 0) return this.sign();
    this.tell('signed');
    return this.send();
  }

  /** Signs an operation that has nothing live, stores the bytes, and sends them. */
  async sign(): Promise<void> {
    const op = this.#op;
    if (op.isSigning) return;
    op.isSigning = true;
    const signAndSend = async (): Promise<void> => {
      const signed = await this.#signAndStore().finally(() => {
        op.isSigning = false;
      });
      if (signed) await this.send(signed);
    };
    await (this.#venue.pace?.(signAndSend) ?? signAndSend());
  }

  /** Sends stored bytes, for the first time or again. `via` is a node that was found to lack them. */
  async send(signed: T['signed'] = this.newest, via?: ChainNode): Promise<void> {
    this.#op.sendsInFlight++;
    try {
      await this.#activity.during(() => this.#venue.send(this, signed, via));
    } finally {
      this.#op.sendsInFlight--;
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

  /** Records the result so far. */
  async see(seen: T['result'], hash?: string): Promise<boolean> {
    const isNoted = await this.note({ seen });
    if (isNoted) this.tell('seen', undefined, hash);
    return isNoted;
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
      // The result is true even if the store is down, so the callers get it. A later pass records it.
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

  /** Leaves the outcome to a person. Call this only with proof that no live bytes can land any more. */
  async leaveToPerson(reason: string): Promise<void> {
    if (this.newest.ended) return this.doubt(reason);
    const signed = this.saved.signed.map((item) => (item.dead ? item : { ...item, ended: true as const }));
    const isNews = reason !== this.#op.record.doubt;
    if ((await this.#change({ saved: { ...this.saved, signed }, doubt: reason })) && isNews)
      this.tell('doubt', reason);
  }

  refresh(): Promise<void> {
    return this.#op.record.refresh();
  }

  /** Whether the record still holds what this object was made from, as far as this process knows. */
  get current(): boolean {
    return this.#op.record.state === 'open' && this.#op.record.saved === this.saved;
  }

  tell(type: SenderEvent['type'], reason?: string, hash = this.saved.signed.at(-1)?.hash): void {
    if (type === 'send-failed' || type === 'error') this.#op.lastProblem = reason;
    if (type === 'sent') this.#op.lastProblem = undefined;
    this.#settings.emit({ type, operationId: this.id, hash, reason });
  }

  async #signAndStore(): Promise<T['signed'] | undefined> {
    const earlier = this.saved.signed.length;
    let signed: T['signed'];
    try {
      if (this.saved.cancelled) throw new NotAppliedError('it was cancelled.');
      if (this.overdue) throw new NotAppliedError('its notAfter has passed.');
      if (earlier >= MAX_SIGNED)
        throw new NotAppliedError(`it was signed ${earlier} times, and none landed.`);
      signed = await this.#venue.sign(this.id, this.saved);
    } catch (error) {
      // A caller may have been told that it was submitted, and have left. So an operation that was signed before is
      // freed only if a caller is there to hear that, or has cancelled it or set it a deadline.
      const isHeard = isOwnNotApplied(error) && (this.hasCaller || this.saved.cancelled || this.overdue);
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

  async #change(change: RecordChange<Saved<T>, T['result']>): Promise<boolean> {
    const changed = await this.#op.record.change(this.saved, change);
    if (changed && change.saved) this.saved = change.saved;
    this.#op.conclude();
    return changed;
  }
}

/** Runs `action` on all the operations at once. One that fails holds up no other, and the next pass tries it again. */
export async function each<T extends VenueTypes>(
  ops: SendHandle<T>[],
  action: (op: SendHandle<T>, index: number) => Promise<void>,
): Promise<void> {
  await Promise.all(
    ops.map((op, index) => action(op, index).catch((error: unknown) => op.tell('error', messageOf(error)))),
  );
}
