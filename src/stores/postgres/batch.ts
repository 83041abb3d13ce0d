/** A batch of writes that commits by itself, as one statement. */
import type { SqlSession, Write, WriteResult } from '../../ledger/front.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import type { PostgresStatements } from './statements.js';

const LOCK_TIMEOUT = '55P03';
/** How the statement says that a write which others follow was refused. */
const DIVISION_BY_ZERO = '22012';

/** If a lock or a broken chain fails the statement, the writes that it concerns are refused, and the rest sent again. */
export async function writeBatch(
  statements: PostgresStatements,
  session: SqlSession,
  writes: readonly Write[],
  maxResultBytes: number | undefined,
  instance: string | undefined,
): Promise<WriteResult[]> {
  const sendOnly = async (isKept: (write: Write) => boolean): Promise<WriteResult[]> => {
    const kept = writes.filter(isKept);
    const results = kept.length > 0 ? await statements.write(session, kept, maxResultBytes, instance) : [];
    return kept.length === writes.length
      ? results
      : writes.map((write) => results[kept.indexOf(write)] ?? false);
  };
  try {
    return await sendOnly(({ follows }) => !follows || writes.includes(follows));
  } catch (error) {
    if (!hasSqlCode(error, LOCK_TIMEOUT, DIVISION_BY_ZERO)) throw error;
    const unlocked = await statements.unlocked(
      session,
      writes.map(({ id }) => id),
    );
    return sendOnly(({ type, id, follows }) => !follows && (type !== 'update' || unlocked.has(id)));
  }
}
