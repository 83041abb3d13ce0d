/** Transactions that an ORM opens and commits around ours. */
import { invalid } from '../base/errors.js';
import { StoreUnavailableError } from './batcher.js';
import type { Engine } from './engine.js';
import type { SqlSession } from './store-transactions.js';
import { type Transacted, type TransactionCall, transact } from './transaction.js';

/** Opens a transaction, calls `work` in it, commits, and only then resolves. A rejection of `work` rolls back. */
export type Opener<Client = unknown> = (
  work: (session: SqlSession<Client>) => Promise<void>,
) => PromiseLike<unknown>;

/** As `transact`, but "committed" is said only once the opener, if there is one, has committed too. */
export async function transactThrough(
  engine: Engine,
  opener: Opener | undefined,
  call: TransactionCall<unknown>,
): Promise<Transacted> {
  if (!opener) return transact(engine, call);
  const { clock, settings } = engine;
  let ours: Promise<Transacted> | undefined;
  let ended = false;
  let closed: Error | undefined;

  const work = async (within: SqlSession): Promise<void> => {
    if (closed) throw closed;
    if (call.once)
      closed = invalid('The transaction was opened a second time, and a handler cannot be called twice.');
    if (!within)
      throw invalid('The "transaction" function must pass its transaction, in an adapter, to "work".');
    ended = false;
    ours = transact(engine, { request: call.request, work: call.work, once: call.once, within });
    await ours.finally(() => {
      ended = true;
    });
  };

  const failure = await new Promise<{ cause: unknown } | undefined>((resolve) => {
    // A pool whose database is away may keep its callers waiting for ever, and serve them much later.
    const timer = clock.after(settings.storeTimeoutMs, () => {
      if (ours) return;
      closed = new StoreUnavailableError(
        new Error(`no transaction began within ${settings.storeTimeoutMs} ms.`),
      );
      resolve({ cause: closed });
    });
    const open = async (): Promise<unknown> => opener(work);
    void open()
      .then(
        () => resolve(undefined),
        (cause: unknown) => resolve({ cause }),
      )
      .finally(() => timer.cancel());
  });

  const unawaited = (): Error =>
    invalid('The "transaction" function must call "work", and return its promise.');
  closed ??= unawaited();
  const awaited = ended;
  const transacted = await ours;
  if (transacted && transacted.type !== 'committed') return transacted;
  if (failure) throw failure.cause;
  if (!transacted || !awaited) throw unawaited();
  return transacted;
}
