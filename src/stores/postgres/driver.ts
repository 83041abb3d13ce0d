import type { Socket } from 'node:net';
import { type ClientGuard, GuardedClient, observing } from '../../base/guarded-client.js';
import { fromPg, type PgQueryable } from '../../sql/drivers.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import type { Driver, Emitter } from '../relational/pooled-connection.js';
import { serverDescriber } from './server.js';

export interface PgClient extends PgQueryable, Emitter {
  release(destroy?: boolean): void;
}

/** A `Pool` of `pg`. */
export interface PgPool<Client extends PgClient = PgClient> extends Emitter {
  readonly options?: { max?: number };
  connect(): Promise<Client>;
  /** Declared so that `Client` is inferred from the overload above. */
  connect(callback: never): void;
}

/** What differs between `pg` and postgres.js. `Tx` is what a handler gets. */
export interface PostgresDriver<Client, Tx = Client> extends Driver<Client> {
  /** Runs several statements in one round trip. Resolves to the rows of each that has columns. */
  queryAll(client: Client, sql: string): Promise<unknown[][]>;
  guard(client: Client): ClientGuard<Tx>;
  /**
   * Watches an open transaction. Returns a function that stops watching, and says whether the transaction has ended
   * meanwhile, even if another has begun since.
   */
  watchForEnd(client: Client): () => boolean;
}

/** The part of a driver that depends on the server alone. */
export const POSTGRES = {
  name: 'Postgres',
  isReadOnly: (error: unknown): boolean => hasSqlCode(error, '25006'),
  isRefusal(error: unknown): boolean {
    const { code, severity } = error as { code?: unknown; severity?: unknown };
    // Class 08 is a lost connection, also as PgBouncer reports it, and 57P a server that is going down.
    return severity !== undefined && typeof code === 'string' && !/^(?:08|57P|25P0[34]|XX)/.test(code);
  },
};

export function pgDriver<Client extends PgClient>(pool: PgPool<Client>): PostgresDriver<Client> {
  return {
    ...POSTGRES,
    pool,
    poolSize: pool.options?.max ?? 10,
    take: () => takeFrom(pool),
    release: (client, broken) => client.release(broken),
    coreOf: (client) => client,
    socketOf: (client) => (client as { connection?: { stream: Socket } }).connection?.stream,
    isBusy: (client) => (client as { readyForQuery?: boolean }).readyForQuery === false,
    describe: serverDescriber(),
    sessionOf: (client) => fromPg({ query: (text, values) => queryAsIs(client, text, values) }),
    async queryAll(client, sql) {
      const results = (await queryAsIs(client, sql)) as unknown as { fields: unknown[]; rows: unknown[] }[];
      return results.filter(({ fields }) => fields.length > 0).map(({ rows }) => rows);
    },
    guard(client) {
      const guard: ClientGuard<Client> = new GuardedClient(
        client,
        observing((error) => (guard.failure ??= error)),
      );
      return guard;
    },
    watchForEnd,
  };
}

/**
 * The packet that completes a connection may also end it. The client then reports its error before a promise could
 * reach us, and with no listener that ends the process. Its first statement fails instead.
 */
function takeFrom<Client extends PgClient>(pool: PgPool<Client>): Promise<Client> {
  const ignore = (): void => {};
  return new Promise<Client>((resolve, reject) => {
    const onClient = (error: Error | undefined, client: Client): void => {
      if (error) return reject(error);
      client.on('error', ignore);
      resolve(client);
    };
    pool.connect(onClient as never);
  }).then((client) => {
    client.off('error', ignore);
    return client;
  });
}

type Parser = (text: string) => unknown;

/** For boolean, bytea, bigint, smallint, integer and text. An app may have given its driver other parsers for its own rows. */
export const PARSERS: Record<number, Parser> = {
  16: (text) => text === 't',
  17: parseBytea,
  20: String,
  21: Number,
  23: Number,
  25: String,
};

/** Runs a statement of ours, with our own type parsers. */
function queryAsIs(client: PgClient, text: string, values?: unknown[]): ReturnType<PgClient['query']> {
  const getTypeParser = (oid: number): Parser =>
    PARSERS[oid] ?? (client as unknown as { getTypeParser(oid: number): Parser }).getTypeParser(oid);
  return client.query({ text, values, types: { getTypeParser } } as never);
}

/** In either format of `bytea_output`. */
function parseBytea(text: string): Buffer {
  if (text.startsWith('\\x')) return Buffer.from(text.slice(2), 'hex');
  const unescape = (_: string, code: string): string =>
    code === '\\' ? code : String.fromCharCode(Number.parseInt(code, 8));
  return Buffer.from(text.replace(/\\(\\|\d{3})/g, unescape), 'latin1');
}

/** The part of a client of `pg` that tells of each message from the server. It is not public, and pg-native lacks it. */
interface ServerMessages {
  on(event: string, listener: (message: { text?: string; status?: string }) => void): unknown;
  off(event: string, listener: (message: never) => void): unknown;
}

function watchForEnd(client: PgClient): () => boolean {
  const own = client as { connection?: ServerMessages; getTransactionStatus?(): string | null };
  const events = ['commandComplete', 'readyForQuery'];
  let hasEnded = false;
  const listener = ({ text, status }: { text?: string; status?: string }): void => {
    hasEnded ||= text === 'COMMIT' || status === 'I';
  };
  for (const event of events) own.connection?.on(event, listener);
  return () => {
    for (const event of events) own.connection?.off(event, listener);
    // A client that cannot say may have ended it.
    return own.connection ? hasEnded : !['T', 'E'].includes(own.getTransactionStatus?.() ?? '');
  };
}
