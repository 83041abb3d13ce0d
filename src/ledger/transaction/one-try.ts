/** One try at a transaction: open it, claim its requests, run their effects, and commit all that together. */
import { TIMED_OUT, within } from '../../base/clock.js';
import { hasCode, messageOf, NotAppliedError } from '../../base/errors.js';
import type { Engine } from '../engine.js';
import { outcomeUnknown } from '../record/refusals.js';
import { StoreUnavailableError } from '../store/batcher.js';
import type { Ending, Remove, StoreTransaction, Transactions, Update } from '../store/store.js';
import { removalOf } from '../store/writes.js';
import {
  type Claiming,
  type ClaimPlan,
  claimAll,
  completionOf,
  type Duplicate,
  type Refused,
  type TransactionClaim,
} from './claims.js';
import { type HandlerTransaction, SessionIsolation } from './session-isolation.js';

export interface TransactionPlan<Client> extends ClaimPlan {
  transactions: Transactions<unknown>;
  open(): Promise<StoreTransaction<Client>>;
  /**
   * The effects of these requests. Resolves to a result to record for each, and throws to roll back. If it has left no
   * effect, it may resolve to undefined, which frees their keys.
   */
  work(
    transaction: HandlerTransaction<Client>,
    claims: TransactionClaim[],
  ): Promise<(Uint8Array | null)[] | undefined>;
  /** Calls `work` for one request at a time, and keeps what it does to the session from the next. */
  separately?: boolean | undefined;
  /** `work` throws if it has ended the transaction, so the calls before it are not in doubt. */
  inSavepoints?: boolean;
  /** How long to wait for a duplicate that is running. */
  waitMs: number;
}

export interface Committed {
  type: 'committed';
  /** For the first requests, and usually for all. Any that are left were not tried. */
  outcomes: ({ type: 'committed'; result: Uint8Array | null } | Duplicate | { type: 'withdrawn' })[];
}

export interface TransactionFailure {
  type: 'failed';
  /**
   * - `unavailable`: no transaction began.
   * - `conflict`: it was rolled back in a deadlock or a serialization failure.
   * - `work`, `commit`: that part failed, and it was rolled back.
   * - `opener`: the user's ORM failed to commit, and did not say whether it had rolled back.
   * - `unknown`: some of the effects may have committed.
   */
  reason: 'unavailable' | 'conflict' | 'work' | 'commit' | 'opener' | 'unknown';
  error: unknown;
  /** The requests whose effects had started. */
  started: TransactionClaim[];
}

/** How a transaction ended, once no further try will follow. */
export type TransactionEnd = Committed | Refused | TransactionFailure;

/** `lost` is a commit that got no answer. */
export type Try =
  | TransactionEnd
  | Extract<Claiming, { type: 'check' }>
  | (Omit<TransactionFailure, 'type' | 'reason'> & { type: 'lost' });

interface Opened<Client> extends Extract<Claiming, { type: 'claimed' }> {
  transaction: StoreTransaction<Client>;
  isolation: SessionIsolation<Client> | undefined;
}

/** By the position of their request. */
type Results = Map<number, Uint8Array | null>;

/** Throws only for a bad argument. */
export async function tryTransaction<Client>(engine: Engine, plan: TransactionPlan<Client>): Promise<Try> {
  let opened: Opened<Client> | Try;
  try {
    // On the user's connection nothing may be left running, to land among their later statements.
    const opening = openAndClaim(engine, plan);
    opened = await (plan.joined ? opening : inTime(engine, opening));
  } catch (error) {
    if (hasCode(error, 'INVALID_ARGUMENT')) throw error;
    if (plan.transactions.isConflict(error)) return failed('conflict', error);
    return failed('unavailable', new StoreUnavailableError(error));
  }
  return opened.type === 'claimed' ? workAndCommit(engine, plan, opened) : opened;
}

export function failed(
  reason: TransactionFailure['reason'],
  error: unknown,
  started: TransactionClaim[] = [],
): TransactionFailure {
  return { type: 'failed', reason, error, started };
}

async function openAndClaim<Client>(
  engine: Engine,
  plan: TransactionPlan<Client>,
): Promise<Opened<Client> | Try> {
  const { check, joined, separately, requests } = plan;
  const transaction = await plan.open();
  let claiming: Claiming;
  try {
    claiming = await claimAll(engine, transaction, plan);
    engine.lastTransactionAt = engine.clock.now();
    if (claiming.type === 'claimed' && claiming.claims.length > 0) {
      const isolation =
        separately && !joined ? await SessionIsolation.of(transaction, engine.routines) : undefined;
      const { claims, duplicates } = claiming;
      return { type: 'claimed', claims, duplicates, transaction, isolation };
    }
  } catch (error) {
    await transaction.rollBack();
    throw error;
  }
  // There is nothing to run. What a check has settled in the user's transaction is kept.
  await (check === plan.check ? transaction.rollBack() : transaction.commit([]));
  return claiming.type === 'claimed' ? committed(requests.length, claiming.duplicates, new Map()) : claiming;
}

async function workAndCommit<Client>(
  engine: Engine,
  plan: TransactionPlan<Client>,
  opened: Opened<Client>,
): Promise<Try> {
  const { transaction, claims, isolation } = opened;
  const started: TransactionClaim[] = [];
  const results: Results = new Map();
  let triedCount = plan.requests.length;
  try {
    for (const group of plan.separately ? claims.map((claim) => [claim]) : [claims]) {
      if (isolation?.mustCommit) {
        triedCount = (group[0] as TransactionClaim).at;
        break;
      }
      started.push(...group);
      const worked = await (isolation?.run((own) => plan.work(own, group)) ?? plan.work(transaction, group));
      if (worked) group.forEach(({ at }, index) => results.set(at, worked[index] ?? null));
      else started.length -= group.length;
    }
  } catch (error) {
    const ending = await ended(engine, plan, transaction.rollBack());
    const hasEscaped = ending.type === 'escaped' && !transaction.isUndoneBy?.(error);
    if (!hasEscaped && plan.transactions.isConflict(error)) return failed('conflict', error, started);
    if (hasEscaped || (await isCommitted(engine, plan, claims)))
      return escaped(engine, claims, started, error, plan.inSavepoints ? results : undefined);
    return failed('work', error, started);
  }

  const writes = claims.map((claim) => lastWriteOf(claim, results));
  const ending = await ended(engine, plan, transaction.commit(writes));
  if (ending.type === 'committed') return committed(triedCount, opened.duplicates, results);
  if (ending.type === 'escaped') return escaped(engine, claims, started);
  const { cause } = ending;
  if (ending.type === 'lost') return { type: 'lost', error: cause, started };
  if (plan.transactions.isConflict(cause)) return failed('conflict', cause, started);
  if (await isCommitted(engine, plan, claims)) return escaped(engine, claims, started, cause);
  const details = { operationId: started[0]?.insert.id, cause };
  return failed(
    'commit',
    new NotAppliedError(`The transaction was rolled back: ${messageOf(cause)}`, details),
    started,
  );
}

/** Completes a claim that has a result, and removes one that has none. */
function lastWriteOf(claim: TransactionClaim, results: Results | undefined): Update | Remove {
  const result = results?.get(claim.at);
  return result === undefined ? removalOf(claim.insert) : completionOf(claim, result);
}

/** The outcomes of the first `count` requests. */
function committed(count: number, duplicates: Map<number, Duplicate>, results: Results): Committed {
  const outcomes: Committed['outcomes'] = [];
  for (let at = 0; at < count; at++) {
    const result = results.get(at);
    outcomes.push(
      result === undefined ? (duplicates.get(at) ?? { type: 'withdrawn' }) : { type: 'committed', result },
    );
  }
  return { type: 'committed', outcomes };
}

/** Waits for a connection for as long as other transactions keep getting theirs. One that comes too late is given back. */
async function inTime<Client>(
  engine: Engine,
  opening: Promise<Opened<Client> | Try>,
): Promise<Opened<Client> | Try> {
  const { clock, settings } = engine;
  for (let leftMs = settings.storeTimeoutMs; leftMs > 0; ) {
    const opened = await within(clock, leftMs, opening);
    if (opened !== TIMED_OUT) return opened;
    leftMs = engine.lastTransactionAt + settings.storeTimeoutMs - clock.now();
  }
  opening.then((late) => (late.type === 'claimed' ? late.transaction.rollBack() : undefined)).catch(() => {});
  throw new Error(`no transaction could begin within ${settings.storeTimeoutMs} ms.`);
}

async function ended(engine: Engine, { joined }: ClaimPlan, ending: Promise<Ending>): Promise<Ending> {
  const timeoutMs = engine.settings.storeTimeoutMs;
  const ended = joined ? await ending : await within(engine.clock, timeoutMs, ending);
  return ended === TIMED_OUT ? { type: 'lost', cause: new Error(`no answer within ${timeoutMs} ms`) } : ended;
}

/** A claim outlives its rollback only if the effect committed it, as DDL does on MySQL. */
async function isCommitted(
  { records }: Engine,
  { joined }: ClaimPlan,
  claims: TransactionClaim[],
): Promise<boolean> {
  const { id, token } = (claims[0] as TransactionClaim).insert;
  return !joined && (await records.read(id).catch(() => undefined))?.token === token;
}

/**
 * The transaction ended while a handler ran. What had started may have committed, so those keys must not stay free,
 * and the other keys must. A claim that committed becomes unknown by itself, when its lease runs out.
 *
 * The effects that had `finished` before that are whole, so each has committed exactly if its claim has.
 */
async function escaped(
  { records }: Engine,
  claims: TransactionClaim[],
  started: TransactionClaim[],
  cause?: unknown,
  finished?: Results,
): Promise<TransactionFailure> {
  const inDoubt = started.filter(({ at }) => !finished?.has(at));
  await Promise.allSettled(
    claims.map((claim) => {
      if (inDoubt.includes(claim)) return records.put({ ...claim.insert, state: 'unknown', dueInMs: null });
      const write = lastWriteOf(claim, finished);
      return write.type === 'update' ? records.put(write) : records.remove(claim.insert);
    }),
  );
  const reason =
    'its transaction ended while the handler ran, by DDL, a COMMIT, a ROLLBACK or a swallowed deadlock';
  const { insert } = (inDoubt[0] ?? claims[0]) as TransactionClaim;
  return failed('unknown', outcomeUnknown(insert, reason, cause), inDoubt);
}
