import { setImmediate as nextTurn } from 'node:timers/promises';
import { NotAppliedError } from '../../base/errors.js';
import { isDue, isOwnNotApplied, notesOf } from '../../ledger/front.js';
import { describeShortfall } from '../amounts.js';
import type { Nodes } from '../nodes.js';
import type { SenderSettings } from '../options.js';
import { liveOf, type Saved } from '../saved.js';
import { tokenBalance } from './spl.js';
import { readStatuses } from './statuses.js';
import type { SolanaTypes } from './types.js';

/** An unfinished transfer of the mint. It has a signature once it has live bytes, and a slot once it has been seen. */
interface OpenTransfer {
  id: string;
  amount: bigint;
  signature?: string;
  slot?: number;
}

/**
 * Counts a wallet's transfers of one mint against its balance. A simulation sees only those that have landed.
 *
 * Every transfer has a record before it is signed, so all processes see the same queue, and admit it oldest first.
 */
export class TokenFunds {
  readonly #nodes: Nodes;
  readonly #settings: SenderSettings;
  readonly #wallet: string;
  readonly #mint: string;
  /** Those that this process has let through, and that may not have stored their bytes yet. */
  #admitted = new Set<string>();
  /** The count that has yet to start. Callers share it, and counts never overlap. */
  #next: { ids: Set<string>; shortfalls: Promise<Map<string, string>> } | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(nodes: Nodes, settings: SenderSettings, wallet: string, mint: string) {
    this.#nodes = nodes;
    this.#settings = settings;
    this.#wallet = wallet;
    this.#mint = mint;
  }

  /** Throws `NotAppliedError` if the transfers ahead of this operation leave too little for it. */
  async admit(id: string, account: string): Promise<void> {
    if (!this.#next) {
      const ids = new Set<string>();
      const shortfalls = this.#last
        .then(() => nextTurn())
        .then(() => {
          this.#next = undefined;
          return this.#count(ids, account);
        });
      this.#next = { ids, shortfalls };
      this.#last = shortfalls.catch(() => {});
    }
    this.#next.ids.add(id);
    const shortfall = (await this.#next.shortfalls).get(id);
    if (shortfall) throw new NotAppliedError(shortfall);
  }

  async #count(asking: Set<string>, account: string): Promise<Map<string, string>> {
    // The records are read before the balance. A transfer that lands in between shows in both, and its slot reveals that.
    const open = await this.#openTransfers(account, asking);
    const { balance, inFlight } = await this.#nodes.first(async (node) => {
      const { balance, slot } = await this.#nodes.verified(
        node,
        tokenBalance(node, this.#wallet, this.#mint),
      );
      const unsure = open.filter((item) => item.signature && (item.slot ?? Infinity) > slot);
      const statuses = await readStatuses(
        node,
        unsure.map((item) => item.signature as string),
      );
      return { balance, inFlight: unsure.filter((_, at) => (statuses[at]?.value?.slot ?? Infinity) > slot) };
    }, isOwnNotApplied);

    const unsigned = open.filter((item) => !item.signature);
    const admitted = unsigned.filter(({ id }) => this.#admitted.has(id) && !asking.has(id));
    this.#admitted = new Set(admitted.map(({ id }) => id));
    let committed = [...inFlight, ...admitted].reduce((sum, { amount }) => sum + amount, 0n);
    const shortfalls = new Map<string, string>();
    for (const { id, amount } of unsigned.filter((item) => !this.#admitted.has(item.id))) {
      const shortfall = describeShortfall(this.#mint, amount, balance, committed);
      if (shortfall) shortfalls.set(id, shortfall);
      else committed += amount;
      if (!shortfall && asking.has(id)) this.#admitted.add(id);
    }
    return shortfalls;
  }

  /** Oldest first. One that is unsigned and has no sender is left out. */
  #openTransfers(account: string, asking: Set<string>): Promise<OpenTransfer[]> {
    const { ledger, kind } = this.#settings;
    return ledger.use(async ({ records }) => {
      const found: (OpenTransfer & { createdAt: number })[] = [];
      for await (const record of records.list({ done: false, kind })) {
        const { id, createdAt } = record;
        const saved = notesOf(record).saved as Saved<SolanaTypes> | undefined;
        if (
          saved?.account !== account ||
          !('token' in saved.intent) ||
          saved.intent.token.mint !== this.#mint
        )
          continue;
        const [signed] = liveOf(saved);
        const isWanted = signed
          ? !signed.ended
          : asking.has(id) || (record.state === 'running' && !isDue(record));
        const amount = BigInt(saved.intent.token.amount);
        if (isWanted) found.push({ id, createdAt, amount, signature: signed?.hash, slot: saved.seen?.slot });
      }
      return found.sort((a, b) => a.createdAt - b.createdAt || (a.id < b.id ? -1 : 1));
    });
  }
}
