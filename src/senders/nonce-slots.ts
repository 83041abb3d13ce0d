import {
  encodeNotes,
  fingerprintOf,
  insertOf,
  type Ledger,
  notesOf,
  operationId,
  type RecordName,
  type RecordVersion,
  updateAfter,
} from '../ledger/front.js';

const KIND = 'nonce';
const FINGERPRINT = fingerprintOf(undefined);
/** Long enough that no node which is in use can still think the nonce is free. */
const KEPT_MS = 30 * 86_400_000;

/** Amounts by asset: `wei`, or a token's address. */
export type Amounts = Record<string, bigint>;

export interface NonceSlot extends RecordVersion {
  /** The id of the operation that holds it, or null if it is held for an empty transaction that fills a gap. */
  holder: string | null;
  /** The most that the holder may take from the account. */
  spend: Amounts;
}

/**
 * Who holds each nonce of an account. A slot is an ordinary done record of kind `nonce`, whose scope is the account
 * and whose key is the nonce, so the unique insert allots it on every store.
 *
 * Slots keep operations out of each other's way. They are never evidence of what was applied.
 */
export class NonceSlots {
  readonly #ledger: Ledger;
  readonly #account: string;

  constructor(ledger: Ledger, account: string) {
    this.#ledger = ledger;
    this.#account = account;
  }

  async read(nonce: number): Promise<NonceSlot | undefined> {
    const stored = await this.#ledger.use(({ records }) => records.read(this.#nameOf(nonce).id));
    if (!stored) return undefined;
    const { saved, front } = notesOf(stored);
    const { holder } = saved as Pick<NonceSlot, 'holder'>;
    const spend = (front?.spend ?? {}) as Amounts;
    return { holder, spend, id: stored.id, token: stored.token, revision: stored.revision };
  }

  /** Takes a free slot, or one that is still as it was read. */
  async take(nonce: number, holder: string | null, from?: NonceSlot, spend?: Amounts): Promise<boolean> {
    const name = this.#nameOf(nonce);
    const notes = encodeNotes({ window: KEPT_MS, saved: { holder }, front: spend && { spend } });
    const content = { state: 'done', notes, result: null, dueInMs: KEPT_MS } as const;
    const write = from ? updateAfter(from, content) : insertOf(name, content);
    return (await this.#ledger.use(({ records }) => records.put(write))) === true;
  }

  #nameOf(nonce: number): RecordName {
    const name = { kind: KIND, scope: this.#account, key: String(nonce) };
    return { ...name, id: operationId(name), fingerprint: FINGERPRINT };
  }
}
