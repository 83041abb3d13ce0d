export interface BudgetOptions {
  /** The retries that each call earns. Default 0.1. */
  ratio?: number;
  /** Retries on hand besides, so that a quiet client can retry too. One comes back each second. Default 100. */
  reserve?: number;
}

interface Account {
  earned: number;
  reserve: number;
  at: number;
}

/** Earnings fade, or a long calm would pay for a storm. */
const FADE_MS = 10_000;
const REFILL_MS = 1000;
/** Enough to pay for the calls that run out of attempts while up to about 60% of requests are lost, and no more. */
const REFUND_RATE = 1.4;
const MAX_ORIGINS = 10_000;

/**
 * Bounds the retries that are wasted on each origin, so that an outage is not multiplied. Times are monotonic
 * milliseconds.
 */
export class RetryBudget {
  readonly #ratio: number;
  readonly #reserve: number;
  readonly #accounts = new Map<string, Account>();

  constructor({ ratio = 0.1, reserve = 100 }: BudgetOptions = {}) {
    this.#ratio = ratio;
    this.#reserve = reserve;
  }

  /** A call begins. */
  earn(origin: string, now: number): void {
    this.#account(origin, now).earned += this.#ratio;
  }

  /** Takes one retry, if there is one. */
  spend(origin: string, now: number): boolean {
    const account = this.#account(origin, now);
    if (account.earned + account.reserve < 1) return false;
    const fromEarned = Math.min(1, account.earned);
    account.earned -= fromEarned;
    account.reserve -= 1 - fromEarned;
    return true;
  }

  /** Gives back the retries of a call that they saved: a lossy network is no outage. */
  refund(origin: string, now: number, retries: number): void {
    const account = this.#account(origin, now);
    const amount = retries * REFUND_RATE;
    const toReserve = Math.min(amount, this.#reserve - account.reserve);
    account.reserve += toReserve;
    account.earned += amount - toReserve;
  }

  #account(origin: string, now: number): Account {
    let account = this.#accounts.get(origin);
    if (!account) {
      if (this.#accounts.size >= MAX_ORIGINS) this.#accounts.delete(this.#accounts.keys().next().value ?? '');
      account = { earned: 0, reserve: this.#reserve, at: now };
      this.#accounts.set(origin, account);
    }
    const elapsed = Math.max(0, now - account.at);
    account.earned *= Math.exp(-elapsed / FADE_MS);
    account.reserve = Math.min(this.#reserve, account.reserve + elapsed / REFILL_MS);
    account.at += elapsed;
    return account;
  }
}
