import type { ServerResponse } from 'node:http';
import { clearTimeout, setTimeout } from 'node:timers';
import { BODY_TIMEOUT_MS } from '../http/node-io.js';

export interface Load {
  /** Keyed requests between their claim and their outcome. */
  requests: number;
  /** Of the bodies in memory, in both directions. */
  bytes: number;
}

/** Once a limit is reached, a caller that holds less than this share of it may go on, so that none can shut out the rest. */
const SMALL_SHARE = 1 / 16;
/** Those callers together may take the total this far past the limit. */
const RESERVE = 1 / 4;

export class Overloaded extends Error {}

/** Bounds what keyed requests hold. One that does not fit is turned away before its key is claimed. */
export class Capacity {
  readonly #limits: Load;
  readonly #total: Load = { requests: 0, bytes: 0 };
  readonly #byAccount = new Map<string, Load>();

  constructor(limits: Load) {
    this.#limits = limits;
  }

  /** Whether `account` may hold this much more. `held` is what the request that asks holds already. */
  fits(account: string, what: keyof Load, amount: number, held: number): boolean {
    const limit = this.#limits[what];
    const total = this.#total[what];
    // A request that is alone always fits, or a large response could never be replayed.
    if (total + amount <= limit || total === held) return true;
    const own = this.#byAccount.get(account)?.[what] ?? 0;
    return (
      own + amount <= Math.ceil(limit * SMALL_SHARE) && total + amount <= Math.ceil(limit * (1 + RESERVE))
    );
  }

  /** `amount` is negative to give room back. */
  add(account: string, what: keyof Load, amount: number): void {
    const own = this.#byAccount.get(account) ?? { requests: 0, bytes: 0 };
    own[what] += amount;
    this.#total[what] += amount;
    if (own.requests === 0 && own.bytes === 0) this.#byAccount.delete(account);
    else this.#byAccount.set(account, own);
  }
}

/** What one request holds of the capacity. */
export class Reservation {
  readonly #capacity: Capacity;
  readonly #findAccount: () => string;
  readonly #held: Load = { requests: 0, bytes: 0 };
  /** Found on first use, since a request with no key never needs it. */
  #account: string | undefined;

  constructor(capacity: Capacity, findAccount: () => string) {
    this.#capacity = capacity;
    this.#findAccount = findAccount;
  }

  /** Takes a place among the requests in flight, if there is one. */
  enter(): boolean {
    return this.#take('requests', 1);
  }

  /** Throws `Overloaded` unless these bytes fit. */
  readonly reserve = (bytes: number): void => {
    if (!this.#take('bytes', bytes)) throw new Overloaded();
  };

  /** For bytes that cannot be refused, such as an answer from the upstream. They keep later requests out. */
  count(bytes: number): void {
    this.#add('bytes', bytes);
  }

  /** Gives everything back, but for a response, which stays in memory until its client has taken it. */
  leave(response: ServerResponse): void {
    if (this.#account === undefined) return;
    const unsent = response.destroyed ? 0 : response.writableLength;
    this.#add('requests', -this.#held.requests);
    this.#add('bytes', unsent - this.#held.bytes);
    if (unsent === 0) return;
    const timer = setTimeout(() => response.destroy(), BODY_TIMEOUT_MS);
    response.once('close', () => {
      clearTimeout(timer);
      this.#add('bytes', -unsent);
    });
  }

  #take(what: keyof Load, amount: number): boolean {
    this.#account ??= this.#findAccount();
    const fits = this.#capacity.fits(this.#account, what, amount, this.#held[what]);
    if (fits) this.#add(what, amount);
    return fits;
  }

  #add(what: keyof Load, amount: number): void {
    this.#account ??= this.#findAccount();
    this.#held[what] += amount;
    this.#capacity.add(this.#account, what, amount);
  }
}
