import type { Command } from 'commander';
import { json } from '../base/display-json.js';
import { RetrysafeError } from '../base/errors.js';
import { Messages, type MessageTables } from '../messaging/held-messages.js';
import { addMessageFlags, addStoreFlags, type StoreFlags, withLedger } from './open-store.js';

interface Flags extends StoreFlags, MessageTables {
  json?: boolean;
}

export function define(command: Command): void {
  addStoreFlags(command);
  addMessageFlags(command);
  command.argument('<id>').option('--json', 'print JSON').action(replayMessage);
}

function replayMessage(id: string, flags: Flags): Promise<void> {
  return withLedger(flags, async (ledger) => {
    const messages = new Messages(ledger, flags);
    for await (const { box, id: heldId } of messages.held()) {
      if (heldId !== id) continue;
      await messages.replay(box, id);
      return console.log(
        flags.json
          ? json({ box, replaying: id })
          : `A running ${box === 'inbox' ? 'consumer' : 'relay'} will try it again.`,
      );
    }
    throw new RetrysafeError('NOT_FOUND', `No parked message or stuck event has the id ${id}.`);
  });
}
