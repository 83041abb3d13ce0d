import { createServer } from 'node:http';
import type { Command } from 'commander';
import { listenOn } from '../base/listen.js';
import type { MessageTables } from '../messaging/held-messages.js';
import { addFlag, portNumber } from './flags.js';
import { addMessageFlags, addStoreFlags, type StoreFlags, withLedger } from './open-store.js';
import { stopSignal } from './stop-signal.js';

interface Flags extends StoreFlags, MessageTables {
  port: number;
  consoleToken?: string;
}

export function addTokenFlag(command: Command): void {
  addFlag(command, '--console-token <token>', "the console's token, in place of a random one");
}

/** A token that the user chose outlives the process, so it stays out of the log. */
export function consoleBanner(link: string, chosenToken: string | undefined): string {
  return `retrysafe console at ${chosenToken ? link.replace(/=.*/, '=YOUR_TOKEN') : link}`;
}

export function define(command: Command): void {
  addStoreFlags(command);
  addMessageFlags(command);
  addFlag(command, '--port <number>', 'the loopback port to listen on', {
    parse: portNumber,
    default: '8090',
  });
  addTokenFlag(command);
  command.action(() => serve(command.opts<Flags>()));
}

async function serve(flags: Flags): Promise<void> {
  const { createConsole } = await import('../console/index.js');
  const { consoleToken: token, inboxTable, outboxTable } = flags;
  await withLedger(flags, async (ledger) => {
    const page = createConsole({ ledger, token, inboxTable, outboxTable, live: false });
    const server = createServer(page.handler);
    const url = await listenOn(server, '127.0.0.1', flags.port);
    const stopping = stopSignal();
    console.log(consoleBanner(page.link(`${url}/`), token));
    await stopping;
    server.close().closeAllConnections();
  });
}
