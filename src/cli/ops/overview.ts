import { parseDuration } from '../../base/duration.js';
import { json } from '../../base/json.js';
import { type Overview, overviewOf } from '../../console/overview.js';
import { Messages } from '../../messaging/held-messages.js';
import { commandLineOnly, flag, toggle } from '../flags.js';
import { MESSAGE_FLAGS, withLedger } from '../open-store.js';
import { table } from '../terminal.js';
import { subcommand } from './subcommand.js';

export const overview = subcommand({
  description: 'Count records by state, and show what is waiting.',
  flags: {
    ...MESSAGE_FLAGS,
    ...commandLineOnly({
      last: flag('<duration>', 'the period of the timeline', parseDuration),
      json: toggle('print JSON, with the timeline'),
    }),
  },
  async run(flags) {
    const found = await withLedger(flags, (ledger) =>
      overviewOf(ledger, new Messages(ledger, flags), flags.last),
    );
    console.log(flags.json ? json(found) : textOf(found));
  },
});

function textOf({ counts, oldestUnknownMs, sampled, messages }: Overview): string {
  const oldest = (count: number, ms: number): string =>
    count ? `${count}, the oldest for ${Math.round(ms / 1000)} s` : '0';
  const rows = [
    ['unknown', oldest(counts.unknown, oldestUnknownMs)],
    ['running', String(counts.running)],
    ['done', `${sampled ? 'about ' : ''}${counts.done}`],
  ];
  if (messages) {
    rows.push(
      ['unsent events', oldest(messages.unsent, messages.lagMs)],
      ['stuck keys', String(messages.stuck)],
      ['parked messages', String(messages.parked)],
    );
  }
  return table(rows);
}
