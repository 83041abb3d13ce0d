/** Gathers concurrent calls of `ledger.transaction`, so that they can share a commit. */
import { AsyncResource } from 'node:async_hooks';
import { within } from '../../base/clock.js';
import type { Engine } from '../engine.js';
import { Batcher } from '../store/batcher.js';
import { Contention } from './contention.js';
import { KEEP_ORDER_MS, SHARING_MS, type SharedCall, settleGroups } from './shared-transaction.js';
import { type Sharing, transactionsOf } from './transaction.js';

/** About as many as a transaction has time for. It would claim the keys of any more, only to free them again. */
const MAX_SHARING_CALLS = 64;
const QUICK_HANDLER_MS = 5;
/** How many calls of a handler must be quick in a row before it shares: at first, and again after a slow one. */
const QUICK_CALLS = { atFirst: 4, afterSlow: 100 };
const MAX_KNOWN_HANDLERS = 1000;

interface QueuedCall extends SharedCall {
  mayShare(): boolean;
}

export class SharedCommits {
  readonly #engine: Engine;
  readonly #batcher: Batcher<QueuedCall, void>;
  /** By a handler's kind and source: how many more of its calls must be quick. */
  readonly #handlers = new Map<string, { quickCallsOwed: number }>();

  constructor(engine: Engine) {
    const { clock } = engine;
    this.#engine = engine;
    const contention = new Contention(engine);
    this.#batcher = new Batcher({
      clock,
      maxItems: MAX_SHARING_CALLS,
      get overlap() {
        return !contention.isHigh;
      },
      async send(calls) {
        // A call gets its answer from its own transaction, so the next batch need not wait for a slow one.
        await within(
          clock,
          contention.isHigh ? KEEP_ORDER_MS : SHARING_MS,
          settleGroups(engine, contention, groupsOf(calls)),
        );
        return [];
      },
    });
  }

  /** Undefined for a call that has a transaction to itself. */
  sharingFor(
    shared: boolean | undefined,
    kind: string,
    handler: (...args: never[]) => unknown,
  ): Sharing | undefined {
    const { dialect } = transactionsOf(this.#engine);
    if (shared) return (call) => this.#add(call, () => true);
    return dialect === 'sqlite'
      ? this.#sharingIfQuick(shared ?? true, `${kind} ${String(handler)}`)
      : undefined;
  }

  /**
   * On SQLite, callers have not asked to share, and an earlier one must not wait for a later one's network call. So
   * only a handler that has been quick shares. The others pass through the same queue, which keeps the calls in order.
   */
  #sharingIfQuick(mayShare: boolean, name: string): Sharing {
    const { clock } = this.#engine;
    if (this.#handlers.size > MAX_KNOWN_HANDLERS) this.#handlers.clear();
    const handler = this.#handlers.get(name) ?? { quickCallsOwed: QUICK_CALLS.atFirst };
    this.#handlers.set(name, handler);
    return ({ request, work }) => {
      const timed: typeof work = async (transaction, attemptId) => {
        const startedAt = clock.now();
        try {
          return await work(transaction, attemptId);
        } finally {
          const wasQuick = clock.now() - startedAt < QUICK_HANDLER_MS;
          handler.quickCallsOwed = wasQuick ? handler.quickCallsOwed - 1 : QUICK_CALLS.afterSlow;
        }
      };
      return this.#add({ request, work: timed }, () => mayShare && handler.quickCallsOwed <= 0);
    };
  }

  #add({ request, work }: Parameters<Sharing>[0], mayShare: () => boolean): ReturnType<Sharing> {
    const context = new AsyncResource('retrysafe.transaction');
    return new Promise((answer) => void this.#batcher.add({ request, work, context, mayShare, answer }));
  }
}

/** In order: each call that may not share by itself, and the calls between those together. It asks as late as it can. */
function* groupsOf(calls: QueuedCall[]): Generator<SharedCall[]> {
  for (let start = 0, end = 1; start < calls.length; start = end++) {
    if (calls[start]?.mayShare()) while (calls[end]?.mayShare()) end++;
    yield calls.slice(start, end);
  }
}
