/**
 * Takes one connection out of a pool of postgres.js, and names all that we use of its private parts.
 *
 * It has no public way to say which connection it has lent, that one has closed, or to drop one. An empty query shows
 * us the connection behind it. Version 4 is a rewrite, so `version-3.ts` does the same for the one before.
 */
import { invalid } from '../../../base/errors.js';
import { isA } from '../../../base/realms.js';
import type { PostgresJsQueryable } from '../../../sql/drivers.js';

/** A statement that is sent when it is first awaited, and otherwise can be a fragment of another. */
export interface Query extends Promise<unknown> {
  strings: readonly string[];
  args: unknown[];
  /** Sends it. */
  handler: (query: Query) => void;
  executed: boolean;
  /** The server has nothing ahead of it. */
  active: boolean;
  /** The server's process, once the query has been sent. */
  state: PostgresJsBackend | null;
  cursorFn?: unknown;
  reject(error: unknown): void;
  raw(): Query;
  /** These three are in version 4 only. */
  transform?(isOn: false): void;
  parts?: Query[];
  connection?: { lease: { closed: Promise<never> }; destroy(error: Error): void };
}

export interface PostgresJsBackend {
  pid: number;
  secret: number;
}

export interface PostgresJsSql extends PostgresJsQueryable {
  (...args: unknown[]): unknown;
  unsafe(text: string, ...valuesAndOptions: unknown[]): Query;
  batch?(queries: Query[]): Query;
}

export interface Pool extends PostgresJsSql {
  options: {
    max: number;
    transform: { column: { from?: (name: string) => string }; row: { from?: unknown } };
  };
  reserve(): Promise<PostgresJsSql & { release(): void }>;
}

export interface HeldConnection {
  /** Makes the queries to send on it. */
  sql: PostgresJsSql;
  /** Version 3 overwrites this object when it connects again. */
  backend: PostgresJsBackend;
  /** The empty query, which may still be out. */
  greeting: Promise<unknown>;
  /** Rejects once the connection has closed. Nothing may be done with it after that. */
  closed: Promise<never>;
  send(query: Query): void;
  release(): void;
  destroy(error: Error): void;
}

export function isQuery(value: unknown): value is Query {
  return isA(value, 'Promise') && 'strings' in value;
}

export function isVersion3(pool: Pool): boolean {
  return !pool.batch;
}

export async function takeFromVersion4(pool: Pool): Promise<HeldConnection> {
  const reserved = await pool.reserve();
  const greeting = reserved.unsafe('');
  const send = greeting.handler;
  greeting.executed = true;
  send(greeting);
  greeting.catch(() => {});
  // By now it has been written. Whoever takes the connection waits for the answer, with a timeout.
  await Promise.resolve();
  const connection = greeting.connection;
  if (!connection) {
    reserved.release();
    await greeting;
    throw invalid('This release of postgres.js is not supported. Use 3.4 or 4.4.');
  }
  return {
    sql: reserved,
    backend: greeting.state as PostgresJsBackend,
    greeting,
    closed: connection.lease.closed,
    send,
    release: () => reserved.release(),
    destroy(error) {
      connection.destroy(error);
      reserved.release();
    },
  };
}
