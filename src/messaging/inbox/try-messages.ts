/** One try at some messages, as the ledger's operations, and whose fault it is if that fails. */
import { hasCode } from '../../base/errors.js';
import { encodeValue } from '../../base/value-codec.js';
import {
  type BatchCall,
  type ClaimRequest,
  type Engine,
  type Opener,
  refusalError,
  run,
  transactBatch,
} from '../../ledger/front.js';
import { isAlive, isOutage, isRefusedCommit } from '../../sql/failure-cause.js';
import type { Elsewhere, InBulk, TransactionalHandler } from './handler.js';
import type { Message } from './message.js';

const NO_RESULT = encodeValue(undefined);

export interface ClaimableMessage {
  request: ClaimRequest;
  /** For a handler: the message as it arrived, whatever a run that was rolled back did to it. */
  take: () => Message;
}

/** The message's own fault, another transaction that it must wait for, or the database. */
type FailureCause = 'message' | 'contention' | 'outage';

/** The messages that these do not cover have yet to be tried. */
type Tried =
  /** An outcome for each of the first messages, and usually for all. */
  | { type: 'done'; outcomes: { type: 'handled' | 'duplicate' }[] }
  | { type: 'first-failed'; error: unknown; cause: FailureCause }
  /** Nothing committed. The one at `at` is best tried alone; with none, the culprit is not known. */
  | { type: 'split'; at: number | undefined };

export async function tryInTransaction(
  engine: Engine,
  messages: ClaimableMessage[],
  handler: TransactionalHandler<unknown, unknown> | InBulk<unknown, unknown>,
  opener: Opener | undefined,
): Promise<Tried> {
  const separately = typeof handler === 'function';
  let isDisconnected = false;
  const work: BatchCall<unknown>['work'] = async ({ client, session }, claims) => {
    const taken = claims.map(({ at }) => (messages[at] as ClaimableMessage).take());
    try {
      await (separately ? handler(client, taken[0] as Message) : handler.bulk(client, taken));
    } catch (error) {
      isDisconnected = !(await isAlive(session));
      throw error;
    }
    return claims.map(() => NO_RESULT);
  };
  const requests = messages.map(({ request }) => request);
  const end = await transactBatch(engine, { requests, work, separately, opener });

  switch (end.type) {
    case 'split':
      return end;
    case 'committed':
      return {
        type: 'done',
        outcomes: end.outcomes.map(({ type }) => ({ type: type === 'committed' ? 'handled' : 'duplicate' })),
      };
    case 'refused': {
      const error = refusalError((requests[0] as ClaimRequest).name, end.refusal);
      const cause = end.refusal.type === 'running' ? 'contention' : 'message';
      return { type: 'first-failed', error, cause };
    }
    case 'failed': {
      const { reason, error } = end;
      if (reason === 'unknown' || reason === 'conflict')
        return { type: 'first-failed', error, cause: 'contention' };
      const isOwn = reason === 'work' ? !isDisconnected : reason !== 'unavailable' && isRefusedCommit(error);
      return { type: 'first-failed', error, cause: isOwn && !isOutage(error) ? 'message' : 'outage' };
    }
  }
}

/** For a handler whose effect is not in the database. */
export async function tryEffect(
  engine: Engine,
  { request, take }: ClaimableMessage,
  { effect }: Elsewhere<unknown>,
): Promise<Tried> {
  try {
    const { replayed } = await run(engine, request, async (op) => void (await effect(op, take())));
    return { type: 'done', outcomes: [{ type: replayed ? 'duplicate' : 'handled' }] };
  } catch (error) {
    if (hasCode(error, 'RESULT_NOT_KEPT')) return { type: 'done', outcomes: [{ type: 'duplicate' }] };
    const cause = hasCode(error, 'IN_PROGRESS') ? 'contention' : isOutage(error) ? 'outage' : 'message';
    return { type: 'first-failed', error, cause };
  }
}
