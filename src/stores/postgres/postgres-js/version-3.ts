/** Takes one connection out of a pool of postgres.js 3, and keeps the pool whole when its socket closes. */
import { setImmediate } from 'node:timers';
import type { HeldConnection, Pool, PostgresJsBackend, Query } from './connection.js';

const MAX_TRIES = 3;

interface Connection {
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
export async function takeFromVersion3(pool: Pool): Promise<HeldConnection> {
  for (let tries = 1; tries <= MAX_TRIES; tries++) {
    const taken = await greet(pool).catch((error: { severity?: unknown }) => {
      // Its first query on a new connection gets the error with which the server closed the one before.
      if (error.severity !== 'FATAL' || tries === MAX_TRIES) throw error;
    });
    if (taken) return taken;
  }
  throw new Error('its pipelines are full. Raise max_pipeline.');
}

/** Resolves to nothing if our query filled a pipeline, in which case the driver does not show its connection. */
function greet(pool: Pool): Promise<HeldConnection | undefined> {
  return new Promise((resolve, reject) => {
    let taken: HeldConnection | undefined;
    /** Returns false, which stops the pool from sending other queries behind ours. */
    const onexecute = (connection: Connection): false => {
      taken = hold(pool, connection, greeting);
      if (greeting.active) resolve(taken);
      return false;
    };
    const greeting = pool.unsafe('', [], { onexecute });
    greeting.executed = true;
    writeAtOnce(() => greeting.handler(greeting));
    // Behind other people's queries, ours is still waiting for a connection.
    greeting.then(() => resolve(taken), reject);
  });
}

function hold(pool: Pool, connection: Connection, greeting: Query): HeldConnection {
  let isOurs = true;
  connection.reserved = Object.assign(() => {}, { release: true as const });
  const closed = new Promise<never>((_resolve, reject) => {
    connection.onclose = (error) => {
      isOurs = false;
      reject(error);
      // Fails what was sent after the socket's error, which would otherwise wait for the next socket's answers.
      connection.terminate();
    };
  });
  closed.catch(() => {});
  const leave = (lastAct: () => void): void => {
    if (!isOurs) return;
    isOurs = false;
    connection.reserved = connection.onclose = null;
    lastAct();
  };
  const execute = (query: Query): void => writeAtOnce(() => connection.execute(query));
  const send = (query: Query): void => {
    // A closed connection has no socket, and a query would end the process. Later it has someone else's.
    if (isOurs) execute(query);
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
        execute(farewell);
      }),
    // The second half of a query may be held back until the next event-loop turn. If that were cancelled, it would never write again.
    destroy: () => void setImmediate(() => leave(() => connection.terminate())),
  };
}

/**
 * Calls `send`, and has the driver write to its socket before we return.
 *
 * The driver holds back a short write with `setImmediate`. If the socket closes first, it cancels that but goes on
 * waiting for it, so that place in the pool cannot connect again for minutes. It has no call that flushes.
 */
function writeAtOnce(send: () => void): void {
  const original = globalThis.setImmediate;
  let flush: (() => void) | undefined;
  const intercept = (callback: (...args: unknown[]) => void, ...args: unknown[]): NodeJS.Immediate => {
    const immediate = original(callback, ...args);
    // Writing is the last thing that the driver does with a query.
    flush = () => {
      clearImmediate(immediate);
      callback(...args);
    };
    return immediate;
  };
  Reflect.set(globalThis, 'setImmediate', intercept);
  try {
    send();
  } finally {
    Reflect.set(globalThis, 'setImmediate', original);
  }
  flush?.();
}
