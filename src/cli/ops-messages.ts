import type { Command } from 'commander';
import { json } from '../base/display-json.js';
import { type HeldMessage, Messages, type MessageTables } from '../messaging/held-messages.js';
import { addMessageFlags, addStoreFlags, type StoreFlags, withLedger } from './open-store.js';
import { table } from './output.js';

interface Flags extends StoreFlags, MessageTables {
  bodies?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  addStoreFlags(command);
  addMessageFlags(command);
  command.option('--json', 'print JSON').option('--bodies', 'include their bodies').action(listMessages);
}

function listMessages(flags: Flags): Promise<void> {
  return withLedger(flags, async (ledger) => {
    const held: HeldMessage[] = [];
    for await (const message of new Messages(ledger, flags).held(() => flags.bodies === true))
      held.push(message);
    if (flags.json) return console.log(json(held));
    const rows = held.map(({ id, box, name, key = '', attempts, error, body }) => [
      id,
      box,
      name,
      key,
      String(attempts),
      error,
      body === undefined ? '' : json(body, 0),
    ]);
    const heads = ['ID', 'BOX', 'NAME', 'KEY', 'TRIES', 'ERROR', flags.bodies ? 'BODY' : ''];
    console.log(held.length === 0 ? 'No message is parked or stuck.' : table([heads, ...rows]));
  });
}
