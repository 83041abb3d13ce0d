import { invalid } from '../../../base/errors.js';
import { untypedValues } from '../../../sql/drivers.js';
import { withPlaceholders } from '../../../sql/tables.js';
import { PARSERS, POSTGRES, type PostgresDriver } from '../driver.js';
import { serverDescriber } from '../server.js';
import { isVersion3, type Pool, type PostgresJsSql } from './connection.js';
import { HandlerSql } from './handler-sql.js';
import { Reservations } from './reservations.js';
import type { ReservedClient } from './reserved-client.js';

/** What `postgres()` of postgres.js returns. `Tx` is what its `begin` passes on. */
export interface PostgresJsPool<Tx> {
  reserve(): Promise<unknown>;
  begin(mode: string, work: (tx: Tx) => never): Promise<unknown>;
}

/** The answer to one statement, with each value as the server sent it. */
interface RawResult extends Array<(Buffer | null)[]> {
  count: number | null;
  columns?: { name: string; type: number }[] | null;
}

export function postgresJsDriver(pool: Pool): PostgresDriver<ReservedClient, PostgresJsSql> {
  assertReadable(pool);
  const reservations = new Reservations(pool);
  return {
    ...POSTGRES,
    pool,
    poolSize: pool.options.max,
    take: () => reservations.take(),
    release: (client, broken) =>
      broken
        ? client.destroy(new Error('the connection to Postgres was lost.'))
        : reservations.giveBack(client),
    coreOf: (client) => client.core,
    socketOf: (client) => client,
    describe: serverDescriber(),
    sessionOf: (client) => ({
      client,
      dialect: 'postgres',
      isTransaction: () => true,
      rows: async (sql, values) => rowsOf((await query(client, sql, values)).at(-1) as RawResult) as never[],
      run: async (sql, values) => (await query(client, sql, values)).at(-1)?.count ?? 0,
    }),
    queryAll: async (client, sql) =>
      (await query(client, sql)).filter(({ columns }) => columns?.length).map(rowsOf),
    guard: (client) => new HandlerSql(client, pool),
    watchForEnd(client) {
      client.hasEndedTransaction = false;
      return () => client.hasEndedTransaction;
    },
  };
}

/** Runs statements of ours, past the parsers and transforms that the app, or Drizzle, has set for its own rows. */
async function query(client: ReservedClient, sql: string, values: unknown[] = []): Promise<RawResult[]> {
  const text = withPlaceholders('postgres', sql);
  // `unsafe` names no prepared statement, so it works behind a pooler whatever `prepare` is.
  const made = client.sql.unsafe(text, untypedValues(client.sql, values)).raw();
  made.transform?.(false);
  const answer = (await client.send(made)) as RawResult | RawResult[];
  return 'count' in answer ? [answer] : answer;
}

function rowsOf(result: RawResult): Record<string, unknown>[] {
  const columns = (result.columns ?? []).map(({ name, type }) => ({
    name: snakeCase(name),
    parse: PARSERS[type] ?? String,
  }));
  // Version 3 leaves gaps after a statement that failed between two rows.
  return result.filter(Boolean).map((values) => {
    const row: Record<string, unknown> = {};
    for (const [at, { name, parse }] of columns.entries())
      row[name] = values[at] && parse(values[at].toString());
    return row;
  });
}

/** Undoes the driver's camel, pascal and kebab transforms, which version 3 cannot leave out. */
function snakeCase(name: string): string {
  return name.replace(/-|(?<=.)(?=[A-Z])/g, '_').toLowerCase();
}

function assertReadable(pool: Pool): void {
  const { column, row } = pool.options.transform;
  const sample = 'created_at';
  if (!isVersion3(pool) || (!row.from && snakeCase(column.from?.(sample) ?? sample) === sample)) return;
  throw invalid(
    "postgres.js 3 would apply this client's own row or column transform to the store's records. Use version 4, or give the store a client without it.",
  );
}
