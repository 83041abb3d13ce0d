import type { Command } from 'commander';
import { flows } from './flows.js';
import { find, groups, list } from './list.js';
import { discard, messages, replay } from './messages.js';
import { overview } from './overview.js';
import { forget, resolve } from './resolve.js';
import { show } from './show.js';

const SUBCOMMANDS = { list, show, find, groups, resolve, forget, overview, flows, messages, replay, discard };

export function define(ops: Command): void {
  for (const [name, defineOne] of Object.entries(SUBCOMMANDS)) defineOne(ops.command(name));
}
