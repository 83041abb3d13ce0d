/** Calls to functions that run in a worker thread. This file has both ends. */
import { type MessagePort, parentPort, Worker } from 'node:worker_threads';
import { type ErrorCode, messageOf, RetrysafeError } from '../../base/errors.js';

type ThreadMethods = Record<string, (...values: never[]) => unknown>;
type ThreadCall = [method: string, values: unknown[]];
/** A copy of an error would lose its code, by which the ledger tells an unfit store from one bad write. */
type ThreadReply = { value: unknown } | { message: string; code: ErrorCode | undefined };

/**
 * The calling end. The worker starts with the first call, and keeps the process alive only while a call is out. If it
 * dies, so does the process, as it would have if the same code had run on the main thread.
 */
export class Thread<Offered extends ThreadMethods> {
  readonly #script: URL;
  readonly #workerData: unknown;
  /** Replies come in the order of their calls. */
  readonly #waiting: ((reply: ThreadReply) => void)[] = [];
  #worker: Worker | undefined;

  constructor(script: URL, workerData?: unknown) {
    this.#script = script;
    this.#workerData = workerData;
  }

  /** The values are copied, except for the buffers in `transfer`, which this thread loses. */
  call<Name extends keyof Offered & string>(
    method: Name,
    values: Parameters<Offered[Name]>,
    transfer?: ArrayBuffer[],
  ): Promise<Awaited<ReturnType<Offered[Name]>>> {
    return new Promise((resolve, reject) => {
      const worker = (this.#worker ??= this.#start());
      worker.postMessage([method, values] satisfies ThreadCall, transfer);
      if (this.#waiting.length === 0) worker.ref();
      this.#waiting.push((reply) => {
        if ('value' in reply) resolve(reply.value as never);
        else reject(reply.code ? new RetrysafeError(reply.code, reply.message) : new Error(reply.message));
      });
    });
  }

  #start(): Worker {
    const worker = new Worker(this.#script, { workerData: this.#workerData });
    return worker.on('message', (reply: ThreadReply) => {
      this.#waiting.shift()?.(reply);
      if (this.#waiting.length === 0) worker.unref();
    });
  }
}

/** The worker's end. Calls run one at a time, so a write that waits for a lock is not overtaken by the next. */
export function offer(methods: ThreadMethods): void {
  const port = parentPort as MessagePort;
  const answer = async ([method, values]: ThreadCall): Promise<ThreadReply> => {
    try {
      return { value: await methods[method]?.(...(values as never[])) };
    } catch (error) {
      return { message: messageOf(error), code: error instanceof RetrysafeError ? error.code : undefined };
    }
  };
  let last = Promise.resolve();
  port.on('message', (call: ThreadCall) => {
    last = last.then(async () => port.postMessage(await answer(call)));
  });
}
