/**
 * Takes one connection out of a pool of postgres.js, and holds all that we use of its private parts.
 *
 * It has no public way to say which connection it has lent, that one has closed, or to drop one. An empty query shows
 * us the connection behind it. Version 4 is a rewrite, so each version has its own function.
 */
import { setImmediate } from 'node:timers';
import { invalid } from '../../../base/errors.js';
import { isA } from '../../../base/realms.js';
import type { PostgresJsQueryable } from '../../../sql/drivers.js';

const MAX_TRIES = 3;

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

export function takeConnection(pool: Pool): Promise<HeldConnection> {
  return isVersion3(pool) ? takeFromVersion3(pool) : takeFromVersion4(pool);
}

async function takeFromVersion4(pool: Pool): Promise<HeldConnection> {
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

interface Version3Connection {
  /** While it is set, the pool leaves the connection alone. With `release`, also between transactions. */
  reserved: ((() => void) & { release: true }) | null;
  onclose: ((error: unknown) => void) | null;
  execute(query: Query): unknown;
  terminate(): void;
}

/**
 * It takes the connection as the driver's own `begin` does. Its `reserve` cannot be used: that never answers under
 * `fetch_types: false`, and each time a connection closes it forgets a caller or loses a place in the pool.
 */
async function takeFromVersion3(pool: Pool): Promise<HeldConnection> {
  for (let tries = 1; tries <= MAX_TRIES; tries++) {
    const taken = await greetInVersion3(pool).catch((error: { severity?: unknown }) => {
      // Its first query on a new connection gets the error with which the server closed the one before.
      if (error.severity !== 'FATAL' || tries === MAX_TRIES) throw error;
    });
    if (taken) return taken;
  }
  throw new Error('its pipelines are full. Raise max_pipeline.');
}

/** Resolves to nothing if our query filled a pipeline, in which case the driver does not show its connection. */
function greetInVersion3(pool: Pool): Promise<HeldConnection | undefined> {
  return new Promise((resolve, reject) => {
    let taken: HeldConnection | undefined;
    /** Returns false, which stops the pool from sending other queries behind ours. */
    const onexecute = (connection: Version3Connection): false => {
      taken = holdInVersion3(pool, connection, greeting);
      if (greeting.active) resolve(taken);
      return false;
    };
    const greeting = pool.unsafe('', [], { onexecute });
    // Behind other people's queries, ours is still waiting for a connection.
    greeting.then(() => resolve(taken), reject);
  });
}

function holdInVersion3(pool: Pool, connection: Version3Connection, greeting: Query): HeldConnection {
  let isOurs = true;
  connection.reserved = Object.assign(() => {}, { release: true as const });
  const closed = new Promise<never>((_resolve, reject) => {
    connection.onclose = (error) => {
      isOurs = false;
      reject(error);
    };
  });
  closed.catch(() => {});
  const leave = (lastAct: () => void): void => {
    if (!isOurs) return;
    isOurs = false;
    connection.reserved = connection.onclose = null;
    lastAct();
  };
  const send = (query: Query): void => {
    // A closed connection has no socket, and a query would end the process. Later it has someone else's.
    if (isOurs) connection.execute(query);
    else query.reject(new Error('the connection to Postgres was lost.'));
  };
  return {
    sql: pool,
    backend: greeting.state as PostgresJsBackend,
    greeting,
    closed,
    send,
    // The pool takes a connection back when it has answered a query.
    release: () =>
      leave(() => {
        const farewell = pool.unsafe('');
        farewell.executed = true;
        farewell.catch(() => {});
        connection.execute(farewell);
      }),
    // What it has buffered is written in the next event-loop turn. If that were cancelled, it would never write again.
    destroy: () => void setImmediate(() => leave(() => connection.terminate())),
  };
}
