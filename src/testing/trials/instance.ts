/** One instance of the app in a trial: what its code is given, and its restart after a crash. */

import { createServer, type RequestListener } from 'node:http';
import { invalid } from '../../base/errors.js';
import { listenOn } from '../../base/listen.js';
import { callback, objectOrFunction, text } from '../../base/options.js';
import type { Ledger } from '../../ledger/front.js';
import type { SqliteDatabase } from '../../sql/drivers.js';
import type { Process } from './process.js';
import { sqliteUntil } from './process-store.js';
import { interceptCalls } from './remote.js';
import type { TrialRun } from './trial-run.js';

type HttpHandler = (...args: Parameters<RequestListener>) => unknown;

/** What one process of your app is built from. */
export interface AppContext<Client = SqliteDatabase> {
  ledger: Ledger<Client>;
  /** The trial's database, for as long as the process lives. Its statements are synchronous, and so are no points for faults. */
  database: SqliteDatabase;
  /**
   * Connects this process to another system: a function, or an object of async methods. Each call is then a point
   * for faults, and none is made after a crash.
   */
  remote: <T extends object>(name: string, system: T) => T;
  /** Serves a handler of `node:http`, such as an Express app, for as long as the process lives. Resolves to its URL. */
  serve: (handler: HttpHandler) => Promise<string>;
  /** Aborts when the process crashes, or the trial ends. Stop your own timers with it. */
  signal: AbortSignal;
}

export type StartApp<App, Client = unknown> = (context: AppContext<Client>) => App | Promise<App>;

export interface Running<App> {
  app: App;
  process: Process;
}

export class Instance<App> {
  /** After a crash, the process that takes its place. */
  running: Promise<Running<App>>;
  readonly #run: TrialRun;
  readonly #startApp: StartApp<App>;

  constructor(run: TrialRun, startApp: StartApp<App>) {
    this.#run = run;
    this.#startApp = startApp;
    this.running = run.busyWith('the start of the app', this.#start());
  }

  async #start(): Promise<Running<App>> {
    const run = this.#run;
    const [process, ledger] = await run.cluster.startProcess();
    process.onCrash = () => {
      this.running = run.busyWith('the restart of the app', this.#start());
      this.running.catch((error: unknown) => run.abort(error));
    };
    const app = await this.#startApp({
      ledger,
      database: sqliteUntil(process.signal, run.cluster.database),
      signal: process.signal,
      serve: (handler) => process.whileAlive(() => serve(handler, process.signal)),
      remote: (name, system) => {
        objectOrFunction(system, 'The second argument of remote');
        return interceptCalls(text(name, 'The name of a remote'), system, (point, method) =>
          this.#callRemote(process, point, method),
        );
      },
    });
    process.hasStarted = true;
    return { app, process };
  }

  #callRemote(process: Process, point: string, method: () => unknown): Promise<unknown> {
    const perform = async (): Promise<unknown> => {
      const result = method() as PromiseLike<unknown> | undefined;
      if (typeof result?.then === 'function') return this.#run.busyWith(point, Promise.resolve(result));
      // Its caller would take our promise for the value, so whatever the trial then showed would be false.
      const message = `${point} returned no promise. Only a call that is awaited can be cut off, so make it async.`;
      this.#run.abort(invalid(message));
      return result;
    };
    return process.send({ points: [point], perform });
  }
}

async function serve(handler: HttpHandler, signal: AbortSignal): Promise<string> {
  const server = createServer(callback<RequestListener>()(handler, 'The argument of serve'));
  const close = (): void => server.close().closeAllConnections();
  const url = await listenOn(server, '127.0.0.1', 0);
  if (signal.aborted) close();
  else signal.addEventListener('abort', close);
  return url;
}
