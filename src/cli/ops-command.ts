import type { Command } from 'commander';
import { json } from '../base/display-json.js';
import { findRecords } from '../console/find.js';
import type { OperationRecord } from '../ledger/inspect.js';
import { addCommands, type Commands } from './commands.js';
import { oneOf, wholeNumber } from './flags.js';
import { addStoreFlags, type StoreFlags, withLedger } from './open-store.js';
import { addFilterFlags, type FilterFlags, recordTable } from './ops-records.js';
import { table } from './output.js';

interface ListFlags extends FilterFlags {
  limit?: number;
  json?: boolean;
}

const OTHERS: Commands = {
  resolve: ['Settle one unknown record, or all that match a filter.', () => import('./ops-resolve.js')],
  overview: ['Count records by state, and show what is waiting.', () => import('./ops-overview.js')],
  messages: ['List parked messages and stuck outbox events.', () => import('./ops-messages.js')],
  replay: ['Have a parked message or a stuck event tried again.', () => import('./ops-replay.js')],
};

export async function define(ops: Command): Promise<void> {
  const list = ops.command('list').description('List records.');
  addStoreFlags(list);
  list.option('--state <state>', 'running, unknown or done', (text) =>
    oneOf('running', 'unknown', 'done')('--state', text),
  );
  addFilterFlags(list);
  list
    .option('--archived', 'search the archive instead')
    .option('--limit <number>', 'the most to list; 0 for all', (text) => wholeNumber(0, 1e9)('--limit', text))
    .option('--json', 'print a JSON array')
    .action(listRecords);

  const show = ops
    .command('show')
    .description('Show one record.')
    .argument('<id>', 'as "ops list --key KEY" gives it');
  addStoreFlags(show);
  show
    .option('--archived', 'look in the archive instead')
    .option('--result', 'include the stored result and saved data')
    .option('--json', 'print JSON')
    .action(printRecord);

  await addCommands(ops, OTHERS);
}

function listRecords(flags: ListFlags): Promise<void> {
  // A program that reads JSON would not notice that the list was cut.
  const limit = (flags.limit ?? (flags.json ? 0 : 100)) || Number.POSITIVE_INFINITY;
  return withLedger(flags, (ledger) =>
    (flags.json ? printArray : printTable)(upTo(limit, findRecords(ledger, flags))),
  );
}

async function* upTo(limit: number, records: AsyncIterable<OperationRecord>): AsyncIterable<OperationRecord> {
  let count = 0;
  for await (const record of records) {
    if (count++ === limit)
      return console.error(`There are more than these ${limit}. Narrow the filter, or raise --limit.`);
    yield record;
  }
}

async function printTable(records: AsyncIterable<OperationRecord>): Promise<void> {
  const shown: OperationRecord[] = [];
  for await (const record of records) shown.push(record);
  console.log(shown.length === 0 ? 'No records match.' : recordTable(shown));
}

async function printArray(records: AsyncIterable<OperationRecord>): Promise<void> {
  const { viewOf } = await import('../console/records.js');
  let count = 0;
  for await (const record of records)
    process.stdout.write(`${count++ === 0 ? '[' : ','}\n${json(viewOf(record), 0)}`);
  console.log(count === 0 ? '[]' : '\n]');
}

function printRecord(
  id: string,
  flags: StoreFlags & { archived?: boolean; result?: boolean; json?: boolean },
): Promise<void> {
  return withLedger(flags, async (ledger) => {
    const { showRecord } = await import('../console/records.js');
    const record = await showRecord(ledger, id, { archived: flags.archived, bodies: flags.result });
    if (flags.json) return console.log(json(record));
    const hidden = 'bodies' in record && record.bodies.length > 0 && !flags.result;
    const rows = Object.entries({ ...record, bodies: hidden ? 'kept; --result shows them' : undefined })
      .filter(
        ([, value]) => value !== undefined && value !== '' && !(Array.isArray(value) && value.length === 0),
      )
      .map(([name, value]) => [
        name,
        typeof value === 'string' ? value : json(value, 0).replace(/^"|"$/g, ''),
      ]);
    console.log(table(rows));
  });
}
