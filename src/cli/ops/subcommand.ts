/** How an `ops` command is declared, and the flags that several of them have. */

import { userInfo } from 'node:os';
import type { Command } from 'commander';
import { parseDuration } from '../../base/duration.js';
import { hasCode, RetrysafeError, unlessThrown } from '../../base/errors.js';
import {
  addFlags,
  anyText,
  commandLineOnly,
  type Flag,
  type FlagTable,
  type FlagValues,
  flag,
} from '../flags.js';
import { STORE_FLAGS, type StoreFlags } from '../open-store.js';

interface Subcommand<Table extends FlagTable> {
  description: string;
  argument?: [name: string, help?: string];
  /** Those that it has besides the store's. */
  flags: Table;
  run: (flags: FlagValues<Table> & StoreFlags, ...args: string[]) => Promise<void>;
}

export function subcommand<Table extends FlagTable>(declared: Subcommand<Table>): (command: Command) => void {
  const { description, argument, flags, run } = declared;
  return (command) => {
    addFlags(command.description(description), { ...STORE_FLAGS, ...flags });
    if (argument) command.argument(...argument);
    command.action(() => run(command.opts(), ...command.processedArgs.flat()));
  };
}

/**
 * All but `--status`, which each command words for itself. These are not read from the environment: a stray variable
 * must not decide which records get settled.
 */
export const FILTER_FLAGS = commandLineOnly({
  kind: flag('<kind>', 'only this kind', anyText),
  scope: flag('<scope>', 'only this scope', anyText),
  key: flag('<key>', 'only this key', anyText),
  method: flag('<method>', 'only requests with this method', anyText),
  path: flag(
    '<path>',
    'only requests to this path, which may be a pattern such as /orders/:id or /orders/*',
    anyText,
  ),
  route: flag('<route>', 'only this route, as "ops groups" gives it', anyText),
  cause: flag('<text>', 'only this cause, as "ops groups" gives it', anyText),
  error: flag('<text>', 'only those whose error holds this text', anyText),
  newerThan: flag('<duration>', 'only those first claimed since then', parseDuration),
  olderThan: flag('<duration>', 'only those first claimed this long ago', parseDuration),
});

export const AUTHOR_FLAG = flag('<name>', 'who decided, if not the user of this shell');

export const REASON_FLAG: Flag<string> = {
  placeholder: '<text>',
  help: 'why, for the history',
  parse: anyText,
  short: '--note',
  isRequired: true,
  ignoresEnvironment: true,
};

/** People know the key from a customer or a log, so they often give that where an id is wanted. */
export const KEY_HINT = 'If you gave a key, "ops find" gives its id.';

/** Adds that hint to the error for an id that has no record. */
export function hintAtKey(error: unknown): never {
  if (!hasCode(error, 'NOT_FOUND')) throw error;
  throw new RetrysafeError('NOT_FOUND', `${error.message} ${KEY_HINT}`, { cause: error });
}

/** A container may run under a user id that has no name. */
export function shellUser(): string {
  return process.env.SUDO_USER ?? unlessThrown(() => userInfo().username) ?? `user ${process.getuid?.()}`;
}
