/** A write as an operation in the ledger, so that what is known of it outlives the process. */
import { hasCode, NotAppliedError } from '../base/errors.js';
import type { Ledger, Operation, RecordAccess } from '../ledger/front.js';
import type { FetchCall } from './call.js';
import { randomKey } from './headers.js';
import type { FetchSettings } from './options.js';
import type { CallEnd } from './report.js';
import { retrySaved } from './retry-saved.js';
import { makeAttempts } from './retrying.js';
import { callerOf, type SavedRequest, snapshotOf } from './saved-request.js';
import { replay, saveResponse } from './saved-response.js';
import { eitherSignal, wait } from './waiting.js';

const POLL_MS = 100;

export function kindOf({ options }: FetchSettings): string {
  return options.kind ?? 'fetch';
}

/** A record that `resume` has found. */
export interface ResumedRecord {
  key: string;
  /** Sending its request now could undo a later write. */
  mayUndo: boolean;
}

export function sendDurably(ledger: Ledger, call: FetchCall, found?: ResumedRecord): Promise<CallEnd> {
  // Inside `use`, a ledger that is closing waits until a refused write's record has been freed.
  return ledger.use(({ records }) => sendAsOperation(ledger, records, call, found));
}

async function sendAsOperation(
  ledger: Ledger,
  records: RecordAccess,
  call: FetchCall,
  found?: ResumedRecord,
): Promise<CallEnd> {
  // A write that carries no key still needs one for its record. That key is not sent.
  const key = found?.key ?? call.facts.key ?? randomKey();
  const snapshot = await snapshotOf(call);
  const account = snapshot.saved.scope;
  const scope = account ? `${call.origin} ${account}` : call.origin;
  // `repeatable` makes the ledger run every later call. `retrySaved` then decides whether anything may be sent.
  const request = {
    kind: kindOf(call.settings),
    scope,
    key,
    input: snapshot.input,
    repeatable: true,
    wait: 0,
  };
  const caller = await callerOf(snapshot, `${scope}\n${key}`);

  let ending: CallEnd | undefined;
  let failure: { error: unknown } | undefined;
  /** The attempt that found the write not applied, if one did. */
  let notAppliedBy: Operation | undefined;
  const effect = async (op: Operation): Promise<unknown> => {
    const isResumed = op.saved !== undefined;
    try {
      if (found && !isResumed)
        throw new NotAppliedError('The record was settled as not applied meanwhile.', { operationId: op.id });
      ending = await send(call, op, snapshot.saved, found);
    } catch (error) {
      failure = { error };
      throw new NotAppliedError('The request was not sent.');
    }
    const { outcome, response, attempts, reason } = ending;
    const saved = op.saved as SavedRequest;
    if (outcome === 'unknown' && saved.honoursKeys && !call.facts.honoursKeys && attempts > 0) {
      // A redirect took the request to another origin, which may not know the key, so no later call may rely on it.
      await op.save({ ...saved, honoursKeys: false });
    }
    // A refusal frees the key. The exception is a recorded refusal of a resumed write, which is saved as its result.
    const settles = outcome === 'applied' || (outcome === 'not-applied' && isResumed && ending.recorded);
    if (settles && response && !ending.isError) return saveResponse(call, response, outcome, caller);
    if (outcome !== 'not-applied') throw attempts === 0 ? new NotAppliedError(reason) : new Error(reason);
    notAppliedBy = op;
    throw new NotAppliedError(reason);
  };

  while (!call.signal?.aborted && call.remainingMs > 0) {
    try {
      const { value } = await ledger.run(request, effect);
      return ending ?? replay(value, account ? undefined : caller);
    } catch (error) {
      if (ending) return !notAppliedBy || (await free(records, notAppliedBy)) ? ending : notFreed(ending);
      if (failure) throw failure.error;
      if (!hasCode(error, 'IN_PROGRESS')) throw error;
      call.operationId = error.operationId;
    }
    // Another call holds the record, or a crashed one does until its lease runs out.
    await wait(Math.min(POLL_MS, call.remainingMs), call.signal);
  }
  const reason = call.operationId
    ? 'Another call with this key is still running'
    : 'The ledger was not consulted';
  return { outcome: 'unknown', attempts: 0, reason, isError: true };
}

/**
 * Removes the record of a write that was not applied, so that no `resume` sends it. `NotAppliedError` alone leaves the
 * record if an earlier attempt was in doubt. Here that doubt is settled: a check has proved that attempt not applied,
 * or it had saved nothing and so had sent nothing.
 *
 * Resolves to false if the store is down, or another call has claimed the record since.
 */
async function free(records: RecordAccess, op: Operation): Promise<boolean> {
  try {
    const record = await records.read(op.id);
    return !record || (record.token === op.attemptId && (await records.remove(record)));
  } catch {
    return false;
  }
}

/** While its record stays, a write may yet be sent, so the caller must not hear "not applied". */
function notFreed(ending: CallEnd): CallEnd {
  return {
    ...ending,
    outcome: 'unknown',
    reason: `${ending.reason}; its record could not be freed`,
    isError: true,
  };
}

/** Throws only if it has sent nothing. */
async function send(
  call: FetchCall,
  op: Operation,
  saved: SavedRequest,
  found?: ResumedRecord,
): Promise<CallEnd> {
  const callerSignal = call.signal;
  call.operationId = op.id;
  call.signal = eitherSignal(callerSignal, op.signal);
  try {
    if (op.saved !== undefined) return await retrySaved(call, op, found?.mayUndo ?? false);
    await op.save(saved);
    return await makeAttempts(call, 'not-applied');
  } finally {
    call.signal = callerSignal;
  }
}
