/** One try at an operation whose effect commits with its record. */
import { randomUUID } from 'node:crypto';
import { TIMED_OUT, within } from '../base/clock.js';
import { hasCode, messageOf, NotAppliedError } from '../base/errors.js';
import { StoreUnavailableError } from './batcher.js';
import type { ClaimRequest, Refusal } from './claim.js';
import type { Engine } from './engine.js';
import { encodeFirstNotes } from './notes.js';
import { recordsWithin } from './records.js';
import { outcomeUnknown } from './refusals.js';
import { standingOf } from './states.js';
import type { Insert, Update } from './store.js';
import type { Ending, StoreTransaction } from './store-transactions.js';
import { retire } from './sweep.js';

/** A round is lost only to an expired record, or to one that is removed as we look. */
const MAX_ROUNDS = 3;
const ESCAPE =
  'its transaction ended while the handler ran, by DDL, a COMMIT, a ROLLBACK or a swallowed deadlock';

export interface TransactionPlan<Client> {
  request: ClaimRequest;
  open(): Promise<StoreTransaction<Client>>;
  /** The transaction is the user's, so its errors are theirs to see and its end is theirs to wait for. */
  joined: boolean;
  isConflict(error: unknown): boolean;
  /** The effect. Resolves to the result to record, and throws to roll back. */
  work(
    transaction: Pick<StoreTransaction<Client>, 'client' | 'session' | 'read' | 'write'>,
    attemptId: string,
  ): Promise<Uint8Array | null>;
}

export type Try =
  | { type: 'committed'; result: Uint8Array | null }
  | Refusal
  | { type: 'conflict' | 'unavailable'; error: unknown; ran: boolean }
  | { type: 'lost'; error: unknown; token: string };

/** Throws what is final: the effect's own error, or the reason why it did not commit. */
export async function tryTransaction<Client>(engine: Engine, plan: TransactionPlan<Client>): Promise<Try> {
  const claim = claimOf(engine, plan.request);
  let opened: StoreTransaction<Client> | Refusal;
  try {
    // On the user's connection nothing may be left running, to land among their later statements.
    const opening = openAndClaim(engine, plan, claim);
    opened = await (plan.joined ? opening : inTime(engine, opening));
  } catch (error) {
    if (hasCode(error, 'INVALID_ARGUMENT')) throw error;
    if (plan.isConflict(error)) return { type: 'conflict', error, ran: false };
    return { type: 'unavailable', error: new StoreUnavailableError(error), ran: false };
  }
  if ('type' in opened) return opened;

  let result: Uint8Array | null;
  try {
    result = await plan.work(opened, claim.token);
  } catch (error) {
    const ending = await ended(engine, plan, opened.rollBack());
    if (plan.isConflict(error)) return { type: 'conflict', error, ran: true };
    const hasEscaped = ending.type === 'escaped' && !opened.isUndoneBy?.(error);
    if (hasEscaped || (!plan.joined && (await isCommitted(engine, claim)))) {
      throw await escaped(engine, claim, error);
    }
    throw error;
  }

  const ending = await ended(engine, plan, opened.commit([completionOf(plan.request, claim, result)]));
  if (ending.type === 'committed') return { type: 'committed', result };
  if (ending.type === 'escaped') throw await escaped(engine, claim);
  if (ending.type === 'lost') return { type: 'lost', error: ending.cause, token: claim.token };
  if (plan.isConflict(ending.cause)) return { type: 'conflict', error: ending.cause, ran: true };
  if (!plan.joined && (await isCommitted(engine, claim))) throw await escaped(engine, claim, ending.cause);
  const message = `The transaction was rolled back: ${messageOf(ending.cause)}`;
  throw new NotAppliedError(message, { operationId: claim.id, cause: ending.cause });
}

async function openAndClaim<Client>(
  engine: Engine,
  plan: TransactionPlan<Client>,
  claim: Insert,
): Promise<StoreTransaction<Client> | Refusal> {
  const transaction = await plan.open();
  try {
    const refusal = await claimWithin(engine, transaction, claim);
    engine.lastTransactionAt = engine.clock.now();
    if (!refusal) return transaction;
    await transaction.rollBack();
    return refusal;
  } catch (error) {
    await transaction.rollBack();
    throw error;
  }
}

async function claimWithin(
  { settings }: Engine,
  transaction: StoreTransaction<unknown>,
  claim: Insert,
): Promise<Refusal | undefined> {
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const [result] = await transaction.write([claim]);
    if (result === true) return undefined;
    const record = result || (await transaction.read([claim.id]))[0];
    // The claim in our way has yet to commit.
    if (!record) break;
    const standing = standingOf(record, claim.fingerprint);
    if (standing !== 'expired') return { type: standing === 'resumable' ? 'unknown' : standing, record };
    await retire(recordsWithin(transaction), record, settings.archive);
  }
  return { type: 'running' };
}

/** Waits its turn for a connection for as long as others are getting theirs. One that comes too late is given back. */
async function inTime<Client>(
  engine: Engine,
  opening: Promise<StoreTransaction<Client> | Refusal>,
): Promise<StoreTransaction<Client> | Refusal> {
  const { clock, settings } = engine;
  for (let leftMs = settings.storeTimeoutMs; leftMs > 0; ) {
    const opened = await within(clock, leftMs, opening);
    if (opened !== TIMED_OUT) return opened;
    leftMs = engine.lastTransactionAt + settings.storeTimeoutMs - clock.now();
  }
  opening.then((late) => ('type' in late ? undefined : late.rollBack())).catch(() => {});
  throw new Error(`no transaction could begin within ${settings.storeTimeoutMs} ms.`);
}

async function ended(
  engine: Engine,
  { joined }: { joined: boolean },
  ending: Promise<Ending>,
): Promise<Ending> {
  const timeoutMs = engine.settings.storeTimeoutMs;
  const ended = joined ? await ending : await within(engine.clock, timeoutMs, ending);
  return ended === TIMED_OUT ? { type: 'lost', cause: new Error(`no answer within ${timeoutMs} ms`) } : ended;
}

/** A claim outlives its rollback only if the effect committed it, as DDL does on MySQL. */
async function isCommitted({ records }: Engine, claim: Insert): Promise<boolean> {
  return (await records.read(claim.id).catch(() => undefined))?.token === claim.token;
}

/** Some of the effect may have committed, so the key must not stay free. A claim that committed lapses by itself. */
export async function escaped({ records }: Engine, claim: Insert, cause?: unknown): Promise<Error> {
  await records.put({ ...claim, state: 'unknown', dueInMs: null }).catch(() => {});
  return outcomeUnknown(claim, ESCAPE, cause);
}

/** Whether an unknown outcome is that, and not a commit that got no answer. */
export function isEscape(error: Error): boolean {
  return error.message.includes(ESCAPE);
}

export function claimOf(
  { leases, settings }: Engine,
  { name, policy, saved }: ClaimRequest,
  token: string = randomUUID(),
): Insert {
  return {
    type: 'insert',
    id: name.id,
    kind: name.kind,
    scope: name.scope,
    key: name.key,
    fingerprint: name.fingerprint,
    token,
    revision: 1,
    state: 'running',
    notes: encodeFirstNotes({ window: policy.windowMs, archive: settings.archive, saved }),
    result: null,
    dueInMs: leases.durationMs,
  };
}

export function completionOf(
  { policy }: ClaimRequest,
  { id, token, notes }: Insert,
  result: Uint8Array | null,
): Update {
  const dueInMs = policy.windowMs;
  return { type: 'update', id, ifToken: token, token, revision: 2, state: 'done', notes, result, dueInMs };
}
