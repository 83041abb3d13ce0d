import { invalid } from '../../../base/errors.js';
import { type ClientGuard, refusalAfterEnd, refuseRelease } from '../../../base/guarded-client.js';
import { ON_STATEMENT, type StatementListener } from '../../../ledger/front.js';
import { isQuery, type Pool, type PostgresJsSql, type Query } from './connection.js';
import type { ReservedClient } from './reserved-client.js';
import { endsTransaction, statementOf } from './statement-text.js';

/** The driver's members that only make parts of a statement. */
const BUILDERS = ['types', 'typed', 'json', 'array', 'identifier'];

/**
 * The `sql` that a handler gets, for the length of one transaction. It works as the one that `sql.begin` gives.
 *
 * A query of postgres.js is sent when it is awaited, and never if it is a fragment of another. So each is checked at
 * the moment that it is sent, and not when it is made.
 */
export class HandlerSql implements ClientGuard<PostgresJsSql> {
  readonly client: PostgresJsSql;
  failure: unknown;
  readonly #connection: ReservedClient;
  #listener: StatementListener | undefined;
  #savepoints = 0;
  #ended = false;

  constructor(connection: ReservedClient, pool: Pool) {
    const { sql } = connection;
    this.#connection = connection;
    const tx = (...args: unknown[]): unknown => this.#guarded(sql(...args));
    const unsafe = (text: string, ...rest: unknown[]): Query => this.#guarded(sql.unsafe(text, ...rest));
    const savepoint = (...args: unknown[]): Promise<unknown> => this.#savepoint(args);
    this.client = Object.assign(
      tx,
      Object.fromEntries(BUILDERS.map((name) => [name, Reflect.get(sql, name)])),
      {
        unsafe,
        savepoint,
        begin: savepoint,
        // The driver's own would read the file first, and then send it past our checks.
        file: (path: string, ...rest: unknown[]) =>
          unsafe(new TextDecoder().decode(process.getBuiltinModule('node:fs').readFileSync(path)), ...rest),
        notify: async (channel: string, payload: unknown) =>
          tx`SELECT pg_notify(${channel}, ${String(payload)})`,
        batch: sql.batch && ((queries: Query[]) => this.#guarded(sql.batch?.(queries))),
        cancel: Reflect.get(sql, 'cancel') as unknown,
        // Drizzle needs these to wrap a client.
        options: pool.options,
        release: refuseRelease,
        rollback: refuseEnding,
        prepare: refuseEnding,
        [ON_STATEMENT]: (listener: StatementListener) => void (this.#listener = listener),
      },
    ) as unknown as PostgresJsSql;
  }

  end(): void {
    this.#ended = true;
  }

  #guarded<Made>(made: Made): Made {
    // The members of the driver's function hold the driver's settings.
    if (isQuery(made)) made.handler = Object.assign((sent: Query) => this.#send(sent), made.handler);
    return made;
  }

  #send(query: Query): void {
    // Back in the pool, the connection may be in someone else's transaction.
    if (this.#ended) return query.reject(refusalAfterEnd(this.failure));
    // It would keep the connection from every other statement, ours included, for as long as it stayed open.
    if (query.cursorFn)
      return query.reject(
        invalid('cursor() does not work in this transaction. Use forEach(), or DECLARE and FETCH.'),
      );
    const { text, values } = statementOf(query);
    this.#listener?.(text, values);
    if (endsTransaction(text)) this.#connection.hasEndedTransaction = true;
    this.#connection.send(query).catch((error: unknown) => (this.failure ??= error));
  }

  /** Takes a function, a name and a function, or a template. */
  async #savepoint(args: unknown[]): Promise<unknown> {
    const { client, failure } = this;
    const work = Array.isArray(args[0])
      ? () => client(...args)
      : (args.at(-1) as (sql: PostgresJsSql) => unknown);
    const name = `retrysafe_${++this.#savepoints}`;
    await client.unsafe(`SAVEPOINT ${name}`);
    try {
      const made = work(client);
      const result = await (Array.isArray(made) ? Promise.all(made) : made);
      await client.unsafe(`RELEASE SAVEPOINT ${name}`);
      return result;
    } catch (error) {
      await client.unsafe(`ROLLBACK TO SAVEPOINT ${name}`);
      this.failure = failure;
      throw error;
    }
  }
}

function refuseEnding(): never {
  throw invalid('The ledger ends this transaction. To roll it back, throw from the handler.');
}
