import { json } from '../../base/json.js';
import type { FlowTimeline } from '../../console/flow-timeline.js';
import { type GoneRecord, type RecordDetail, showRecord } from '../../console/records.js';
import type { Resolution } from '../../ledger/front.js';
import { commandLineOnly, JSON_FLAG, toggle } from '../flags.js';
import { withLedger } from '../open-store.js';
import { listing, printableLines, table } from '../terminal.js';
import { hintAtKey, subcommand } from './subcommand.js';

export const show = subcommand({
  description: 'Show one record.',
  argument: ['<id>', 'as "ops list --key KEY" gives it'],
  flags: commandLineOnly({
    archived: toggle('look in the archive instead'),
    result: toggle('include the stored result and saved data'),
    ...JSON_FLAG,
  }),
  async run(flags, id) {
    const options = { archived: flags.archived, bodies: flags.result };
    const record = await withLedger(flags, (ledger) => showRecord(ledger, id, options).catch(hintAtKey));
    if (flags.json) console.log(json({ ...record, texts: undefined }));
    else printRecord(record);
  },
});

function printRecord(record: Partial<Omit<RecordDetail, 'state'>> & Pick<GoneRecord, 'history'>): void {
  const { history, texts, flow, saved: _saved, result: _result, settled: _settled, ...facts } = record;
  const bodies = facts.bodies?.length && !texts ? 'kept; --result shows them' : undefined;
  const rows = Object.entries({ ...facts, bodies, ...(flow && { steps: undefined }) })
    .filter(
      ([, value]) => value !== undefined && value !== '' && !(Array.isArray(value) && value.length === 0),
    )
    .map(([name, value]) => [name, typeof value === 'string' ? value : json(value, 0).replace(/^"|"$/g, '')]);
  console.log(table([...rows, ...history.map((entry, at) => [at === 0 ? 'history' : '', lineOf(entry)])]));
  for (const [name, text] of Object.entries(texts ?? {}))
    if (text !== undefined) console.log(`\n${name}\n${printableLines(text)}`);
  if (flow) printTimeline(flow);
}

function lineOf({ at, outcome, by, note }: Resolution): string {
  const decision = outcome === 'forgotten' ? outcome : `resolved as ${outcome.replace('-', ' ')}`;
  return `${at.toISOString()} ${decision}${by ? ` by ${by}` : ''}${note ? `: ${note}` : ''}`;
}

/** The flow's state, and under it a line for each step in the order in which they started. */
function printTimeline({ state, failure, error, waitsFor, steps }: FlowTimeline): void {
  const facts = [
    ['flow', state],
    ...(failure ? [[failure.cancelled ? 'cancelled' : 'failure', failure.reason]] : []),
    ...(error ? [['cause', error]] : []),
    ...waitsFor.map((wait) => ['waits for', wait]),
  ];
  const rows = steps.map((each) => ({
    ...each,
    step: each.name,
    type: each.isUndo ? `undo ${each.type}` : each.type,
  }));
  const lines = listing(rows, ['step', 'type', 'state', 'startedAt', 'endedAt', 'id', 'error']);
  console.log(`\n${table(facts)}${lines ? `\n\n${lines}` : ''}`);
}
