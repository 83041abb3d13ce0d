import { existsSync } from 'node:fs';
import { within } from '../base/clock.js';
import { invalid } from '../base/errors.js';
import { systemClock } from '../base/system-clock.js';
import { isUnused, type Ledger, type LedgerOptions, openLedger } from '../ledger/front.js';
import { connectSqliteInThread, DRIVERS } from './drivers.js';
import { type FlagValues, flag, toggle } from './flags.js';
import { parseStoreLocation, printableAddress } from './store-location.js';

const DISCONNECT_TIMEOUT_MS = 2000;

export interface OpenOptions extends Omit<LedgerOptions, 'store'> {
  /** Set up a store that is not there. Without this, a mistyped one would pass for a store with nothing to settle. */
  create?: boolean;
  /** Keep a SQLite store in a thread of its own, so that its commits do not stop a server's event loop. */
  inThread?: boolean;
}

export const STORE_FLAGS = {
  store: flag(
    '<path-or-url>',
    'a SQLite file, or a postgres://, mysql:// or redis:// URL',
    parseStoreLocation,
    'retrysafe.db',
  ),
  table: flag('<name>', 'the table of records, or on Redis the prefix of their keys'),
  allowDataLoss: toggle('use a store that may lose records, so that operations may run twice'),
  allowNoAof: toggle('use a Redis that has no append-only file, if it does not evict'),
};

export type StoreFlags = FlagValues<typeof STORE_FLAGS>;

export const ARCHIVE_FLAG = toggle('move records past their window to the archive, instead of deleting them');

export const MESSAGE_FLAGS = {
  inboxTable: flag('<name>', "the inbox's table, if not the default"),
  outboxTable: flag('<name>', "the outbox's table, if not the default"),
};

/** Opens the ledger that the flags name, for the length of `work`. It does not sweep unless asked to. */
export async function withLedger<T>(
  { store: { type, address }, table, allowDataLoss, allowNoAof }: StoreFlags,
  work: (ledger: Ledger) => Promise<T>,
  { create = false, inThread = false, ...options }: OpenOptions = {},
): Promise<T> {
  if (type === 'sqlite' && !create && !existsSync(address)) {
    throw invalid(`There is no store at ${address}. Name it with --store.`);
  }
  const connect = type === 'sqlite' && inThread ? connectSqliteInThread : DRIVERS[type];
  const connected = await connect(address, { table, migrate: create, allowDataLoss }, allowNoAof);
  try {
    const ledger = await openLedger({ store: connected.store, sweepEvery: 'never', ...options });
    return await work(ledger).finally(() => ledger.close());
  } finally {
    // A pool waits for each of its connections, and one that has gone silent never ends.
    await within(systemClock, DISCONNECT_TIMEOUT_MS, Promise.resolve(connected.disconnect()));
  }
}

/** A line that says where the records are. A store that is new after a restart is the wrong one. */
export async function describeStore({ store, table }: StoreFlags, ledger: Ledger): Promise<string> {
  const part = table === undefined ? '' : `, ${store.type === 'redis' ? 'prefix' : 'table'} ${table}`;
  const isNew = await ledger.use(isUnused);
  return `Store: ${printableAddress(store)}${part}${isNew ? ' (new: it knows no earlier key)' : ''}`;
}
