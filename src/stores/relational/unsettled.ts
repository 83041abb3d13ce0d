/**
 * How the SQL stores list unsettled records. Their index has no order that a page could resume from, so a query for
 * each page would read them all again. One query fetches their ids instead, for `listByIds`.
 */
import type { StoreQuery } from '../../ledger/front.js';
import type { Fragment } from '../../sql/dialects/rules.js';
import { type Equals, type Filter, filtersOf, whereOf } from './reading.js';

/** When an unknown record became so, as `unknownSince` has it. */
export const UNKNOWN_SINCE = `CASE state WHEN 'running' THEN due_at ELSE updated_at END`;

/** Selects the `id` and `since` of the matching records, newest first. Each part reads one range of the index. */
export function selectUnsettled(table: string, query: StoreQuery, now: Filter, equals: Equals): Fragment {
  const [nowSql, ...nowValues] = now;
  // The unsettled states sort after 'done'.
  const ranges: Filter[] = query.due
    ? [
        [`state = 'unknown' AND due_at IS NULL`],
        [
          `state IN ('running', 'unknown') AND due_at <= ${nowSql} + ${Math.ceil(query.dueWithinMs ?? 0)}`,
          ...nowValues,
        ],
      ]
    : [[`state > 'done'`]];
  const wheres = ranges.map((range) => whereOf([range, ...filtersOf({ ...query, done: undefined }, equals)]));
  const selects = wheres.map(({ sql }) => `SELECT id, ${UNKNOWN_SINCE} AS since FROM ${table} WHERE ${sql}`);
  return {
    sql: `${selects.join(' UNION ALL ')} ORDER BY since DESC`,
    values: wheres.flatMap(({ values }) => values),
  };
}

export function isUnsettledQuery({ done, archived }: StoreQuery): boolean {
  return done === false && !archived;
}
