import { setImmediate } from 'node:timers';
import { NotAppliedError } from '../../base/errors.js';
import { type Ledger, notesOf } from '../../ledger/front.js';
import { describeShortfall } from '../amounts.js';
import { type Amounts, type NonceSlot, NonceSlots } from '../nonce-slots.js';
import { liveOf, type Saved } from '../saved.js';
import type { EvmTypes } from './types.js';

const MAX_WINDOW = 1024;

/**
 * - `free`: nobody holds it, or its holder has gone or has signed on another.
 * - `promised`: its holder has yet to sign.
 * - `signed`: its holder is unfinished, and has bytes on it.
 * - `spent`: its holder has ended, or it is held for an empty transaction that fills a gap.
 */
export interface NonceStatus {
  type: 'free' | 'promised' | 'signed' | 'spent';
  slot?: NonceSlot;
}

/** What an account has at one block. */
export interface Funds {
  /** How many of its nonces were used by then. What the later ones spend is not yet taken from `balances`. */
  mined: number;
  balances: Amounts;
}

export interface NonceNeed extends Funds {
  id: string;
  /** The first nonce that a node has not seen used. */
  floor: number;
  spend: Amounts;
}

interface NonceRequest extends NonceNeed {
  resolve(nonce: number): void;
  reject(error: unknown): void;
}

interface Allotment {
  nonce: number;
  slot: NonceSlot | undefined;
  request: NonceRequest;
}

/**
 * Allots an account's nonces through the store. Each operation gets the lowest one that is free, so a nonce that was
 * allotted and never signed goes to the next operation, with nothing to give back and no counter to repair.
 *
 * The slots also say what each transaction in flight may spend, so all processes count it against the balance.
 */
export class Nonces {
  readonly slots: NonceSlots;
  readonly #ledger: Ledger;
  /** What the nonces spend that are known to have bytes on them, and so are not worth reading again. */
  readonly #used = new Map<number, Amounts>();
  /** The same for those that this process has allotted. */
  readonly #allotted = new Map<number, Amounts>();
  #queue: NonceRequest[] = [];
  #busy = false;

  constructor(ledger: Ledger, account: string) {
    this.#ledger = ledger;
    this.slots = new NonceSlots(ledger, account);
  }

  /** Throws `NotAppliedError` if the account cannot afford it on top of what is in flight. */
  allot(need: NonceNeed): Promise<number> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ ...need, resolve, reject });
      if (this.#busy) return;
      this.#busy = true;
      setImmediate(() => void this.#serve());
    });
  }

  markUsed(nonce: number): void {
    const spend = this.#allotted.get(nonce);
    if (spend) this.#used.set(nonce, spend);
    this.#allotted.delete(nonce);
  }

  async statusOf(nonce: number): Promise<NonceStatus> {
    const slot = await this.slots.read(nonce);
    if (!slot) return { type: 'free' };
    const { holder } = slot;
    if (holder === null) return { type: 'spent', slot };
    const record = await this.#ledger.use(({ records }) => records.read(holder));
    const saved = record && (notesOf(record).saved as Saved<EvmTypes> | undefined);
    if (!record || !saved) return { type: 'free', slot };
    const own = saved.signed.find((signed) => signed.nonce === nonce);
    if (own) return { type: own.dead || record.state === 'done' ? 'spent' : 'signed', slot };
    return { type: record.state !== 'running' || liveOf(saved).length > 0 ? 'free' : 'promised', slot };
  }

  async #serve(): Promise<void> {
    while (this.#queue[0]) {
      const { mined } = this.#queue[0];
      const waiting = new Set(this.#queue.filter((request) => request.mined === mined));
      this.#queue = this.#queue.filter((request) => !waiting.has(request));
      await this.#allotAll(waiting, mined).catch((error: unknown) =>
        waiting.forEach((one) => one.reject(error)),
      );
    }
    this.#busy = false;
  }

  async #allotAll(waiting: Set<NonceRequest>, mined: number): Promise<void> {
    for (const known of [this.#used, this.#allotted]) {
      for (const nonce of known.keys()) if (nonce < mined) known.delete(nonce);
    }
    const floor = [...waiting].reduce((highest, request) => Math.max(highest, request.floor), mined);
    for (let round = 0, end = floor; waiting.size > 0; round++) {
      for (let room = Math.min(MAX_WINDOW, waiting.size * 2 ** round); room > 0; end++) {
        if (!this.#used.has(end)) room--;
      }
      const nonces = Array.from({ length: end - mined }, (_, at) => mined + at).filter(
        (nonce) => !this.#used.has(nonce),
      );
      const statuses = await Promise.all(
        nonces.map(async (nonce) => ({ nonce, ...(await this.statusOf(nonce)) })),
      );
      const plan = this.#plan(waiting, statuses, floor);
      const taken = await Promise.all(
        plan.map(({ nonce, request, slot }) => this.slots.take(nonce, request.id, slot, request.spend)),
      );
      // After a nonce that another process has won, the rest keep their slots and are checked again, with its spend.
      for (const [at, { nonce, request }] of plan.entries()) {
        if (!taken[at]) break;
        waiting.delete(request);
        this.#allotted.set(nonce, request.spend);
        request.resolve(nonce);
      }
    }
  }

  /** Pairs nonces with requests, lowest first, and refuses each request that the funds left at its place do not cover. */
  #plan(
    waiting: Set<NonceRequest>,
    statuses: (NonceStatus & { nonce: number })[],
    floor: number,
  ): Allotment[] {
    const byId = new Map([...waiting].map((request) => [request.id, request]));
    const newcomers = new Map(byId);
    for (const { nonce, type, slot } of statuses) {
      if (type === 'signed' || type === 'spent') this.#used.set(nonce, slot?.spend ?? {});
      // An operation that already holds a nonce, from a try that was cut short, gets that one again.
      if (type === 'promised' && nonce >= floor) newcomers.delete(slot?.holder ?? '');
    }
    const committed: Amounts = {};
    for (const spend of this.#used.values()) addTo(committed, spend);

    const plan: Allotment[] = [];
    const offer = (nonce: number, slot: NonceSlot | undefined, request: NonceRequest): boolean => {
      const shortfall = shortfallOf(request, committed);
      if (shortfall) {
        waiting.delete(request);
        request.reject(new NotAppliedError(shortfall));
      } else {
        addTo(committed, request.spend);
        plan.push({ nonce, slot, request });
      }
      return !shortfall;
    };
    for (const { nonce, type, slot } of statuses) {
      if (type === 'promised' && slot?.holder) {
        const holder = byId.get(slot.holder);
        if (!holder) addTo(committed, slot.spend);
        else if (nonce >= floor && byId.delete(holder.id)) offer(nonce, slot, holder);
      } else if (type === 'free' && nonce >= floor) {
        for (const request of newcomers.values()) {
          newcomers.delete(request.id);
          if (offer(nonce, slot, request)) break;
        }
      }
    }
    return plan;
  }
}

function addTo(total: Amounts, amounts: Amounts): void {
  for (const [asset, amount] of Object.entries(amounts)) total[asset] = (total[asset] ?? 0n) + amount;
}

function shortfallOf({ spend, balances }: NonceNeed, committed: Amounts): string | undefined {
  for (const [asset, amount] of Object.entries(spend)) {
    const shortfall = describeShortfall(asset, amount, balances[asset] ?? 0n, committed[asset] ?? 0n);
    if (shortfall) return shortfall;
  }
  return undefined;
}
