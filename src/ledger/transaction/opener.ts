/** Transactions that an ORM opens and commits around ours. */
import { TIMED_OUT, within } from '../../base/clock.js';
import { hasCode, invalid } from '../../base/errors.js';
import type { Engine } from '../engine.js';
import { StoreUnavailableError } from '../store/batcher.js';
import type { SqlSession } from '../store/store.js';
import { failed, type TransactionEnd } from './one-try.js';

/** Opens a transaction, calls `work` in it, commits, and only then resolves. A rejection of `work` rolls back. */
export type Opener<Client = unknown> = (
  work: (session: SqlSession<Client>) => Promise<void>,
) => PromiseLike<unknown>;

/** Calls `settle` in the opener's transaction. It says "committed" only once the opener has committed too. */
export async function throughOpener<Client>(
  engine: Engine,
  opener: Opener<Client>,
  settle: (session: SqlSession<Client>) => Promise<TransactionEnd>,
  once: boolean | undefined,
): Promise<TransactionEnd> {
  const { clock, settings } = engine;
  let ours: Promise<TransactionEnd> | undefined;
  let ended = false;
  let closed: Error | undefined;

  const work = async (session: SqlSession<Client>): Promise<void> => {
    if (closed) throw closed;
    if (once)
      closed = invalid('The transaction was opened a second time, and a handler cannot be called twice.');
    if (!session)
      throw invalid('The "transaction" function must pass its transaction, in an adapter, to "work".');
    ended = false;
    ours = settle(session);
    const end = await ours.finally(() => (ended = true));
    if (end.type === 'failed') throw end.error;
  };

  const opening = new Promise((resolve) => resolve(opener(work))).then(
    () => undefined,
    (cause: unknown) => ({ cause }),
  );
  // A pool whose database is away may keep its callers waiting for ever, and serve them much later.
  const isLate = (await within(clock, settings.storeTimeoutMs, opening)) === TIMED_OUT && !ours;
  if (isLate) {
    closed = new StoreUnavailableError(
      new Error(`no transaction began within ${settings.storeTimeoutMs} ms.`),
    );
    return failed('unavailable', closed);
  }
  const failure = await opening;

  const unawaited = (): Error =>
    invalid('The "transaction" function must call "work", and return its promise.');
  closed ??= unawaited();
  const awaited = ended;
  const end = await ours;
  // Only what we have written depends on the opener's commit.
  if (end && (end.type !== 'committed' || end.outcomes.every(({ type }) => type !== 'committed'))) return end;
  if (failure) {
    const { cause } = failure;
    if (hasCode(cause, 'INVALID_ARGUMENT')) throw cause;
    if (!end) return failed('unavailable', cause);
    return failed(engine.transactions?.isConflict(cause) ? 'conflict' : 'opener', cause);
  }
  if (!end || !awaited) throw unawaited();
  return end;
}
