import { readFileSync } from 'node:fs';
import { explained, invalid } from '../../base/errors.js';
import { json } from '../../base/json.js';
import { findRecords, type SearchFilter } from '../../console/find.js';
import { readable } from '../../console/readable.js';
import {
  assertFits,
  consequenceOf,
  type OperatorAnswer,
  type ResolveReport,
  resolveAll,
  review,
  targetOf,
  verdictOf,
} from '../../console/resolving.js';
import type { Ledger, OperationRecord } from '../../ledger/front.js';
import {
  anyText,
  commandLineOnly,
  type FlagValues,
  flag,
  JSON_FLAG,
  repeated,
  toggle,
  wholeNumber,
} from '../flags.js';
import { type StoreFlags, withLedger } from '../open-store.js';
import { collect, printable, printableLines } from '../terminal.js';
import { recordTable } from './list.js';
import {
  AUTHOR_FLAG,
  FILTER_FLAGS,
  hintAtKey,
  KEY_HINT,
  REASON_FLAG,
  shellUser,
  subcommand,
} from './subcommand.js';

const FLAGS = {
  ...commandLineOnly({
    applied: toggle('the effect happened: it will not run again'),
    notApplied: {
      ...toggle('it did not, and no longer can: the next retry runs it'),
      conflicts: ['applied', 'header', 'bodyFile', 'result'],
    },
    status: flag(
      '<code>',
      'with --applied, the HTTP status that retries get; with --not-applied, a filter',
      anyText,
    ),
    header: flag('<line>', 'a header of that response, as "Name: value"', repeated),
    bodyFile: flag('<path>', 'the body of that response', anyText),
    result: { ...flag('<json>', 'the value that ledger.run replays', anyText), conflicts: ['status'] },
    addResult: toggle('also give the result to a record that is done, and has none'),
    note: flag('<text>', 'why, for the history', anyText),
  }),
  by: AUTHOR_FLAG,
  ...commandLineOnly({
    ...FILTER_FLAGS,
    whereStatus: flag(
      '<codes>',
      'only requests that failed with such a status: 502, 500,502 or 5xx',
      anyText,
    ),
    all: toggle('every unknown record'),
    yes: toggle('with a filter: settle them, instead of listing them'),
    ...JSON_FLAG,
  }),
};

type ResolveFlags = FlagValues<typeof FLAGS> & StoreFlags;

export const resolve = subcommand({
  description: 'Settle unknown records by id, or all that match a filter.',
  argument: ['[ids...]'],
  flags: FLAGS,
  run: resolveRecords,
});

export const forget = subcommand({
  description: 'Free the key of a done record, so that it runs again.',
  argument: ['<id>', 'as "ops list --key KEY" gives it'],
  flags: { reason: REASON_FLAG, by: AUTHOR_FLAG, ...JSON_FLAG },
  async run(flags, id) {
    const { reason, by = shellUser() } = flags;
    await withLedger(flags, (ledger) => ledger.forget(id, { reason, by }).catch(hintAtKey));
    const said = `Forgot ${id}. The next call with its key runs the effect again.`;
    console.log(flags.json ? json({ forgotten: id }) : said);
  },
});

function resolveRecords(flags: ResolveFlags, ...ids: string[]): Promise<void> {
  const verdict = verdictOf(answerOf(flags));
  const { all, note, by = shellUser() } = flags;
  const filter = filterOf(flags);
  const filtered = all === true || Object.values(filter).some((value) => value !== undefined);
  const givenStatus = flags.applied && flags.status;
  if (filtered === ids.length > 0) {
    const hint = givenStatus
      ? ' With --applied, --status is what retries get, and --where-status filters.'
      : '';
    throw invalid(`Give either an id, or a filter such as --kind, --path, --newer-than or --all.${hint}`);
  }
  const answer = givenStatus ? `, with a response of ${givenStatus}` : '';
  const words = `as ${verdict.outcome.replace('-', ' ')}${answer}. ${consequenceOf(verdict)}`;
  return withLedger(flags, async (ledger) => {
    const { records, skipped } = filtered
      ? { records: await collect(findRecords(ledger, { ...filter, state: 'unknown' })), skipped: [] }
      : await namedRecords(ledger, ids, flags.addResult);
    for (const record of records) assertFits(record, verdict);
    if (filtered && !flags.yes && records.length > 0) {
      if (!flags.json) console.log(recordTable(records));
      if (!flags.json && 'value' in verdict)
        console.log(`\nRetries would get:\n${printableLines(readable(verdict.value))}`);
      throw invalid(`Nothing was changed. Add --yes to resolve these ${records.length} ${words}`);
    }
    // With no attempt named, the ledger lets a done record be given its result.
    const targets = records.map((record) => (record.state === 'done' ? { id: record.id } : targetOf(record)));
    const report = await resolveAll(ledger, targets, verdict, { by, note });
    report.skipped.push(...skipped);
    for (const { reason } of report.skipped) console.error(`retrysafe: ${printable(reason)}`);
    if (report.skipped.length > 0) process.exitCode = 1;
    const { length } = report.resolved;
    if (flags.json) console.log(json({ outcome: verdict.outcome, ...report }));
    else if (filtered || length > 0)
      console.log(`Resolved ${length === 1 ? report.resolved[0] : `${length} operations`} ${words}`);
  });
}

/** An operation that was not applied has no response, so there `--status` can only be a filter. */
function filterOf(flags: ResolveFlags): SearchFilter {
  const { whereStatus } = flags;
  const status = flags.notApplied ? flags.status : undefined;
  if (status !== undefined && whereStatus !== undefined)
    throw invalid('With --not-applied, --status and --where-status are the same filter. Give one.');
  const given = Object.entries(flags).filter(([name]) => name in FILTER_FLAGS);
  return { ...Object.fromEntries(given), status: status ?? whereStatus };
}

async function namedRecords(
  ledger: Ledger,
  ids: string[],
  addResult = false,
): Promise<{ records: OperationRecord[]; skipped: ResolveReport['skipped'] }> {
  const { records, skipped: others } = await review(
    ledger,
    [...new Set(ids)].map((id) => ({ id })),
  );
  const skipped: ResolveReport['skipped'] = [];
  for (const { id, reason } of others) {
    const record = await ledger.get(id);
    const lacksResult = record?.state === 'done' && !record.result;
    if (lacksResult && addResult) records.push(record);
    else if (lacksResult) skipped.push({ id, reason: `${reason} To give it a result, pass --add-result.` });
    else if (record || (await ledger.history(id)).length > 0) skipped.push({ id, reason });
    else skipped.push({ id, reason: `${reason} ${KEY_HINT}` });
  }
  return { records, skipped };
}

function answerOf(flags: ResolveFlags): OperatorAnswer {
  const { applied, notApplied, status, header: headers = [], bodyFile, result } = flags;
  if (notApplied) return { outcome: 'not-applied' };
  if (!applied) throw invalid('Say what happened: --applied or --not-applied.');
  if (status === undefined) {
    if (headers.length > 0 || bodyFile) throw invalid('--header and --body-file need --status.');
    return { outcome: 'applied', result };
  }
  const body = bodyFile ? explained('--body-file', () => readFileSync(bodyFile)) : '';
  return {
    outcome: 'applied',
    response: { status: wholeNumber(200, 599)('--status', status), headers, body },
  };
}
