import type { ChainNode } from '../node.js';
import { type Adopt, each } from '../send-handle.js';
import type { EvmAccount } from './account.js';
import { ChainView, type EvmBlock } from './chain-view.js';
import { Gaps } from './gaps.js';
import { confirm, explain, type Heights } from './mined.js';
import { resend } from './pool.js';
import { findResults } from './receipts.js';
import { replaceIfStuck } from './replacing.js';
import type { EvmOp } from './types.js';

/** With no new block, the pool is still looked at after this many polls. */
const IDLE_POLLS = 4;

/** What one node showed when it was last read in full. */
interface NodeSnapshot {
  head: EvmBlock;
  at: number;
  canonical: Set<string>;
}

/** Reads the chain for all of an account's operations at once. */
export class Watcher {
  readonly #account: EvmAccount;
  readonly #snapshots = new Map<ChainNode, NodeSnapshot>();
  readonly #gaps = new Gaps();
  #warned = false;

  constructor(account: EvmAccount) {
    this.#account = account;
  }

  watch(ops: EvmOp[], adopt: Adopt): Promise<void> {
    const byNonce = ops.toSorted((a, b) => a.newest.nonce - b.newest.nonce);
    return this.#account.settings.nodes.next((node) => this.#read(node, byNonce, adopt));
  }

  async #read(node: ChainNode, ops: EvmOp[], adopt: Adopt): Promise<void> {
    const account = this.#account;
    const view = new ChainView(node, account.address);
    const head = await account.settings.nodes.verified(node, view.head());
    const height = Number(head.number);
    const last = this.#snapshots.get(node);
    const fresh =
      last?.head.hash === head.hash &&
      account.settings.clock.now() - last.at < IDLE_POLLS * account.settings.pollMs;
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
    const snapshot = {
      head,
      at: account.settings.clock.now(),
      canonical: new Set<string>([head.hash, ...kept]),
    };
    const heights: Heights = { head: height, finalized };

    const known = ops.filter((op) => op.saved.seen);
    await each(known, (op) => confirm(view, op, heights, snapshot.canonical));
    const unseen = ops.filter((op) => op.current && !op.saved.seen);
    const used = unseen.filter((op) => op.newest.nonce < next);
    const results = await findResults(view, used);
    await each(used, async (op) => {
      const result = results.get(op);
      await (result ? op.see(result, result.hash) : explain(view, op, heights));
      await confirm(view, op, heights, snapshot.canonical);
    });

    const waiting = unseen.filter((op) => op.newest.nonce >= next);
    if (waiting.length > 0) {
      for (const { memory } of waiting) {
        if ((memory.displacedAt ?? Infinity) <= height) memory.displacedAt = undefined;
        if ((memory.usedBy ?? Infinity) <= height) memory.usedBy = undefined;
      }
      await each(waiting.filter(needsCancel), async (op) => void (await account.cancel(op)));
      await resend(account, view, waiting, height);
      await each(waiting, (op) => replaceIfStuck(account, view, op, height, next));
      // A node that lags shows gaps where there are none.
      const lags = ops.some(({ saved: { seen } }) => seen && seen.nonce >= next);
      if (!lags) await this.#gaps.close(account, view, waiting, next, adopt);
    }
    for (const op of ops) op.memory.looked = op.current;
    this.#snapshots.set(node, snapshot);
  }

  async #finalized(view: ChainView, height: number): Promise<number> {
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

function needsCancel({ overdue, saved }: EvmOp): boolean {
  return overdue && !saved.cancelled && !saved.seen;
}

/** Whether the operation needs no attention before the next block, unless the pool has dropped it. */
function isQuiet(op: EvmOp): boolean {
  const {
    memory: { looked, sent },
    saved,
    hasCaller,
  } = op;
  if (!looked || needsCancel(op)) return false;
  return saved.seen !== undefined || (sent ? sent.result !== 'lost' : !hasCaller);
}

async function extendsHead(view: ChainView, head: EvmBlock, earlier: EvmBlock): Promise<boolean> {
  if (head.hash === earlier.hash || head.parentHash === earlier.hash) return true;
  return (await view.block(Number(earlier.number)))?.hash === earlier.hash;
}
