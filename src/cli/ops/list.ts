/** The commands that search for records. */

import { json } from '../../base/json.js';
import { findRecords } from '../../console/find.js';
import { groupsOf } from '../../console/groups.js';
import { type RecordView, viewOf } from '../../console/records.js';
import { search } from '../../console/search.js';
import type { OperationRecord } from '../../ledger/front.js';
import { anyText, commandLineOnly, flag, JSON_FLAG, oneOf, toggle, wholeNumber } from '../flags.js';
import { withLedger } from '../open-store.js';
import { collect, listing, upTo } from '../terminal.js';
import { FILTER_FLAGS, subcommand } from './subcommand.js';

export const list = subcommand({
  description: 'List records.',
  flags: commandLineOnly({
    state: flag('<state>', 'running, unknown or done', oneOf('running', 'unknown', 'done')),
    ...FILTER_FLAGS,
    status: flag(
      '<codes>',
      'only requests that replay, or failed with, such a status: 502, 500,502 or 5xx',
      anyText,
    ),
    archived: toggle('search the archive instead'),
    limit: flag('<number>', 'the most to list; 0 for all', wholeNumber(0, 1e9)),
    json: toggle('print a JSON array'),
  }),
  run: (flags) =>
    withLedger(flags, async (ledger) => {
      // A program that reads JSON would not notice that the list was cut.
      const limit = flags.limit ?? (flags.json ? 0 : 100);
      const records = upTo(limit, findRecords(ledger, flags), 'raise --limit');
      if (flags.json) await printArray(records);
      else console.log(recordTable(await collect(records)));
    }),
});

export const find = subcommand({
  description: 'Find a key or an id, also if it was freed or archived.',
  argument: ['<key-or-id>'],
  flags: commandLineOnly({ json: toggle('print a JSON array') }),
  async run(flags, key) {
    const { records, gone, more } = await withLedger(flags, (ledger) => search(ledger, { key }, true));
    const views = records.map(viewOf);
    if (more) console.error(`There are more than these ${records.length}. "ops list --key" gives them all.`);
    if (flags.json) return console.log(json([...views, ...gone]));
    const rows = [...views.map(rowOf), ...gone];
    console.log(listing(rows, ['id', 'state', 'kind', 'scope', 'key']) ?? 'No records match.');
  },
});

export const groups = subcommand({
  description: 'Count the unknown records by route and cause.',
  flags: commandLineOnly({
    ...FILTER_FLAGS,
    status: flag('<codes>', 'only requests that failed with such a status: 502, 500,502 or 5xx', anyText),
    ...JSON_FLAG,
  }),
  async run(flags) {
    const filter = { ...flags, state: 'unknown' } as const;
    const found = groupsOf(await withLedger(flags, (ledger) => collect(findRecords(ledger, filter))));
    const lines = listing(found, ['count', 'since', 'route', 'cause']);
    console.log(flags.json ? json(found) : (lines ?? 'No unknown records match.'));
  },
});

export function recordTable(records: OperationRecord[]): string {
  const views = records.toSorted((a, b) => a.createdAt.getTime() - b.createdAt.getTime()).map(viewOf);
  const http = views.some(({ request }) => request) ? (['request', 'status'] as const) : [];
  const columns = ['id', 'state', 'createdAt', 'kind', 'scope', 'key', ...http] as const;
  return listing(views.map(rowOf), columns) ?? 'No records match.';
}

function rowOf(view: RecordView): Omit<RecordView, 'state'> & { state: string } {
  return { ...view, state: view.archived ? 'archived' : (view.ending ?? view.state) };
}

async function printArray(records: AsyncIterable<OperationRecord>): Promise<void> {
  let count = 0;
  for await (const record of records)
    process.stdout.write(`${count++ === 0 ? '[' : ','}\n${json(viewOf(record), 0)}`);
  console.log(count === 0 ? '[]' : '\n]');
}
