import { each } from '../../sending/steps.js';
import type { Follow } from '../../sending/venue.js';
import type { ChainNode } from '../node.js';
import type { Account } from './account.js';
import { Gaps } from './gaps.js';
import { confirm, explain, type Heights, markSeen } from './mined.js';
import { bump, resend } from './pool.js';
import { findResults } from './receipts.js';
import type { EvmOp } from './terms.js';
import { type Block, View } from './view.js';

/** With no new block, the pool is still looked at after this many polls. */
const IDLE_POLLS = 4;

/** What one node showed when it was last read in full. */
interface Reading {
  head: Block;
  at: number;
  canonical: Set<string>;
}

/** Reads the chain for all of an account's operations at once. */
export class Watcher {
  readonly #account: Account;
  readonly #readings = new Map<ChainNode, Reading>();
  readonly #gaps = new Gaps();
  #warned = false;

  constructor(account: Account) {
    this.#account = account;
  }

  watch(ops: EvmOp[], follow: Follow): Promise<void> {
    const byNonce = ops.toSorted((a, b) => a.newest.nonce - b.newest.nonce);
    return this.#account.settings.nodes.next((node) => this.#read(node, byNonce, follow));
  }

  async #read(node: ChainNode, ops: EvmOp[], follow: Follow): Promise<void> {
    const account = this.#account;
    const view = new View(node, account.address);
    const head = await account.settings.nodes.verified(node, view.head());
    const height = Number(head.number);
    const last = this.#readings.get(node);
    const fresh =
      last?.head.hash === head.hash && performance.now() - last.at < IDLE_POLLS * account.settings.pollMs;
    if (fresh && ops.every(isQuiet)) {
      const heights = { head: height, finalized: -1 };
      return each(ops, (op) => confirm(view, op, heights, last.canonical));
    }

    const [next, finalized, extended] = await Promise.all([
      view.count(height),
      this.#finalized(view, height),
      last && extendsHead(view, head, last.head),
    ]);
    if (next === undefined) throw new Error(`${node.origin} has no state for its own head, block ${height}.`);
    const kept = ops
      .flatMap(({ saved: { seen } }) => seen?.blockHash ?? [])
      .filter((hash) => extended && last?.canonical.has(hash));
    const reading = { head, at: performance.now(), canonical: new Set<string>([head.hash, ...kept]) };
    const heights: Heights = { head: height, finalized };

    const known = ops.filter((op) => op.saved.seen);
    await each(known, (op) => confirm(view, op, heights, reading.canonical));
    const unseen = ops.filter((op) => op.current && !op.saved.seen);
    const used = unseen.filter((op) => op.newest.nonce < next);
    const results = await findResults(view, used);
    await each(used, async (op) => {
      const result = results.get(op);
      await (result ? markSeen(op, result) : explain(view, op, heights));
      await confirm(view, op, heights, reading.canonical);
    });

    const waiting = unseen.filter((op) => op.newest.nonce >= next);
    if (waiting.length > 0) {
      for (const op of waiting)
        if ((op.memory.displacedAt ?? Infinity) <= height) op.memory.displacedAt = undefined;
      const pendingCount = await resend(account, view, waiting, height);
      await each(waiting, (op) => bump(account, view, op, height, next));
      // A node that lags shows gaps where there are none.
      const lags = ops.some(({ saved: { seen } }) => seen && seen.nonce >= next);
      if (!lags) await this.#gaps.close(account, view, { ops: waiting, next, pendingCount, follow });
    }
    for (const op of ops) op.memory.looked = op.current;
    this.#readings.set(node, reading);
  }

  async #finalized(view: View, height: number): Promise<number> {
    const { finalityDepth, emit } = this.#account.settings;
    if (finalityDepth !== undefined) return Math.max(-1, height - finalityDepth);
    const block = await view.block('finalized');
    if (block) return Math.min(height, Number(block.number));
    const reason = `${view.node.origin} names no finalized block. If none does, set finalityDepth.`;
    if (!this.#warned) emit({ type: 'error', reason });
    this.#warned = true;
    return -1;
  }
}

/** Nothing about it can change before the next block, short of a drop from the pool. */
function isQuiet({ memory: { looked, sent }, saved, hasCaller }: EvmOp): boolean {
  if (!looked) return false;
  return saved.seen !== undefined || (sent ? sent.delivery !== 'lost' : !hasCaller);
}

async function extendsHead(view: View, head: Block, earlier: Block): Promise<boolean> {
  if (head.hash === earlier.hash || head.parentHash === earlier.hash) return true;
  return (await view.block(Number(earlier.number)))?.hash === earlier.hash;
}
