import type { Command } from 'commander';
import { invalid } from '../base/errors.js';
import { RECEIPTS_TABLE, receiptsMigrations } from '../gateway/receipts/migrations.js';
import { migrateReceipts } from '../gateway/receipts/table.js';
import type { Dialect } from '../ledger/front.js';
import { Database } from '../messaging/database.js';
import { inboxSchema } from '../messaging/inbox/migrations.js';
import { outboxSchema } from '../messaging/outbox/migrations.js';
import { type Migrations, upgradeFrom } from '../sql/migrate.js';
import { tablesOf } from '../sql/tables.js';
import { mysqlMigrations } from '../stores/mysql/migrations.js';
import { postgresMigrations } from '../stores/postgres/migrations.js';
import { DEFAULT_TABLE } from '../stores/relational/options.js';
import { sqliteMigrations } from '../stores/sqlite/migrations.js';
import { addFlags, commandLineOnly, type FlagValues, flag, oneOf, toggle, wholeNumber } from './flags.js';
import { STORE_FLAGS, withLedger } from './open-store.js';
import { withUpstreamDatabase } from './upstream-database.js';

const MIGRATIONS: Record<Dialect, Migrations> = {
  sqlite: sqliteMigrations,
  postgres: postgresMigrations,
  mysql: mysqlMigrations,
};

const PARTS = {
  inbox: inboxSchema,
  outbox: outboxSchema,
  receipts: { part: 'receipts', defaultTable: RECEIPTS_TABLE, migrations: receiptsMigrations } as const,
};

const FLAGS = {
  ...STORE_FLAGS,
  ...commandLineOnly({
    part: flag(
      '<name>',
      'the tables of the "inbox" or the "outbox", or an upstream\'s "receipts"',
      (name, text) => PARTS[oneOf('inbox', 'outbox', 'receipts')(name, text)],
    ),
    partTable: flag('<name>', 'with --part: its table, if not the default'),
    print: toggle('print the SQL, and connect to nothing'),
    from: flag('<version>', 'with --print: the version that the store is at', wholeNumber(0, 1e6)),
  }),
};

type MigrateFlags = FlagValues<typeof FLAGS>;

export function define(command: Command): void {
  addFlags(command, FLAGS).action((flags: MigrateFlags) => (flags.print ? print(flags) : apply(flags)));
}

async function apply(flags: MigrateFlags): Promise<void> {
  if (flags.from !== undefined) throw invalid('--from needs --print.');
  const { part, partTable: table } = flags;
  if (part?.part === 'receipts')
    await withUpstreamDatabase(flags.store, (database) => migrateReceipts(database, table), true);
  else
    await withLedger(flags, async (ledger) => part && new Database({ ledger, table }, part).migrate(), {
      create: true,
    });
  console.log(`${part ? `The table ${table ?? part.defaultTable}` : 'The store'} is up to date.`);
}

function print({ store: { type }, table = DEFAULT_TABLE, from = 0, part, partTable }: MigrateFlags): void {
  if (type === 'redis') throw invalid('Redis has no SQL to print.');
  const tables = tablesOf(type, part ? (partTable ?? part.defaultTable) : table);
  for (const sql of upgradeFrom(from, tables, (part?.migrations ?? MIGRATIONS)[type]))
    console.log(`${sql};\n`);
}
