/** Commits the effects of one request, or of many, together with their records. */

import { invalid } from '../../base/errors.js';
import { isHeard } from '../../base/events.js';
import type { Engine } from '../engine.js';
import { type CallResult, publishCall, REFUSAL_RESULTS } from '../events.js';
import type { Refusal } from '../record/claim-decision.js';
import { attributeError } from '../record/error-owner.js';
import type { ClaimRequest } from '../run/claim.js';
import type { SqlSession, Transactions } from '../store/store.js';
import type { Committed, TransactionEnd, TransactionFailure, TransactionPlan } from './one-try.js';
import { type Opener, throughOpener } from './opener.js';
import { tryUntilSettled } from './retries.js';
import { type HandlerTransaction, mayShareUnwatched } from './session-isolation.js';

interface TransactionSetting<Client> {
  /** A transaction of the user's, to join. With neither this nor `opener`, the store opens one. */
  within?: SqlSession<Client> | undefined;
  opener?: Opener | undefined;
  /** For an effect that cannot be called a second time, such as a route's handler. */
  once?: boolean | undefined;
}

export interface TransactionCall<Client> extends TransactionSetting<Client> {
  request: ClaimRequest;
  /** The effect. Resolves to the result to record, and throws to roll back. */
  work: (transaction: HandlerTransaction<Client>, attemptId: string) => Promise<Uint8Array | null>;
}

export type Transacted = { type: 'committed'; result: Uint8Array | null } | Refusal;

/** Settles a call in a transaction that other calls may be in too. */
export type Sharing = (call: Pick<TransactionCall<unknown>, 'request' | 'work'>) => Promise<TransactionEnd>;

export type BatchCall<Client> = TransactionSetting<Client> &
  Pick<TransactionPlan<Client>, 'requests' | 'work' | 'separately'>;

/**
 * A refusal or a failure is the first request's answer, and the caller tries the others again. After `split`, nothing
 * has committed and no request has an answer: try the one at `at` alone, or with no `at` try each half.
 */
export type BatchEnd = TransactionEnd | { type: 'split'; at: number | undefined };

const FAILURE_RESULTS: Record<TransactionFailure['reason'], CallResult> = {
  unavailable: 'unavailable',
  conflict: 'not-applied',
  work: 'not-applied',
  commit: 'not-applied',
  opener: 'unknown',
  unknown: 'unknown',
};

/**
 * Commits one effect with its record, or says what stands in the way. Throws the effect's error, or why it did not
 * commit. With `sharing`, the commit may also be other calls'.
 */
export async function transact<Client>(
  engine: Engine,
  call: TransactionCall<Client>,
  sharing?: Sharing,
): Promise<Transacted> {
  const { request, within } = call;
  const startedAt = engine.clock.now();
  const record =
    !within && engine.replays.areLikely && (await engine.replays.find(request.name, request.matches));
  const end: TransactionEnd = record
    ? { type: 'committed', outcomes: [{ type: 'done', record }] }
    : await (sharing ? sharing(call as TransactionCall<unknown>) : settleAlone(engine, call));
  conclude(engine, { requests: [request], within }, end, startedAt);
  if (end.type === 'failed') throw end.error;
  const transacted = end.type === 'refused' ? end.refusal : (end.outcomes[0] as Transacted);
  if (!within) engine.replays.note(transacted.type === 'done');
  return transacted;
}

/**
 * Commits the effects of the new requests in one transaction. They have no savepoints, which would double the round
 * trips: a failure undoes them all, and the caller splits the batch.
 */
export async function transactBatch<Client>(engine: Engine, call: BatchCall<Client>): Promise<BatchEnd> {
  const { separately, opener, within } = call;
  const mayShare = !separately || !(opener || within) || mayShareUnwatched(transactionsOf(engine).dialect);
  const batch = mayShare ? call : { ...call, requests: call.requests.slice(0, 1) };
  const startedAt = engine.clock.now();
  const end = await settle(engine, batch);
  const split = batch.requests.length > 1 && splitOf(end, separately);
  if (split) return split;
  conclude(engine, batch, end, startedAt);
  return end;
}

export function settleAlone<Client>(engine: Engine, call: TransactionCall<Client>): Promise<TransactionEnd> {
  const { request, within, opener, once } = call;
  const work: BatchCall<Client>['work'] = async (transaction, [claim]) => [
    await call.work(transaction, claim?.insert.token as string),
  ];
  return settle(engine, { requests: [request], work, within, opener, once });
}

function settle<Client>(engine: Engine, call: BatchCall<Client>): Promise<TransactionEnd> {
  const { requests, work, separately, opener, once } = call;
  const transactions = transactionsOf(engine) as Transactions<Client>;
  const { name, policy } = requests[0] as ClaimRequest;
  const settleIn = async (within: SqlSession<Client> | undefined): Promise<TransactionEnd> => {
    if (within !== undefined && typeof within?.isTransaction !== 'function')
      throw invalid('Wrap your transaction in its adapter from retrysafe/sql, such as fromKysely(trx).');
    const plan: TransactionPlan<Client> = {
      requests,
      work,
      separately,
      transactions,
      open: () => (within ? transactions.join(within) : transactions.begin()),
      check: engine.checks.get(name.kind),
      joined: !!within,
      waitMs: policy.waitMs,
    };
    return tryUntilSettled(engine, plan, once);
  };
  return opener ? throughOpener(engine, opener as Opener<Client>, settleIn, once) : settleIn(call.within);
}

/** What follows from an answer, before the caller hears it. */
function conclude(
  engine: Engine,
  { requests, within }: Pick<BatchCall<unknown>, 'requests' | 'within'>,
  end: TransactionEnd,
  startedAt: number,
): void {
  if (end.type === 'failed') end.error = attributeError(requests[0]?.name.id as string, end.error);
  if (end.type === 'committed' && !within) keepSteps(engine, requests, end, startedAt);
  if (isHeard()) publishCalls(requests, end, engine.clock.now() - startedAt);
}

/** Puts the item at `at` in a batch of its own. With no `at`, it halves the batch. */
export function splitBatch<Item>(batch: Item[], at: number | undefined): Item[][] {
  if (at === undefined) return [batch.slice(0, batch.length >> 1), batch.slice(batch.length >> 1)];
  return [batch.slice(0, at), batch.slice(at, at + 1), batch.slice(at + 1)];
}

export function transactionsOf({ transactions }: Engine): Transactions<unknown> {
  if (transactions) return transactions;
  throw invalid('Transactions need a SQLite, Postgres or MySQL store. With this one, use ledger.run.');
}

/** A flow goes on from a step's result, so it must hear if a failover loses that step. */
function keepSteps(
  { healer }: Engine,
  requests: readonly ClaimRequest[],
  { outcomes }: Committed,
  startedAt: number,
): void {
  for (const [at, { name, parent }] of requests.entries())
    if (parent && outcomes[at]?.type === 'committed') healer?.keepTransaction(name, parent, startedAt);
}

/** How to split a batch that stopped for a reason which may not be its first request's. */
function splitOf(end: TransactionEnd, separately: boolean | undefined): BatchEnd | undefined {
  if (end.type === 'committed') return undefined;
  if (end.type === 'refused') return end.at > 0 ? { type: 'split', at: end.at } : undefined;
  const { reason, started } = end;
  if (reason === 'unavailable' || reason === 'unknown') return undefined;
  const at = reason === 'work' && (separately || started.length === 1) ? started.at(-1)?.at : undefined;
  // On Postgres an error that one handler swallows fails the next, so only the first is sure to be at fault.
  return at === 0 ? undefined : { type: 'split', at };
}

/** Each request that has its answer counts as one call. */
function publishCalls(requests: readonly ClaimRequest[], end: TransactionEnd, durationMs: number): void {
  const publish = (at: number, result: CallResult): void =>
    publishCall((requests[at] as ClaimRequest).name, result, durationMs);
  if (end.type === 'committed') {
    end.outcomes.forEach(({ type }, at) => publish(at, type === 'committed' ? 'applied' : 'replayed'));
  } else if (end.type === 'refused') {
    publish(end.at, REFUSAL_RESULTS[end.refusal.type]);
  } else {
    const positions = end.started.length > 0 ? end.started.map(({ at }) => at) : requests.keys();
    for (const at of positions) publish(at, FAILURE_RESULTS[end.reason]);
  }
}
