/** A batch of writes as MySQL statements, none of which waits for a claim in a transaction that is still open. */
import {
  type Insert,
  type Postponement,
  postponed,
  type Remove,
  type StoredRecord,
  type Update,
  type Write,
  type WriteResult,
} from '../../ledger/front.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import type { IfLocked, MysqlStatements } from './statements.js';

/** Whatever the session's `completion_type`, which could begin another transaction or end the connection. */
export const COMMIT = 'COMMIT AND NO CHAIN NO RELEASE';
export const ROLLBACK = 'ROLLBACK AND NO CHAIN NO RELEASE';

const DUPLICATE = '1062';
const NULL_REFUSED = '1048';
/** MariaDB's and MySQL's answers to NOWAIT. */
const LOCKED = ['1205', '3572'];

/** The results of the writes that did not apply, by id. */
type RefusedWrites = Map<string, StoredRecord | false>;

/** What differs between a batch on its own and one in a transaction. */
export interface BatchMode {
  /** Refuses the inserts that would have to wait, and any others that it can. */
  screen: (ids: string[], refusals: RefusedWrites) => Promise<void>;
  /** For a lone insert: a condition in SQL, without which it is refused. */
  insertsIf?: string;
  atomically(work: () => Promise<void>): Promise<void>;
  /** Unless it waits, the write to a locked record is refused, and the rest go ahead. */
  ifLocked: IfLocked;
}

export async function applyWrites(
  statements: MysqlStatements,
  mode: BatchMode,
  writes: readonly Write[],
): Promise<WriteResult[]> {
  const refusals: RefusedWrites = new Map();
  const updates = writes.filter((write) => write.type === 'update');
  const removes = writes.filter((write) => write.type === 'remove');
  const inserts = writes.filter((write) => write.type === 'insert');
  if (updates.length > 0) await update(statements, mode, updates, refusals);
  if (removes.length > 0) await mode.atomically(() => remove(statements, mode, removes, refusals));
  if (inserts.length > 0) {
    await mode.screen(idsOf(inserts), refusals);
    await insert(statements, inserts, refusals, mode.insertsIf);
  }
  return writes.map(({ id }) => refusals.get(id) ?? true);
}

/** It skips a locked record, which someone else is postponing or changing. */
export async function postpone(
  statements: MysqlStatements,
  postponements: readonly Postponement[],
): Promise<boolean[]> {
  let changed: (StoredRecord | undefined)[] = [];
  await autocommit(statements).atomically(async () => {
    const locked = await statements.read(idsOf(postponements), 'FOR UPDATE SKIP LOCKED');
    changed = postponements.map((each) =>
      postponed(
        locked.find(({ id }) => id === each.id),
        each,
      ),
    );
    await statements.postpone(changed.filter((record) => record !== undefined));
  });
  return changed.map(Boolean);
}

/** Outside a transaction, where the gap locks of a locking read end with its statement. */
export function autocommit(statements: MysqlStatements, ifLocked: IfLocked = 'skip'): BatchMode {
  const { session } = statements;
  const screen: BatchMode['screen'] = async (ids, refusals) => {
    try {
      refuse(refusals, await statements.read(ids, 'FOR UPDATE NOWAIT'));
    } catch (error) {
      if (!hasSqlCode(error, ...LOCKED)) throw error;
      if (ids.length === 1) refusals.set(ids[0] as string, false);
      else for (const half of halves(ids)) await screen(half, refusals);
    }
  };
  return {
    screen,
    ifLocked,
    async atomically(work) {
      await session.run('START TRANSACTION');
      try {
        await work();
        await session.run(COMMIT);
      } catch (error) {
        await session.run(ROLLBACK);
        throw error;
      }
    },
  };
}

/** A plain INSERT, since its variants hide failures and misreport what they did. */
async function insert(
  statements: MysqlStatements,
  all: Insert[],
  refusals: RefusedWrites,
  condition?: string,
): Promise<void> {
  const inserts = all.filter(({ id }) => !refusals.has(id));
  if (inserts.length === 0) return;
  try {
    return await statements.insert(inserts, condition);
  } catch (error) {
    if (condition && hasSqlCode(error, NULL_REFUSED))
      return void refusals.set(inserts[0]?.id as string, false);
    if (!hasSqlCode(error, DUPLICATE)) throw error;
  }
  // A plain read may show an old snapshot. A locking one is only for a row that exists: a missing one locks a gap.
  const lone = inserts.length === 1;
  if (lone) refusals.set(inserts[0]?.id as string, false);
  refuse(refusals, await statements.read(idsOf(inserts), lone ? 'LOCK IN SHARE MODE' : ''));
  for (const half of halves(inserts)) await insert(statements, half, refusals);
}

async function update(
  statements: MysqlStatements,
  mode: BatchMode,
  updates: Update[],
  refusals: RefusedWrites,
): Promise<void> {
  const count = await statements.update(updates, mode.ifLocked).catch((error: unknown) => {
    if (mode.ifLocked !== 'fail' || !hasSqlCode(error, ...LOCKED)) throw error;
    return statements.update(updates, 'skip');
  });
  if (count === updates.length) return;
  for (const { id } of updates) refusals.set(id, false);
  if (count === 0) return;
  refuse(refusals, await statements.read(idsOf(updates)));
  const landed = updates.filter(({ id, token, revision }) => {
    const record = refusals.get(id);
    return record && record.token === token && record.revision === revision;
  });
  // If more match than were changed, some are repeats of earlier writes. The ledger then recognises its own in the records.
  if (landed.length <= count) for (const { id } of landed) refusals.delete(id);
}

async function remove(
  statements: MysqlStatements,
  mode: BatchMode,
  removes: Remove[],
  refusals: RefusedWrites,
): Promise<void> {
  const seen = await statements.read(idsOf(removes));
  // A done record may be locked by a replay in a long transaction, and can wait for the next sweep.
  const having = (skips: boolean): string[] =>
    idsOf(seen.filter(({ state }) => skips === (mode.ifLocked !== 'wait' || state === 'done')));
  const locked = [
    ...(await statements.read(having(true), 'FOR UPDATE SKIP LOCKED')),
    ...(await statements.read(having(false), 'FOR UPDATE')),
  ];
  const records = new Map(locked.map((record) => [record.id, record]));
  for (const { id, ifToken, revision } of removes) {
    const record = records.get(id);
    if (record?.token !== ifToken || record.revision >= revision) refusals.set(id, record ?? false);
  }
  const chosen = removes.filter(({ id }) => !refusals.has(id));
  await statements.remove(idsOf(chosen), idsOf(chosen.filter(({ archive }) => archive)));
}

function refuse(refusals: RefusedWrites, records: StoredRecord[]): void {
  for (const record of records) refusals.set(record.id, record);
}

function idsOf(items: readonly { id: string }[]): string[] {
  return items.map(({ id }) => id);
}

function halves<T>(items: T[]): T[][] {
  return [items.slice(0, items.length >> 1), items.slice(items.length >> 1)];
}
