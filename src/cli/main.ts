#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { hasCode, messageOf } from '../base/errors.js';
import { printable } from './terminal.js';

const USAGE_ERROR = 2;
/** How long a command that has ended may keep the process alive. */
const LINGER_MS = 1000;
const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

/** By name: what it does, and how to load the module that gives it its flags and its action. */
const COMMANDS: Record<
  string,
  [description: string, load: () => Promise<{ define(command: Command): void }>]
> = {
  gateway: ['Give an HTTP API Idempotency-Key support.', () => import('./gateway-command.js')],
  ops: ['See and settle the records of operations.', () => import('./ops/command.js')],
  console: ['See and settle records in a browser.', () => import('./console-command.js')],
  relay: ["Publish an outbox's events. Several may run at once.", () => import('./relay/command.js')],
  migrate: ['Set a store up, or bring it up to date.', () => import('./migrate-command.js')],
  sweep: ['Remove the done records whose window has ended.', () => import('./sweep-command.js')],
  audit: ['Show where an API is unsafe to retry.', () => import('./audit/command.js')],
  chaos: [
    'Put faults between a client and an API, and judge the client.',
    () => import('./chaos/command.js'),
  ],
};

function complain(message: string): void {
  const line = message.replace(/^error: /, '').trim();
  console.error(`retrysafe: ${printable(line.replaceAll('\n', ' '))}`);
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
  for (const [name, [description, load]] of Object.entries(COMMANDS)) {
    const command = program.command(name).description(description);
    // Only a command that is named is loaded, since loading is most of a short command's time.
    if (process.argv.includes(name)) (await load()).define(command);
  }
  await program.parseAsync();
}

// A reader such as `head` may leave early, and a closed log must not stop the gateway.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

/** A driver may leave a socket open, as pg does when it has no password to send, or when its server is silent. */
async function exit(code?: number): Promise<never> {
  for (const stream of [process.stdout, process.stderr])
    await new Promise((flushed) => stream.write('', flushed));
  process.exit(code ?? process.exitCode);
}

main().then(
  () => void setTimeout(() => void exit(), LINGER_MS).unref(),
  (error: unknown) => {
    if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : USAGE_ERROR);
    complain(explain(error));
    return exit(hasCode(error, 'INVALID_ARGUMENT') ? USAGE_ERROR : 1);
  },
);
