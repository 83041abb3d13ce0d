/** A person's search: forgiving about how a key is pasted, and looking wherever an operation may have left a trace. */
import { isUuid } from '../base/bytes.js';
import {
  faultInName,
  type Ledger,
  listHistories,
  type OperationRecord,
  operationId,
} from '../ledger/front.js';
import { findRecords, matching, type SearchFilter } from './find.js';
import { sampleOf } from './overview.js';
import { type GoneRecord, goneRecordOf } from './records.js';

/** This many records are read at most, so that the oldest can be shown first. Unsettled ones have an index. */
export const MAX_UNSETTLED = 10_000;
const MAX_OTHERS = 1000;
/** The most kinds under which a key is looked up, before every record is read instead. */
const MAX_KINDS = 50;

export type FoundRecord = OperationRecord & { archived?: true };

export interface SearchResult {
  /** Oldest first. */
  records: FoundRecord[];
  /** Operations with this key that a person freed or forgot, and that have no record now. */
  gone: GoneRecord[];
  /** More records match than were read. */
  more: boolean;
  /** These were found by name. A `thorough` search may find the key in other scopes. */
  byName: boolean;
}

/** `filter.key` may also be an operation's id. With a key and no state, the archive and the histories are searched too. */
export async function search(ledger: Ledger, filter: SearchFilter, thorough = false): Promise<SearchResult> {
  if (filter.key === undefined) return scan(ledger, filter);
  const spellings = spellingsOf(filter.key);
  const ids = spellings.map((each) => each.toLowerCase()).filter(isUuid);
  const byId = await lookUp(ledger, ids, filter);
  if (!isEmpty(byId)) return byId;
  // An exact key wins, since a stored one may have spaces or quotes of its own.
  for (const key of spellings) {
    const named = thorough || isUnsettled(filter) ? [] : await idsOf(ledger, key, filter);
    const byName = await lookUp(ledger, named, filter);
    const found = isEmpty(byName) ? await scan(ledger, { ...filter, key }) : { ...byName, byName: true };
    if (!isEmpty(found)) return found;
  }
  return byId;
}

/** As typed, and as it would be without what copying from a log, a header or a chat adds. */
function spellingsOf(typed: string): string[] {
  const bare = typed
    .replace(/^\s*idempotency-key:/i, '')
    .replace(/^[\s\u200b\\"'`“”‘’]+|(?<![\s\u200b\\"'`“”‘’,])[\s\u200b\\"'`“”‘’,]+$/g, '');
  return [...new Set([typed, typed.trim(), bare])].filter((key) => !faultInName(key));
}

/** Keys have no index, so this computes the ids that the key could have. With no kind given, it tries each in the store's sample. */
async function idsOf(ledger: Ledger, key: string, { kind, scope }: SearchFilter): Promise<string[]> {
  const kinds = kind === undefined ? (await sampleOf(ledger)).records.map((record) => record.kind) : [kind];
  return [...new Set(kinds)].slice(0, MAX_KINDS).map((each) => operationId({ kind: each, scope, key }));
}

async function lookUp(ledger: Ledger, ids: string[], filter: SearchFilter): Promise<SearchResult> {
  const records: FoundRecord[] = [];
  for (const archived of placesOf(filter)) {
    const read = await Promise.all(ids.map((id) => ledger.get(id, { archived })));
    const named = read
      .filter((record) => record !== undefined)
      .filter((record) => isNamedBy(filter, record) && (!filter.state || record.state === filter.state));
    for await (const record of matching(ledger, named, { ...filter, archived }))
      records.push({ ...record, archived });
  }
  const histories = wantsGone(filter) ? ids : [];
  const gone = await Promise.all(histories.map(async (id) => goneRecordOf(id, await ledger.history(id))));
  return foundOf(
    ledger,
    records,
    gone.filter((each) => each && isNamedBy(filter, each)),
  );
}

async function scan(ledger: Ledger, filter: SearchFilter): Promise<SearchResult> {
  const limit = isUnsettled(filter) ? MAX_UNSETTLED : MAX_OTHERS;
  const records: FoundRecord[] = [];
  for (const archived of placesOf(filter)) {
    for await (const record of findRecords(ledger, { ...filter, archived })) {
      if (records.length === limit) return { ...(await foundOf(ledger, records, [])), more: true };
      records.push({ ...record, archived });
    }
  }
  const histories = wantsGone(filter) ? await ledger.use(({ records: store }) => listHistories(store)) : [];
  const gone = [...histories].map(([id, history]) => goneRecordOf(id, history));
  return foundOf(
    ledger,
    records,
    gone.filter((each) => each && each.key === filter.key && isNamedBy(filter, each)),
  );
}

/** An operation with a history may still have a record, so each is looked up before it is reported as gone. */
async function foundOf(
  ledger: Ledger,
  records: FoundRecord[],
  decided: (GoneRecord | undefined)[],
): Promise<SearchResult> {
  const gone: GoneRecord[] = [];
  for (const each of decided)
    if (each && !records.some(({ id }) => id === each.id) && !(await ledger.get(each.id))) gone.push(each);
  records.sort((a, b) => a.createdAt.getTime() - b.createdAt.getTime() || a.id.localeCompare(b.id));
  return { records, gone, more: false, byName: false };
}

/** `undefined` stands for the live records, and `true` for the archive. */
function placesOf({ key, state, archived }: SearchFilter): (true | undefined)[] {
  if (archived) return [true];
  return key !== undefined && (!state || state === 'done') ? [undefined, true] : [undefined];
}

/** A history has only names, so it cannot match any other filter. */
function wantsGone({ key, kind: _kind, scope: _scope, ...others }: SearchFilter): boolean {
  return key !== undefined && !Object.values(others).some(Boolean);
}

function isNamedBy({ kind, scope }: SearchFilter, record: { kind: string; scope: string }): boolean {
  return (kind ?? record.kind) === record.kind && (scope ?? record.scope) === record.scope;
}

function isUnsettled({ state, archived }: SearchFilter): boolean {
  return !archived && (state === 'unknown' || state === 'running');
}

function isEmpty({ records, gone }: SearchResult): boolean {
  return records.length + gone.length === 0;
}
