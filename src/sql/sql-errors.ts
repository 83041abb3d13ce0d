import { invalid } from '../base/errors.js';

const CANNOT_PREPARE = '1295';

/** The primary result codes that we tell apart. `node:sqlite` gives their numbers, and better-sqlite3 their names. */
const SQLITE_CODES: Record<number, string> = {
  1: 'SQLITE_ERROR',
  5: 'SQLITE_BUSY',
  8: 'SQLITE_READONLY',
  10: 'SQLITE_IOERR',
  13: 'SQLITE_FULL',
  19: 'SQLITE_CONSTRAINT',
};

/** The port of `node:sqlite` drops the number from an error of `all()`. These are SQLite's fixed texts for the numbers. */
const SQLITE_TEXTS: Record<string, number> = {
  'database is locked': 5,
  'attempt to write a readonly database': 8,
  'disk I/O error': 10,
  'database or disk is full': 13,
};

interface Wrapped {
  message?: string;
  code?: unknown;
  errno?: unknown;
  errcode?: number;
  originalCode?: unknown;
  cause?: unknown;
  original?: unknown;
  meta?: { driverAdapterError?: unknown };
}

/**
 * Whether the database's error has one of these SQLSTATEs, MySQL numbers or SQLite codes. Never its text, which a server
 * may translate. Drizzle keeps the driver's error under `cause`, Sequelize under `original`, and Prisma under `meta`.
 */
export function hasSqlCode(error: unknown, ...codes: string[]): boolean {
  return layersOf(error).some((layer) =>
    [layer.code, layer.errno, layer.originalCode, sqliteCodeOf(layer)].some((each) =>
      codes.includes(String(each)),
    ),
  );
}

/** Without the extension, as in `SQLITE_CONSTRAINT_UNIQUE`. */
function sqliteCodeOf({ code, originalCode, errcode, message = '' }: Wrapped): string | undefined {
  if (code === 'ERR_SQLITE_ERROR') return SQLITE_CODES[(errcode ?? SQLITE_TEXTS[message] ?? 0) & 0xff];
  return /^SQLITE_[A-Z]+/.exec(String(originalCode ?? code))?.[0];
}

/** For a statement of ours. SQLite has only its general code for this, which such a statement earns in no other way. */
export function isMissingTable(error: unknown): boolean {
  return hasSqlCode(error, '42P01', '1146', 'SQLITE_ERROR');
}

/** For a statement that names a savepoint. */
export function isSavepointGone(error: unknown): boolean {
  return hasSqlCode(error, '25P01', '3B001', '1305', 'SQLITE_ERROR');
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

export function layersOf(error: unknown): Wrapped[] {
  const layers: Wrapped[] = [];
  let layer = error as Wrapped | undefined;
  while (typeof layer === 'object' && layer !== null && !layers.includes(layer)) {
    layers.push(layer);
    layer = (layer.meta?.driverAdapterError ?? layer.original ?? layer.cause) as Wrapped | undefined;
  }
  return layers;
}
