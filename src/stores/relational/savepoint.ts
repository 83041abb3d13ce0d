import { invalid } from '../../base/errors.js';
import type { Ending, SqlSession, Store, StoreTransaction, Transactions } from '../../ledger/front.js';
import { DIALECTS } from '../../sql/dialects/index.js';
import { explainRefusal, isSavepointGone, noTransaction } from '../../sql/sql-errors.js';

/** The records as one transaction sees them. */
export type TransactionRecords = Pick<Store, 'read' | 'write'>;

const RELEASE = 'RELEASE SAVEPOINT retrysafe';

/** Savepoints nest like brackets, so two calls that overlapped could undo each other's writes. */
const busy = new WeakSet<object>();

/**
 * Our part of a transaction that the user opened. The savepoint undoes the claim with the handler's writes, even
 * if the user catches the handler's error and commits.
 */
export async function joinTransaction<Client>(
  { dialect, isConflict }: Pick<Transactions<unknown>, 'dialect' | 'isConflict'>,
  session: SqlSession<Client>,
  records: TransactionRecords,
): Promise<StoreTransaction<Client>> {
  const { client } = session;
  // A synchronous `db.transaction()` ends before this await does, and is then refused with nothing written.
  await Promise.resolve();
  if (session.dialect !== dialect)
    throw invalid(`The transaction is on ${session.dialect}, and the store on ${dialect}.`);
  if (!session.isTransaction()) throw noTransaction('record');
  if (busy.has(client as object))
    throw invalid('This transaction is in another call of ledger.transaction. Await that first.');
  busy.add(client as object);
  try {
    await session.run('SAVEPOINT retrysafe');
    // Outside a transaction MySQL takes a savepoint, and forgets it.
    if (dialect === 'mysql') for (const sql of [RELEASE, 'SAVEPOINT retrysafe']) await session.run(sql);
  } catch (error) {
    busy.delete(client as object);
    throw explainRefusal(error, 'record');
  }

  /** Before a claim there is nothing of ours to undo, and a rollback would only lose what the user has sent meanwhile. */
  let hasClaimed = false;
  let hasKeptWrites = false;
  const lookForKeptWrites = async (): Promise<void> => {
    hasKeptWrites ||= (await DIALECTS[dialect].keptWrites?.(session)) === true;
  };
  const leave = (): Promise<Ending> =>
    session.run(RELEASE).then(
      () => ({ type: 'rolled-back' }),
      () => undo(),
    );

  async function undo(cause?: unknown): Promise<Ending> {
    // A deadlock has already rolled back.
    await lookForKeptWrites();
    try {
      await session.run('ROLLBACK TO SAVEPOINT retrysafe');
      await lookForKeptWrites();
      await session.run(RELEASE);
    } catch (error) {
      if (isSavepointGone(error)) return { type: 'escaped' };
      // The connection or the ORM's transaction is dead, and nothing in it can commit.
    }
    return hasKeptWrites ? { type: 'escaped' } : { type: 'rolled-back', cause };
  }

  async function end(ending: Promise<Ending>): Promise<Ending> {
    const ended = await ending;
    busy.delete(client as object);
    return ended;
  }

  const commit: StoreTransaction<Client>['commit'] = async (writes) => {
    try {
      // On Postgres this also fails if the handler swallowed an error, after which COMMIT would roll back in silence.
      if ((await records.write(writes)).some((result) => result !== true))
        throw new Error('its claim is gone.');
      await session.run(RELEASE);
      return { type: 'committed' };
    } catch (cause) {
      return undo(cause);
    }
  };

  return {
    client,
    session,
    read: (ids, maxResultBytes) => records.read(ids, maxResultBytes),
    async write(writes, maxResultBytes) {
      const before = hasClaimed;
      hasClaimed = true;
      const results = await records.write(writes, maxResultBytes);
      hasClaimed = before || results.some((result, at) => result === true && writes[at]?.type !== 'remove');
      return results;
    },
    commit: (writes) => end(commit(writes)),
    rollBack: () => end(hasClaimed ? undo() : leave()),
    // On MySQL a deadlock ends the whole transaction, and the savepoint with it.
    isUndoneBy: (error) => dialect === 'mysql' && isConflict(error) && !hasKeptWrites,
  };
}
