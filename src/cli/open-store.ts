import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { invalid } from '../base/errors.js';
import { type Ledger, openLedger } from '../ledger/ledger.js';
import type { LedgerOptions } from '../ledger/options.js';
import { DRIVERS } from './drivers.js';
import { addFlag, addSwitch } from './flags.js';
import { parseStoreLocation, type StoreLocation } from './store-location.js';

export interface StoreFlags {
  store: StoreLocation;
  table?: string;
  allowDataLoss?: boolean;
}

export interface OpenOptions extends Omit<LedgerOptions, 'store'> {
  /** Set up a store that is not there. Without this, a mistyped one would pass for a store with nothing to settle. */
  create?: boolean;
}

export function addStoreFlags(command: Command): void {
  addFlag(command, '--store <path-or-url>', 'a SQLite file, or a postgres://, mysql:// or redis:// URL', {
    parse: parseStoreLocation,
    default: 'retrysafe.db',
  });
  addFlag(command, '--table <name>', 'the table of records, or on Redis the prefix of their keys');
  addSwitch(
    command,
    '--allow-data-loss',
    'use a Redis that may lose records, so that operations may run twice',
  );
}

export function addArchiveFlag(command: Command): void {
  addSwitch(command, '--archive', 'move records past their window to the archive, instead of deleting them');
}

export function addMessageFlags(command: Command): void {
  addFlag(command, '--inbox-table <name>', "the inbox's table, if not the default");
  addFlag(command, '--outbox-table <name>', "the outbox's table, if not the default");
}

/** Opens the ledger that the flags name, for the length of `work`. It does not sweep unless asked to. */
export async function withLedger<T>(
  { store: { type, address }, table, allowDataLoss }: StoreFlags,
  work: (ledger: Ledger) => Promise<T>,
  { create = false, ...options }: OpenOptions = {},
): Promise<T> {
  if (type === 'sqlite' && !create && !existsSync(address)) {
    throw invalid(`There is no store at ${address}. Name it with --store.`);
  }
  const connected = await DRIVERS[type](address, { table, migrate: create }, allowDataLoss);
  try {
    const ledger = await openLedger({ store: connected.store, sweepEvery: 'never', ...options });
    return await work(ledger).finally(() => ledger.close());
  } finally {
    await connected.disconnect();
  }
}
