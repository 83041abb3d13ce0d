import { json } from '../../base/json.js';
import { waitsOf } from '../../console/flow-timeline.js';
import { listFlows, UNFINISHED_STATES } from '../../flows/status.js';
import { anyText, commandLineOnly, flag, oneOf, toggle } from '../flags.js';
import { withLedger } from '../open-store.js';
import { collect, listing, upTo } from '../terminal.js';
import { subcommand } from './subcommand.js';

const MAX_ROWS = 100;

export const flows = subcommand({
  description: 'List the flows that have not ended, and what each waits for.',
  flags: commandLineOnly({
    state: flag('<state>', UNFINISHED_STATES.join(', '), oneOf(...UNFINISHED_STATES)),
    name: flag('<name>', 'only the flows of this definition', anyText),
    json: toggle('print all of them as JSON, with their steps'),
  }),
  async run(flags) {
    const found = await withLedger(flags, ({ engine }) =>
      collect(upTo(flags.json ? 0 : MAX_ROWS, listFlows(engine, flags), 'use --json')),
    );
    found.sort((a, b) => a.startedAt.getTime() - b.startedAt.getTime());
    const waiting = found.map((flow) => ({ ...flow, waitsFor: waitsOf(flow) }));
    const lines = listing(waiting, ['id', 'state', 'startedAt', 'name', 'scope', 'key', 'waitsFor']);
    console.log(flags.json ? json(waiting) : (lines ?? 'No unfinished flow matches.'));
  },
});
