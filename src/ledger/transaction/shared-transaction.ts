/** One transaction for several callers who know nothing of each other. Each gets the answer that it would get alone. */
import type { AsyncResource } from 'node:async_hooks';
import { chunksOf } from '../../base/chunks.js';
import { TIMED_OUT, type Timer, within } from '../../base/clock.js';
import { GuardedClient } from '../../base/guarded-client.js';
import type { Engine } from '../engine.js';
import { outcomeUnknown } from '../record/refusals.js';
import { StoreUnavailableError } from '../store/batcher.js';
import type { TransactionClaim } from './claims.js';
import type { Contention } from './contention.js';
import { failed, type TransactionEnd, type TransactionPlan } from './one-try.js';
import { tryUntilSettled, withLanded } from './retries.js';
import type { HandlerTransaction } from './session-isolation.js';
import { LIMIT_LOCK_WAITS } from './session-rules.js';
import { settleAlone, splitBatch, type TransactionCall, transactionsOf } from './transaction.js';

/** After this long a shared transaction starts no further handler, and commits. */
export const SHARING_MS = 20;
/** How long a call waits here for those ahead of it. Then it waits in the store's own queue, which has a timeout. */
export const KEEP_ORDER_MS = 250;
/** The calls that a transaction had no time for go on in this many, since their handlers may be slow too. */
const LEFTOVER_GROUPS = 4;

export interface SharedCall extends Pick<TransactionCall<unknown>, 'request' | 'work'> {
  /** Its caller's. Another call starts the batch, and the handler and the check must not see that one's `AsyncLocalStorage`. */
  context: AsyncResource;
  answer(end: TransactionEnd | Promise<TransactionEnd>): void;
  /** The attempt that it last ran as, in a shared transaction. */
  attemptId?: string;
}

/** Answers the calls of each group. */
export async function settleGroups(
  engine: Engine,
  contention: Contention,
  groups: Iterable<SharedCall[]>,
): Promise<void> {
  const settling: Promise<void>[] = [];
  let keepsOrder = contention.isHigh;
  for (const calls of groups) {
    const settled = settleGroup(engine, contention, calls);
    settling.push(settled);
    keepsOrder &&= (await within(engine.clock, KEEP_ORDER_MS, settled)) !== TIMED_OUT;
  }
  await Promise.all(settling);
}

/** The calls that one transaction leaves open go on in smaller ones, and at last alone. */
async function settleGroup(engine: Engine, contention: Contention, calls: SharedCall[]): Promise<void> {
  if (calls.length > 1)
    return settleGroups(engine, contention, await new SharedTransaction(engine, calls).settle(contention));
  const [call] = calls;
  if (!call) return;
  const ending = call.context
    .runInAsyncScope(() => settleAlone(engine, call))
    .then((end) => ownEnd(call, end));
  call.answer(ending);
  await ending.catch(() => {});
}

/**
 * A transaction in which the call has run before may have committed after all. So a record that bears that attempt is no
 * replay, and a failure to claim the key again says nothing of the effect.
 */
function ownEnd(call: SharedCall, end: TransactionEnd): TransactionEnd {
  if (call.attemptId === undefined || end.type === 'refused') return end;
  if (end.type === 'failed') return end.reason === 'unavailable' ? unknownEnd(call, end.error) : end;
  return withLanded(end, [call.attemptId]);
}

function unknownEnd({ request }: SharedCall, cause: unknown): TransactionEnd {
  const reason = 'its shared transaction was not seen to commit or to roll back';
  return failed('unknown', outcomeUnknown(request.name, reason, cause));
}

class SharedTransaction {
  readonly #engine: Engine;
  readonly #calls: SharedCall[];
  readonly #unanswered: Set<SharedCall>;
  /** What the handlers threw that were undone in their savepoints. */
  readonly #errors = new Map<SharedCall, unknown>();
  #lastStarted: SharedCall | undefined;
  #stopStartingAt = Number.POSITIVE_INFINITY;
  #stallTimer: Timer | undefined;

  constructor(engine: Engine, calls: SharedCall[]) {
    this.#engine = engine;
    this.#calls = calls;
    this.#unanswered = new Set(calls);
  }

  /** Resolves to the calls that have no answer yet, in the groups to try next. */
  async settle(contention: Contention): Promise<SharedCall[][]> {
    const transactions = transactionsOf(this.#engine);
    // A call that must wait for a duplicate, or ask a check, does so alone.
    const plan: TransactionPlan<unknown> = {
      requests: this.#calls.map(({ request }) => request),
      work: (transaction, [claim]) => this.#work(transaction, claim as TransactionClaim),
      separately: true,
      inSavepoints: transactions.dialect === 'sqlite',
      transactions,
      open: () => transactions.begin(),
      check: undefined,
      joined: false,
      waitMs: 0,
    };
    // It throws only for a bad argument, before any handler has run.
    const end = await tryUntilSettled(this.#engine, plan, true).catch((error: unknown) =>
      failed('work', error),
    );
    this.#stallTimer?.cancel();
    // A handler that fails late has most likely met the limit on lock waits.
    if (
      end.type === 'failed' &&
      (end.reason === 'conflict' || this.#engine.clock.now() > this.#stopStartingAt)
    )
      contention.noteLockFailure();
    return this.#share(end).map((group) => group.filter((call) => this.#unanswered.has(call)));
  }

  async #work(
    { client, session, savepoint }: HandlerTransaction<unknown>,
    { at, insert }: TransactionClaim,
  ): ReturnType<TransactionPlan<unknown>['work']> {
    const { clock, settings, transactions } = this.#engine;
    const call = this.#calls[at] as SharedCall;
    if (!this.#lastStarted) {
      if (session.dialect === 'postgres') await session.run(LIMIT_LOCK_WAITS);
      this.#stopStartingAt = clock.now() + SHARING_MS;
      this.#stallTimer = clock.after(settings.storeTimeoutMs, () => this.#stopWaiting());
    } else if (clock.now() > this.#stopStartingAt || !this.#unanswered.has(call)) {
      return undefined;
    }

    this.#lastStarted = call;
    call.attemptId = insert.token;
    // A statement that a handler sends after its end must not run as part of its neighbour.
    const guard = new GuardedClient(client as object);
    const endSavepoint = savepoint?.();
    try {
      const result = await call.context.runInAsyncScope(() =>
        call.work({ client: guard.client, session }, insert.token),
      );
      if (endSavepoint?.('keep') === false) throw new Error('The handler ended the transaction.');
      return [result];
    } catch (error) {
      if (transactions?.isConflict(error) || !endSavepoint?.('undo')) throw error;
      this.#errors.set(call, error);
      return undefined;
    } finally {
      guard.end();
    }
  }

  /** Gives each call its part of how the transaction ended. Returns the groups in which any others should go on. */
  #share(end: TransactionEnd): SharedCall[][] {
    const calls = this.#calls;
    if (end.type === 'refused') return splitBatch(calls, end.at);
    if (end.type === 'committed') {
      for (const [call, error] of this.#errors) this.#answer(call, failed('work', error));
      end.outcomes.forEach((outcome, at) => {
        if (outcome.type === 'committed' || outcome.type === 'done')
          this.#answer(calls[at] as SharedCall, { type: 'committed', outcomes: [outcome] });
      });
      return chunksOf([...this.#unanswered], Math.ceil(calls.length / LEFTOVER_GROUPS));
    }
    if (end.reason === 'unavailable') {
      for (const call of calls) this.#answer(call, failed('unavailable', end.error));
    } else if (end.reason === 'unknown') {
      // The error names one of the calls, and its cause may be what the last handler threw. Neither is the others' to see.
      const { cause } = end.error as Error;
      for (const claim of end.started) {
        const call = calls[claim.at] as SharedCall;
        this.#answer(call, unknownEnd(call, claim === end.started.at(-1) ? cause : undefined));
      }
      return calls.map((call) => [call]);
    }
    return splitBatch(calls, end.reason === 'work' ? end.started.at(-1)?.at : undefined);
  }

  /** One handler has kept the others waiting for the store's whole timeout. It may even be waiting for one of them. */
  #stopWaiting(): void {
    const cause = new Error('another handler has kept their shared transaction open for too long.');
    for (const call of this.#unanswered)
      if (call !== this.#lastStarted)
        this.#answer(call, failed('unavailable', new StoreUnavailableError(cause)));
  }

  #answer(call: SharedCall, end: TransactionEnd): void {
    if (this.#unanswered.delete(call)) call.answer(ownEnd(call, end));
  }
}
