/** What may be done with a write that an earlier call saved and left unknown. */
import type { Operation } from '../ledger/front.js';
import { idempotenceOf } from '../retry/idempotence.js';
import type { FetchCall } from './call.js';
import { askCheck } from './check.js';
import type { CallEnd } from './report.js';
import { makeAttempts } from './retrying.js';
import type { SavedRequest } from './saved-request.js';

/** Sends the saved write again if that is safe, or else asks the check. One that `mayUndo` a later write is never sent. */
export async function retrySaved(call: FetchCall, op: Operation, mayUndo: boolean): Promise<CallEnd> {
  const { facts, settings } = call;
  const first = op.saved as SavedRequest;
  call.setBody(first.body);
  const type = first.headers.find(([name]) => name === 'content-type');
  if (type) call.headers.set(...type);

  const windowLeftMs = first.sentAt + settings.keyWindowMs - Date.now();
  facts.honoursKeys &&= first.honoursKeys && windowLeftMs > 0;
  let obstacle: string;
  if (mayUndo) {
    obstacle = 'to send it now could undo a later write, unless "isLatest" says that there is none';
  } else if (windowLeftMs <= 0) {
    obstacle = "the API's window has passed";
  } else if (idempotenceOf(facts) === 'none') {
    obstacle = 'it is not known to be idempotent';
  } else {
    call.endWithin(windowLeftMs);
    return makeAttempts(call, 'unknown');
  }

  const reason = `An earlier call ended without an answer, and ${obstacle}`;
  if (!call.check) return { outcome: 'unknown', attempts: 0, reason, isError: true };
  const { outcome, response, reason: found } = await askCheck(call);
  if (outcome !== 'not-applied' || mayUndo)
    return { outcome, attempts: 0, reason: `${reason}; ${found}`, response, isError: !response };
  // Only this attempt can be in doubt from here on, and the API's window starts again with it.
  facts.honoursKeys = settings.honoursKeys(call.origin) && facts.key !== undefined;
  await op.save({ ...first, honoursKeys: facts.honoursKeys, sentAt: Date.now() });
  return makeAttempts(call, 'not-applied');
}
