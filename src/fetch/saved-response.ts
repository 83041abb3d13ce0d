/** What the ledger keeps of the answer that settled a write. A stored format. */
import { type Outcome, RetrysafeError } from '../base/errors.js';
import { MAX_RESPONSE_BYTES, REPLAYED_HEADER } from '../http/messages.js';
import { bytesOf } from './body.js';
import type { FetchCall } from './call.js';
import { responseOf } from './check.js';
import type { CallEnd } from './report.js';
import { copyBody, isFeed } from './whole-body.js';

interface SavedResponse {
  outcome: Outcome;
  /** See `callerOf`. */
  caller: string;
  status: number;
  headers: [name: string, value: string][];
  /** Absent if it was too long, too slow or cut short. */
  body: Uint8Array | undefined;
}

/** Credentials, and what describes the bytes on the wire, since `fetch` has decoded them. */
const NEVER_SAVED =
  /^(?:set-cookie2?|authorization|authentication-info|content-(?:length|encoding)|transfer-encoding|connection|keep-alive)$/;

export async function saveResponse(
  call: FetchCall,
  response: Response,
  outcome: Outcome,
  caller: string,
): Promise<SavedResponse> {
  const headers = [...response.headers].filter(([name]) => !NEVER_SAVED.test(name));
  return { outcome, caller, status: response.status, headers, body: await savedBody(call, response) };
}

async function savedBody(call: FetchCall, response: Response): Promise<Uint8Array | undefined> {
  if (isFeed(response) || response.bodyUsed) return undefined;
  const copy = copyBody(response, MAX_RESPONSE_BYTES);
  const timer = setTimeout(copy.stop, Math.max(call.remainingMs, 1));
  const chunks = await copy.chunks.catch(() => undefined);
  clearTimeout(timer);
  return chunks && bytesOf(new Blob(chunks));
}

/** The end of a call that the ledger answers. `caller` is undefined if the call has a scope, which then identifies it. */
export function replay(value: unknown, caller: string | undefined): CallEnd {
  const reason = 'The ledger answered from its record';
  if (!isSavedResponse(value)) {
    return { outcome: 'applied', attempts: 0, reason, response: responseOf(value), isError: false };
  }
  const { outcome, status, headers, body } = value;
  if (caller !== undefined && caller !== value.caller) {
    throw new RetrysafeError(
      'KEY_REUSED',
      'This key was first sent with other credentials, so its response is not given out. If they belong to one account, name it in "scope" from now on; if not, use another key.',
    );
  }
  if (!body && outcome === 'applied') {
    throw new RetrysafeError(
      'RESULT_NOT_KEPT',
      `The request was applied, with status ${status}, but its response is not kept. Do not repeat it; look the result up instead.`,
    );
  }
  const response = new Response(body?.length ? body : null, { status, headers });
  response.headers.set(REPLAYED_HEADER, 'true');
  return { outcome, attempts: 0, reason, response, isError: false };
}

/** A check or an operator may have settled the record with any value. */
function isSavedResponse(value: unknown): value is SavedResponse {
  return (
    typeof value === 'object' &&
    value !== null &&
    'caller' in value &&
    'outcome' in value &&
    'status' in value
  );
}
