import type { OperationRecord } from '../ledger/inspect.js';
import type { Ledger } from '../ledger/ledger.js';
import { type Filter, findRecords } from './find.js';
import { sampleOf } from './overview.js';
import { type RecordView, viewOf } from './records.js';

const SHOWN = 200;
/** The unsettled are read up to this many, so that the oldest come first. */
const MAX_UNSETTLED = 10_000;
/** The most kinds under which a key is looked up, before every record is read instead. */
const MAX_KINDS = 50;

export interface Found {
  /** Oldest first. */
  records: RecordView[];
  /** How many match. With `more`, at least this many. */
  count: number;
  more: boolean;
  /** These were found by name. A `thorough` search may find the key in other scopes. */
  byName: boolean;
}

/** One screen of records. */
export async function search(ledger: Ledger, filter: Filter, thorough = false): Promise<Found> {
  const unsettled = !filter.archived && (filter.state === 'unknown' || filter.state === 'running');
  const records: OperationRecord[] = unsettled || thorough ? [] : await lookUp(ledger, filter);
  const byName = records.length > 0;
  let more = false;
  for await (const record of byName ? [] : findRecords(ledger, filter)) {
    more = records.length === (unsettled ? MAX_UNSETTLED : SHOWN);
    if (more) break;
    records.push(record);
  }
  records.sort((a, b) => a.createdAt.getTime() - b.createdAt.getTime());
  return { records: records.slice(0, SHOWN).map(viewOf), count: records.length, more, byName };
}

/**
 * The records that a key names under the scope given, or none, and the kind given, or any common one. They are found by their
 * ids, where a search has no index to go by.
 */
async function lookUp(
  ledger: Ledger,
  { state, kind, scope, key, archived }: Filter,
): Promise<OperationRecord[]> {
  if (key === undefined) return [];
  const kinds =
    kind === undefined ? new Set((await sampleOf(ledger)).records.map((record) => record.kind)) : [kind];
  const found = await Promise.all(
    [...kinds].slice(0, MAX_KINDS).map((each) => ledger.get({ kind: each, scope, key }, { archived })),
  );
  return found.filter(
    (record): record is OperationRecord => record !== undefined && (!state || record.state === state),
  );
}
