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

function explain(error: unknown): string {
  const { code, port } = Object(error) as { code?: unknown; port?: number };
  return code === 'EADDRINUSE'
    ? `Port ${port} is already in use. Stop what listens there, or choose another; 0 picks a free one.`
    : messageOf(error);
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

main().catch(async (error: unknown) => {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : USAGE_ERROR);
  complain(explain(error));
  // A driver may leave its socket open, as pg does when it has no password to send.
  for (const stream of [process.stdout, process.stderr])
    await new Promise((flushed) => stream.write('', flushed));
  process.exit(hasCode(error, 'INVALID_ARGUMENT') ? USAGE_ERROR : 1);
});
