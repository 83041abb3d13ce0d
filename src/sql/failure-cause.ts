/** Whether a transaction failed through its handler's fault, or the database's. */
import { hasCode } from '../base/errors.js';
import type { SqlSession } from '../ledger/front.js';
import { hasSqlCode, layersOf } from './sql-errors.js';

/** Postgres: a full disk, no memory or too many connections, a standby, and an I/O error. */
const POSTGRES_OUTAGES = ['53000', '53100', '53200', '53300', '25006', '58030'];
/** MySQL: a full disk or table, no memory, too many connections, and read-only. */
const MYSQL_OUTAGES = ['1021', '1114', '1041', '1040', '1290', '1836'];
const SQLITE_OUTAGES = ['SQLITE_FULL', 'SQLITE_IOERR', 'SQLITE_READONLY'];
const ALREADY_FAILED = '25P02';
/** The SQLSTATE classes that a handler's own statements cause: data, integrity, syntax and a trigger's own exception. */
const HANDLER_FAULTS = /^(?:2[0-3]|2[67]|3[48-9]|4[24]|P0)[\dA-Z]{3}$/;

export function isOutage(error: unknown): boolean {
  return (
    hasCode(error, 'STORE_UNAVAILABLE') ||
    hasCode(error, 'LEDGER_CLOSED') ||
    hasSqlCode(error, ...POSTGRES_OUTAGES, ...MYSQL_OUTAGES, ...SQLITE_OUTAGES)
  );
}

/**
 * Asked after a handler has thrown. Its error cannot say: handlers wrap errors, and a refused connection may be to
 * another service. By the time that the failure is counted, the database may well be back.
 */
export function isAlive(session: SqlSession): Promise<boolean> {
  return session.rows('SELECT 1').then(
    () => true,
    // Prisma ends a transaction that takes too long, which is the handler's doing.
    (error: unknown) => hasSqlCode(error, ALREADY_FAILED, 'P2028'),
  );
}

/** Whether a commit failed for what was written: a deferred constraint, or an error that the handler swallowed. */
export function isRefusedCommit(error: unknown): boolean {
  const isHandlers = layersOf(error).some(({ code, originalCode }) =>
    HANDLER_FAULTS.test(String(originalCode ?? code)),
  );
  return isHandlers || hasSqlCode(error, ALREADY_FAILED, 'P2028', 'SQLITE_CONSTRAINT');
}
