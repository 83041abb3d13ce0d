/** The commands for parked messages and stuck events. */

import { json } from '../../base/json.js';
import { readable } from '../../console/readable.js';
import { listDiscards } from '../../messaging/discards.js';
import { Messages } from '../../messaging/held-messages.js';
import { anyText, commandLineOnly, flag, JSON_FLAG, oneOf, toggle } from '../flags.js';
import { MESSAGE_FLAGS, withLedger } from '../open-store.js';
import { collect, listing } from '../terminal.js';
import { AUTHOR_FLAG, REASON_FLAG, shellUser, subcommand } from './subcommand.js';

const NAME_COLUMNS = ['id', 'box', 'name', 'key'] as const;

export const messages = subcommand({
  description: 'List parked messages and stuck outbox events.',
  flags: {
    ...MESSAGE_FLAGS,
    ...commandLineOnly({
      state: flag('<state>', 'parked or stuck', oneOf('parked', 'stuck')),
      search: flag('<text>', 'only those with this text in their id, name, key or error', anyText),
      discarded: { ...toggle('list who discarded what instead'), conflicts: ['state', 'search', 'bodies'] },
      ...JSON_FLAG,
      bodies: toggle('include their bodies'),
    }),
  },
  async run(flags) {
    if (flags.discarded) {
      const discards = await withLedger(flags, listDiscards);
      const rows = discards.map((each) => ({ ...each, when: each.at }));
      const lines = listing(rows, [...NAME_COLUMNS, 'when', 'by', 'reason']);
      return console.log(flags.json ? json(discards) : (lines ?? 'Nothing has been discarded.'));
    }
    const { bodies = false } = flags;
    const held = await withLedger(flags, (ledger) =>
      collect(new Messages(ledger, flags).held(flags, () => bodies)),
    );
    if (flags.json) return console.log(json(held));
    const rows = held.map((each) => ({ ...each, tries: each.attempts, body: oneLine(each.body) }));
    const lines = listing(rows, [...NAME_COLUMNS, 'tries', 'error', ...(bodies ? (['body'] as const) : [])]);
    console.log(lines ?? 'No message is parked or stuck.');
  },
});

export const replay = subcommand({
  description: 'Have a parked message or a stuck event tried again.',
  argument: ['<id>'],
  flags: { ...MESSAGE_FLAGS, ...JSON_FLAG },
  async run(flags, id) {
    const { box, said } = await withLedger(flags, (ledger) => new Messages(ledger, flags).replay(id));
    console.log(flags.json ? json({ box, replaying: id }) : said);
  },
});

export const discard = subcommand({
  description: 'Delete a parked message or a stuck event, with a reason.',
  argument: ['<id>', 'as "ops messages" gives it'],
  flags: { ...MESSAGE_FLAGS, reason: REASON_FLAG, by: AUTHOR_FLAG, ...JSON_FLAG },
  async run(flags, id) {
    const { reason, by = shellUser() } = flags;
    await withLedger(flags, (ledger) => new Messages(ledger, flags).discard(id, { by, reason }));
    console.log(flags.json ? json({ discarded: id }) : 'It is deleted, and will not be tried again.');
  },
});

function oneLine(body: unknown): string {
  return body === undefined ? '' : readable(body).replace(/\s*\n\s*/g, ' ');
}
