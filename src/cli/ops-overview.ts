import type { Command } from 'commander';
import { json } from '../base/display-json.js';
import { parseDuration } from '../base/duration.js';
import { overviewOf } from '../console/overview.js';
import { Messages, type MessageTables } from '../messaging/held-messages.js';
import { addMessageFlags, addStoreFlags, type StoreFlags, withLedger } from './open-store.js';
import { table } from './output.js';

interface Flags extends StoreFlags, MessageTables {
  last?: number;
  json?: boolean;
}

export function define(command: Command): void {
  addStoreFlags(command);
  addMessageFlags(command);
  command
    .option('--last <duration>', 'the period of the timeline', (text) => parseDuration('--last', text))
    .option('--json', 'print JSON, with the timeline')
    .action(showOverview);
}

async function showOverview(flags: Flags): Promise<void> {
  const overview = await withLedger(flags, (ledger) =>
    overviewOf(ledger, new Messages(ledger, flags), flags.last),
  );
  if (flags.json) return console.log(json(overview));
  const { counts, oldestUnknownMs, sampled, messages } = overview;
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
  console.log(table(rows));
}
