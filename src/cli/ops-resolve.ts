import { readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { type Command, Option } from 'commander';
import { json } from '../base/display-json.js';
import { invalid } from '../base/errors.js';
import { findRecords, recordOf } from '../console/find.js';
import {
  type Answer,
  consequenceOf,
  explained,
  resolveAll,
  targetOf,
  verdictOf,
} from '../console/resolving.js';
import type { OperationRecord } from '../ledger/inspect.js';
import type { Ledger } from '../ledger/ledger.js';
import { addFlag, collect, wholeNumber } from './flags.js';
import { addStoreFlags, withLedger } from './open-store.js';
import { addFilterFlags, type FilterFlags, recordTable } from './ops-records.js';
import { printable } from './output.js';

interface Flags extends FilterFlags {
  applied?: boolean;
  notApplied?: boolean;
  status?: number;
  header?: string[];
  bodyFile?: string;
  result?: string;
  note?: string;
  by?: string;
  all?: boolean;
  yes?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  command.argument('[id]');
  addStoreFlags(command);
  command
    .option('--applied', 'the effect happened: it will not run again')
    .addOption(
      new Option('--not-applied', 'it did not, and no longer can: the next retry runs it').conflicts([
        'applied',
        'status',
        'header',
        'bodyFile',
        'result',
      ]),
    )
    .option('--status <code>', 'the HTTP status that retries get', (text) =>
      wholeNumber(200, 599)('--status', text),
    )
    .option('--header <line>', 'a header of that response, as "Name: value"', collect)
    .option('--body-file <path>', 'the body of that response')
    .addOption(new Option('--result <json>', 'the value that ledger.run replays').conflicts('status'))
    .option('--note <text>', 'why, for the history');
  addFlag(command, '--by <name>', 'who decided, if not the user of this shell');
  addFilterFlags(command);
  command
    .option('--all', 'every unknown record')
    .option('--yes', 'with a filter: settle them, instead of listing them')
    .option('--json', 'print JSON')
    .action(resolveRecords);
}

function resolveRecords(id: string | undefined, flags: Flags): Promise<void> {
  const verdict = verdictOf(answerOf(flags));
  const { kind, scope, key, olderThan, all, note, by = shellUser() } = flags;
  const filtered = [kind, scope, key, olderThan, all].some((flag) => flag !== undefined);
  if (filtered === (id !== undefined)) {
    throw invalid('Give either an id, or a filter: --kind, --scope, --key, --older-than or --all.');
  }
  const words = `as ${verdict.outcome.replace('-', ' ')}. ${consequenceOf(verdict)}`;
  return withLedger(flags, async (ledger) => {
    const records = await chosenRecords(ledger, id, flags);
    const targets = records.map((record) => targetOf(record, verdict));
    if (filtered && !flags.yes && records.length > 0) {
      if (!flags.json) console.log(recordTable(records));
      throw invalid(`Nothing was changed. Add --yes to resolve these ${records.length} ${words}`);
    }
    const report = await resolveAll(ledger, targets, verdict, { by, note });
    for (const { reason } of report.skipped) console.error(`retrysafe: ${printable(reason)}`);
    if (report.skipped.length > 0) process.exitCode = 1;
    const { length } = report.resolved;
    if (flags.json) console.log(json({ outcome: verdict.outcome, ...report }));
    else if (filtered || length > 0)
      console.log(`Resolved ${length === 1 ? report.resolved[0] : `${length} operations`} ${words}`);
  });
}

async function chosenRecords(
  ledger: Ledger,
  id: string | undefined,
  flags: Flags,
): Promise<OperationRecord[]> {
  if (id !== undefined) return [await recordOf(ledger, id)];
  const records: OperationRecord[] = [];
  for await (const record of findRecords(ledger, { ...flags, state: 'unknown' })) records.push(record);
  return records;
}

function answerOf({ applied, notApplied, status, header: headers = [], bodyFile, result }: Flags): Answer {
  if (notApplied) return { outcome: 'not-applied' };
  if (!applied) throw invalid('Say what happened: --applied or --not-applied.');
  if (status === undefined) {
    if (headers.length > 0 || bodyFile) throw invalid('--header and --body-file need --status.');
    return { outcome: 'applied', result };
  }
  const body = bodyFile ? explained('--body-file', () => readFileSync(bodyFile)) : '';
  return { outcome: 'applied', response: { status, headers, body } };
}

/** A container may run under a user id that has no name. */
function shellUser(): string {
  try {
    return process.env.SUDO_USER ?? userInfo().username;
  } catch {
    return `user ${process.getuid?.()}`;
  }
}
