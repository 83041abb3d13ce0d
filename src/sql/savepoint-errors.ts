/** What a database's refusal of a savepoint says about the user's client. */
import { invalid } from '../base/errors.js';
import { hasSqlCode, hasSqlMessage } from './sql-errors.js';

const CANNOT_PREPARE = '1295';

export function isSavepointGone(error: unknown): boolean {
  return hasSqlCode(error, '25P01', '3B001', '1305') || hasSqlMessage(error, /no such savepoint/);
}

/** The error to throw for one that a first statement in the user's transaction met. `what` is ours to write in it. */
export function explainRefusal(error: unknown, what: 'record' | 'event'): unknown {
  if (isSavepointGone(error)) return noTransaction(what);
  if (!hasSqlCode(error, CANNOT_PREPARE)) return error;
  return invalid(
    'This client prepares every statement, and MySQL cannot prepare a SAVEPOINT. With Prisma, use new PrismaMariaDb(url, { useTextProtocol: true }).',
    { cause: error },
  );
}

export function noTransaction(what: 'record' | 'event'): Error {
  return invalid(
    `The client given is in no open transaction, so the ${what} could commit without your writes. Pass the transaction, not the pool or the root.`,
  );
}
