import { createServer } from 'node:http';
import type { Command } from 'commander';
import { listenOn } from '../base/listen.js';
import { addFlags, type FlagValues, flag, portNumber } from './flags.js';
import { MESSAGE_FLAGS, STORE_FLAGS, withLedger } from './open-store.js';
import { stopSignal } from './terminal.js';

export const TOKEN_FLAG = flag('<token>', "the console's token, in place of a random one");

/** A token that the user chose outlives the process, so it stays out of the log. */
export function consoleBanner(link: string, chosenToken: string | undefined): string {
  return `retrysafe console at ${chosenToken ? link.replace(/=.*/, '=YOUR_TOKEN') : link}`;
}

const FLAGS = {
  ...STORE_FLAGS,
  ...MESSAGE_FLAGS,
  port: flag('<number>', 'the loopback port to listen on', portNumber, '8090'),
  consoleToken: TOKEN_FLAG,
};

type ConsoleFlags = FlagValues<typeof FLAGS>;

export function define(command: Command): void {
  addFlags(command, FLAGS).action(serve);
}

async function serve(flags: ConsoleFlags): Promise<void> {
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
