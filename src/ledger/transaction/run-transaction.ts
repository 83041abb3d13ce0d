import { decodeValue, HiddenStateError } from '../../base/value-codec.js';
import type { Engine } from '../engine.js';
import { replayOrRefuse } from '../record/refusals.js';
import { encodeWithin, MAX_RESULT_BYTES, reportNotKept } from '../record/results.js';
import type { ClaimRequest } from '../run/claim.js';
import type { Operation } from '../run/operation.js';
import type { RunResult } from '../run/run.js';
import type { SqlSession } from '../store/store.js';
import { type Sharing, type TransactionCall, transact } from './transaction.js';

/** Writes through `tx`, and does nothing else: after a deadlock it is called again. */
export type TransactionHandler<Client, T> = (
  tx: Client,
  op: Pick<Operation, 'id' | 'attemptId' | 'kind' | 'scope' | 'key'>,
) => T | Promise<T>;

export async function runTransaction<Client, T>(
  engine: Engine,
  request: ClaimRequest,
  handler: TransactionHandler<Client, T>,
  { within, sharing }: { within?: SqlSession<Client>; sharing?: Sharing },
): Promise<RunResult<T>> {
  const { id, kind, scope, key } = request.name;
  let unkept: { value: T; cause: unknown } | undefined;
  const work: TransactionCall<Client>['work'] = async ({ client }, attemptId) => {
    unkept = undefined;
    const value = await handler(client, { id, attemptId, kind, scope, key });
    try {
      return encodeWithin(MAX_RESULT_BYTES, value);
    } catch (cause) {
      // A result with private state is of use to the first caller. Any other that cannot be stored rolls back.
      if (!((cause as Error).cause instanceof HiddenStateError)) throw cause;
      unkept = { value, cause };
      return null;
    }
  };
  const ended = await transact(engine, { request, within, work }, sharing);
  if (ended.type !== 'committed') return { value: replayOrRefuse(request.name, ended) as T, replayed: true };
  if (!unkept) return { value: decodeValue(ended.result as Uint8Array) as T, replayed: false };
  reportNotKept(engine, id, unkept.cause);
  return { value: unkept.value, replayed: false };
}
