/** A write as an operation in the ledger, so that what is known of it outlives the process. */
import { hasCode, NotAppliedError } from '../base/errors.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Operation } from '../ledger/operation.js';
import type { RecordAccess } from '../ledger/records.js';
import { notApplied } from '../ledger/verdicts.js';
import type { Call } from './call.js';
import { randomKey } from './key.js';
import type { Settings } from './options.js';
import type { Ending } from './report.js';
import { makeAttempts } from './retrying.js';
import { callerOf, type SavedRequest, snapshotOf } from './saved-request.js';
import { replay, saveResponse } from './saved-response.js';
import { takeUp } from './take-up.js';
import { eitherSignal, wait } from './waiting.js';

const POLL_MS = 100;

export function kindOf({ options }: Settings): string {
  return options.kind ?? 'fetch';
}

/** A record that `resume` has found. */
export interface Found {
  key: string;
  /** To send its request now could undo a later write. */
  mayUndo: boolean;
}

export function sendDurably(ledger: Ledger, call: Call, found?: Found): Promise<Ending> {
  // A ledger that is closing then waits for the look at a refused write's record.
  return ledger.use(({ records }) => sendAsOperation(ledger, records, call, found));
}

async function sendAsOperation(
  ledger: Ledger,
  records: RecordAccess,
  call: Call,
  found?: Found,
): Promise<Ending> {
  // A new write that carries no key gets one that stays in the ledger.
  const key = found?.key ?? call.facts.key ?? randomKey();
  const snapshot = await snapshotOf(call);
  const account = snapshot.saved.scope;
  const scope = account ? `${call.origin} ${account}` : call.origin;
  // The ledger lets every later call in, and `takeUp` decides whether anything may be sent.
  const request = {
    kind: kindOf(call.settings),
    scope,
    key,
    input: snapshot.input,
    repeatable: true,
    wait: 0,
  };
  const caller = await callerOf(snapshot, `${scope}\n${key}`);

  let ending: Ending | undefined;
  let failure: { error: unknown } | undefined;
  /** For a write that was not applied. Resolves to whether its record has gone. */
  let clear: (() => Promise<boolean>) | undefined;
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
      // A redirect took the request to another origin, so its key is no licence for a later call either.
      await op.save({ ...saved, honoursKeys: false });
    }
    // A refusal frees the key, unless it is what settles an earlier doubt.
    const settles = outcome === 'applied' || (outcome === 'not-applied' && isResumed && ending.recorded);
    if (settles && response && !ending.isError) return saveResponse(call, response, outcome, caller);
    if (outcome !== 'not-applied') throw attempts === 0 ? new NotAppliedError(reason) : new Error(reason);
    const note = "The client's check proved it not applied.";
    clear = () => (isResumed ? free(ledger, op.id, op.attemptId, note) : removeOwn(records, op));
    // A `NotAppliedError` speaks for this attempt alone, and would leave the record for a later `resume` to send.
    throw isResumed ? new Error(reason) : new NotAppliedError(reason);
  };

  while (!call.signal?.aborted && call.remainingMs > 0) {
    try {
      const { value } = await ledger.run(request, effect);
      return ending ?? replay(value, account ? undefined : caller);
    } catch (error) {
      if (ending) return !clear || (await clear()) ? ending : notFreed(ending);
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

/** Resolves to false if the store is down, or the record has been taken up since `attemptId`. */
export function free(
  ledger: Ledger,
  id: string,
  attemptId: string | undefined,
  note: string,
): Promise<boolean> {
  return ledger.resolve(id, notApplied(), { attemptId, note }).then(
    () => true,
    () => false,
  );
}

/**
 * The ledger leaves a first call's record if the store is down, if another call has taken it up, or if an earlier one
 * died. That one had saved nothing, and so had sent nothing.
 */
async function removeOwn(records: RecordAccess, op: Operation): Promise<boolean> {
  try {
    const record = await records.read(op.id);
    return !record || (record.token === op.attemptId && (await records.remove(record)));
  } catch {
    return false;
  }
}

/** While its record stays, a write may yet be sent, so the caller must not hear "not applied". */
function notFreed(ending: Ending): Ending {
  return {
    ...ending,
    outcome: 'unknown',
    reason: `${ending.reason}; its record could not be freed`,
    isError: true,
  };
}

/** Throws only if it has sent nothing. */
async function send(call: Call, op: Operation, saved: SavedRequest, found?: Found): Promise<Ending> {
  const callerSignal = call.signal;
  call.operationId = op.id;
  call.signal = eitherSignal(callerSignal, op.signal);
  try {
    if (op.saved !== undefined) return await takeUp(call, op, found?.mayUndo ?? false);
    await op.save(saved);
    return await makeAttempts(call, 'not-applied');
  } finally {
    call.signal = callerSignal;
  }
}
