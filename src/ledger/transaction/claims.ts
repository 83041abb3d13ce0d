/** Claiming the requests of a transaction, all in one write. */
import { randomUUID } from 'node:crypto';
import type { Check } from '../../base/verdicts.js';
import type { Engine } from '../engine.js';
import { decideClaim, type Refusal } from '../record/claim-decision.js';
import { encodeNotes } from '../record/notes.js';
import type { ClaimRequest } from '../run/claim.js';
import { askAndSettle } from '../settle/checks.js';
import { retire } from '../settle/sweep.js';
import { type RecordAccess, recordsWithin } from '../store/records.js';
import type { Insert, RecordName, StoredRecord, StoreTransaction, Update } from '../store/store.js';
import { insertOf, removalOf } from '../store/writes.js';

/** A further round follows only a check, or an expired record. */
const MAX_ROUNDS = 4;

export interface TransactionClaim {
  /** The position of its request. */
  at: number;
  insert: Insert;
  windowMs: number | null;
}

/** A request that needs no work. A `repeated` one is the same as the earlier request at position `of`. */
export type Duplicate = { type: 'done'; record: StoredRecord } | { type: 'repeated'; of: number };

/** The request at position `at` is neither new nor a duplicate. */
export interface Refused {
  type: 'refused';
  at: number;
  refusal: Refusal;
}

export type Claiming =
  /** Each request is in one of the two, in order. */
  | { type: 'claimed'; claims: TransactionClaim[]; duplicates: Map<number, Duplicate> }
  /** The first request's record is unknown. Its check must be asked while we hold no connection. */
  | { type: 'check'; record: StoredRecord }
  | Refused;

export interface ClaimPlan {
  requests: readonly ClaimRequest[];
  /** The transaction is the user's, so its errors are theirs to see and its end is theirs to wait for. */
  joined: boolean;
  /** The check of the first request's kind, until it has been asked. */
  check: Check | undefined;
}

export async function claimAll(
  engine: Engine,
  transaction: StoreTransaction<unknown>,
  plan: ClaimPlan,
): Promise<Claiming> {
  const { requests } = plan;
  const duplicates = new Map<number, Duplicate>();
  const firsts = new Map<string, TransactionClaim>();
  for (const [at, request] of requests.entries()) {
    const first = firsts.get(request.name.id);
    if (!first) firsts.set(request.name.id, claimOf(engine, request, at));
    else if (first.insert.fingerprint !== request.name.fingerprint) return stillRunning(at);
    else duplicates.set(at, { type: 'repeated', of: first.at });
  }

  const claims = [...firsts.values()];
  for (let round = 0, pending = claims; pending.length > 0; round++) {
    const lost = await insertAll(transaction, pending);
    pending = [];
    for (const { claim, record } of lost) {
      const { at, insert } = claim;
      // With no record to see, the claim in our way has yet to commit.
      if (!record || round === MAX_ROUNDS) return stillRunning(at);
      const check = at === 0 ? plan.check : undefined;
      const { fingerprint } = insert;
      const decision = decideClaim(engine.records.vet(record), {
        fingerprint,
        matches: requests[at]?.matches,
        canCheck: !!check,
      });
      if (decision.type === 'done') {
        duplicates.set(at, { type: 'done', record });
        continue;
      }
      if (decision.type === 'retire') {
        await retire(recordsWithin(transaction), record, engine.settings.archive);
      } else if (decision.type !== 'check') {
        return { type: 'refused', at, refusal: decision as Refusal };
      } else if (plan.joined) {
        // The user's transaction may have locked the record, so no other connection could settle it.
        plan.check = undefined;
        await askAndSettle(engine, recordsWithin(transaction), record, check as Check);
      } else {
        return { type: 'check', record };
      }
      pending.push(claim);
    }
  }
  const won = claims.filter(({ at }) => !duplicates.has(at));
  const isContested = requests[0]?.isContested;
  if (isContested && won[0] && (await isContested(recordsWithin(transaction)))) {
    // The user's transaction may still commit.
    await transaction.write([removalOf(won[0].insert)]);
    return stillRunning(0);
  }
  return { type: 'claimed', claims: won, duplicates };
}

/**
 * Keeps others from claiming a name until this transaction ends, and leaves no record. If that fails, it resolves to the
 * record in the way, or to undefined if another transaction has the name.
 */
export async function lockName(
  transaction: RecordAccess,
  name: RecordName,
): Promise<true | StoredRecord | undefined> {
  const insert = insertOf(name, {
    state: 'running',
    notes: encodeNotes({ window: 0 }),
    result: null,
    dueInMs: 0,
  });
  const found = await transaction.put(insert);
  if (found === true) await transaction.remove(insert);
  return found;
}

export function completionOf({ insert, windowMs }: TransactionClaim, result: Uint8Array | null): Update {
  const { id, token, notes } = insert;
  return {
    type: 'update',
    id,
    ifToken: token,
    token,
    revision: 2,
    state: 'done',
    notes,
    result,
    dueInMs: windowMs,
  };
}

/** Resolves to the claims that were not won, each with the record in its way. */
async function insertAll(
  transaction: StoreTransaction<unknown>,
  claims: TransactionClaim[],
): Promise<{ claim: TransactionClaim; record: StoredRecord | undefined }[]> {
  const results = await transaction.write(claims.map(({ insert }) => insert));
  const unseen = claims.filter((_, index) => results[index] === false).map(({ insert }) => insert.id);
  const read = unseen.length > 0 ? await transaction.read(unseen) : [];
  return claims.flatMap((claim, index) => {
    const result = results[index];
    return result === true ? [] : { claim, record: result || read.find(({ id }) => id === claim.insert.id) };
  });
}

function claimOf({ leases, settings }: Engine, request: ClaimRequest, at: number): TransactionClaim {
  const { name, policy, saved, front, parent } = request;
  const insert: Insert = {
    type: 'insert',
    id: name.id,
    kind: name.kind,
    scope: name.scope,
    key: name.key,
    fingerprint: name.fingerprint,
    token: randomUUID(),
    revision: 1,
    state: 'running',
    notes: encodeNotes({ window: policy.windowMs, archive: settings.archive, saved, front, parent }),
    result: null,
    dueInMs: leases.durationMs,
  };
  return { at, insert, windowMs: policy.windowMs };
}

function stillRunning(at: number): Refused {
  return { type: 'refused', at, refusal: { type: 'running' } };
}
