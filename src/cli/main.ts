#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { hasCode, messageOf } from '../base/errors.js';
import { addCommands, type Commands } from './commands.js';
import { printable } from './output.js';

const USAGE_ERROR = 2;
const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

const COMMANDS: Commands = {
  gateway: ['Give an HTTP API Idempotency-Key support.', () => import('./gateway-command.js')],
  ops: ['See and settle the records of operations.', () => import('./ops-command.js')],
  console: ['See and settle records in a browser.', () => import('./console-command.js')],
  relay: ["Publish an outbox's events. Several may run at once.", () => import('./relay-command.js')],
  migrate: ['Set a store up, or bring it up to date.', () => import('./migrate-command.js')],
  sweep: ['Remove the done records whose window has ended.', () => import('./sweep-command.js')],
  audit: ['Show where an API is unsafe to retry.', () => import('./audit-command.js')],
  chaos: [
    'Put faults between a client and an API, and judge the client.',
    () => import('./chaos-command.js'),
  ],
};

function complain(message: string): void {
  console.error(
    `retrysafe: ${printable(
      message
        .replace(/^error: /, '')
        .trim()
        .replaceAll('\n', ' '),
    )}`,
  );
}

async function main(): Promise<void> {
  const program = new Command('retrysafe')
    .description('Makes writes safe to retry.')
    .version(version)
    .configureOutput({ outputError: complain })
    // A command that is not loaded has no usage to show.
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .exitOverride();
  await addCommands(program, COMMANDS);
  await program.parseAsync();
}

// A reader such as `head` may leave early, and a lost log is no reason to drop requests.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

main().catch((error: unknown) => {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : USAGE_ERROR);
  complain(messageOf(error));
  process.exitCode = hasCode(error, 'INVALID_ARGUMENT') ? USAGE_ERROR : 1;
});
