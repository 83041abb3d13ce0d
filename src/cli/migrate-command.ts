import type { Command } from 'commander';
import { invalid } from '../base/errors.js';
import type { Dialect } from '../ledger/store-transactions.js';
import { Database, type Schema } from '../messaging/database.js';
import { inboxSchema } from '../messaging/inbox/migrations.js';
import { outboxSchema } from '../messaging/outbox/migrations.js';
import { type Migrations, upgradeFrom } from '../sql/migrate.js';
import { tablesOf } from '../sql/tables.js';
import { mysqlMigrations } from '../stores/mysql/migrations.js';
import { postgresMigrations } from '../stores/postgres/migrations.js';
import { DEFAULT_TABLE } from '../stores/relational/options.js';
import { sqliteMigrations } from '../stores/sqlite/migrations.js';
import { oneOf, wholeNumber } from './flags.js';
import { addStoreFlags, type StoreFlags, withLedger } from './open-store.js';

const MIGRATIONS: Record<Dialect, Migrations> = {
  sqlite: sqliteMigrations,
  postgres: postgresMigrations,
  mysql: mysqlMigrations,
};

const PARTS = { inbox: inboxSchema, outbox: outboxSchema };

interface Flags extends StoreFlags {
  part?: Schema;
  partTable?: string;
  print?: boolean;
  from?: number;
}

export function define(command: Command): void {
  addStoreFlags(command);
  command
    .option(
      '--part <name>',
      'the tables of the "inbox" or the "outbox"',
      (text) => PARTS[oneOf('inbox', 'outbox')('--part', text)],
    )
    .option('--part-table <name>', 'with --part: its table, if not the default')
    .option('--print', 'print the SQL, and connect to nothing')
    .option('--from <version>', 'with --print: the version that the store is at', (text) =>
      wholeNumber(0, 1e6)('--from', text),
    )
    .action((flags: Flags) => (flags.print ? print(flags) : apply(flags)));
}

async function apply(flags: Flags): Promise<void> {
  if (flags.from !== undefined) throw invalid('--from needs --print.');
  const { part, partTable: table } = flags;
  await withLedger(flags, async (ledger) => part && new Database({ ledger, table }, part).migrate(), {
    create: true,
  });
  console.log('The store is up to date.');
}

function print({ store: { type }, table = DEFAULT_TABLE, from = 0, part, partTable }: Flags): void {
  if (type === 'redis') throw invalid('Redis has no SQL to print.');
  const tables = tablesOf(type, part ? (partTable ?? part.defaultTable) : table);
  for (const sql of upgradeFrom(from, tables, (part?.migrations ?? MIGRATIONS)[type]))
    console.log(`${sql};\n`);
}
