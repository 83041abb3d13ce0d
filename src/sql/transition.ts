import { invalid, RetrysafeError } from '../base/errors.js';
import { matching, members, oneOrMore, readOptions, required, text } from '../base/options.js';
import type { SqlSession } from '../ledger/front.js';
import {
  assertSession,
  type Columns,
  columnsOf,
  columnValues,
  equalities,
  inspectRow,
  keyOf,
} from './columns.js';
import { published } from './events.js';
import { quoted, quotedTable } from './tables.js';

/** Another round is needed only if the row reaches the right state between our update and our look at it. */
const MAX_ROUNDS = 5;

type Status = string | number;

export interface Transition {
  table: string;
  /** The columns of the primary key or a unique index, and their values. */
  key: object;
  /** Default `status`. */
  column?: string;
  from: Status | Status[];
  to: Status;
  /** Further columns to write, only if the row advances. */
  set?: object;
  /** The version that the caller last saw. It goes up by one. The column defaults to `version`. */
  version?: { column?: string; expected: number | bigint | string };
}

const scalar = matching('text or a number', (value) =>
  ['string', 'number', 'bigint', 'boolean'].includes(typeof value),
);
const OPTIONS = {
  table: required(text),
  key: required(columnValues),
  column: text,
  from: required(oneOrMore(scalar)),
  to: required(scalar),
  set: columnValues,
  version: members({ column: text, expected: required(scalar) }),
};

export type Transitioned<Row> =
  { type: 'advanced' | 'not-found' } | { type: 'already-done' | 'illegal-state' | 'stale-version'; row: Row };

/** Moves a row from one status to another in one conditional UPDATE. Of any number of callers, one hears `advanced`. */
export async function transition<Row = Columns>(
  session: SqlSession,
  move: Transition,
): Promise<Transitioned<Row>> {
  assertSession('transition', session);
  readOptions('transition', move, OPTIONS);
  return published('transition', move.table, () => advance<Row>(session, move));
}

async function advance<Row>(session: SqlSession, move: Transition): Promise<Transitioned<Row>> {
  const { dialect } = session;
  const { column = 'status', to, version } = move;
  const from = [move.from].flat();
  if (from.includes(to)) throw invalid(`"from" must not hold "to" (${to}): every retry would advance again.`);

  const table = quotedTable(dialect, move.table);
  const key = keyOf(dialect, move.key);
  const [status, counter] = [quoted(dialect, column), quoted(dialect, version?.column ?? 'version')];
  const allowed = { sql: `${status} IN (${from.map(() => '?').join(', ')})`, values: from };
  const current = version
    ? { sql: `${counter} = ?`, values: [version.expected] }
    : { sql: '1 = 1', values: [] };
  const changes = equalities(columnsOf(dialect, { ...move.set, [column]: to }), ', ');
  const where = equalities(key, ' AND ');
  const sql = `UPDATE ${table} SET ${changes.sql}${version ? `, ${counter} = ${counter} + 1` : ''}
    WHERE ${where.sql} AND ${allowed.sql} AND ${current.sql}`;
  const values = [changes, where, allowed, current].flatMap((fragment) => fragment.values);

  for (let round = 0; round < MAX_ROUNDS; round++) {
    if ((await session.run(sql, values)) > 0) return { type: 'advanced' };
    const found = await inspectRow(session, table, key, {
      done: { sql: `${status} = ?`, values: [to] },
      allowed,
      current,
    });
    if (!found) return { type: 'not-found' };
    const row = found.row as Row;
    // A retry of the call that advanced the row has a stale version too, so this comes first.
    if (found.answers.done) return { type: 'already-done', row };
    if (!found.answers.allowed) return { type: 'illegal-state', row };
    if (!found.answers.current) return { type: 'stale-version', row };
  }
  throw new RetrysafeError(
    'IN_PROGRESS',
    `The row of ${move.table} keeps changing, or a trigger or a policy stops its update.`,
  );
}
