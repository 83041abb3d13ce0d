import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { digest } from '../base/digest.js';
import { type BatchRequest, createRpcClient, type RpcClient } from '../rpc/client.js';
import type { RpcError, RpcErrorObject } from '../rpc/errors.js';
import type { RpcUrl } from '../rpc/options.js';

const BATCH_SIZE = 50;

/** One endpoint. A proof is made of several answers, and they must all come from the same one. */
export class ChainNode {
  readonly origin: string;
  /** Tells it from other endpoints, and shows nothing of a key in its URL. */
  readonly id: string;
  /** What it last said that it is on. */
  network: string | undefined;
  avoidUntil = 0;
  readonly #client: RpcClient;
  /** The reads that will leave at the end of this turn of the event loop, by their method and parameters. */
  #gathering:
    | { requests: Map<string, BatchRequest>; results: Promise<PromiseSettledResult<unknown>[]> }
    | undefined;

  constructor(url: RpcUrl, timeout: number, attempts: number) {
    this.#client = createRpcClient({ urls: [url], timeout, attempts, batchSize: BATCH_SIZE });
    const { origin, href } = new URL(typeof url === 'object' && 'url' in url ? url.url : url);
    this.origin = origin;
    this.id = digest(href);
  }

  /**
   * The reads of one turn of the event loop share HTTP requests, and identical ones share an answer. None joins a
   * request that has left, so an answer is never older than its question.
   */
  async read<T>(method: string, ...params: unknown[]): Promise<T> {
    if (!this.#gathering || this.#gathering.requests.size === BATCH_SIZE) {
      const requests = new Map<string, BatchRequest>();
      const results = nextTurn().then(() => {
        this.#gathering = undefined;
        return this.#client.batch([...requests.values()]);
      });
      this.#gathering = { requests, results };
    }
    const { requests, results } = this.#gathering;
    const question = method + JSON.stringify(params);
    const at = [...requests.set(question, { method, params }).keys()].indexOf(question);
    const result = (await results)[at] as PromiseSettledResult<T>;
    if (result.status === 'rejected') throw result.reason;
    return result.value;
  }

  write<T>(operationId: string | undefined, method: string, ...params: unknown[]): Promise<T> {
    // Each send has an id of its own, or an endpoint that honours keys would replay the first answer for ever.
    const id = operationId && `${operationId}.${randomUUID().slice(0, 8)}`;
    return this.#client.call(method, params, { operationId: id });
  }

  close(): Promise<void> {
    return this.#client.close();
  }
}

/** Whether the node itself said no, as opposed to the network or a rate limit. */
export function isAnswer(error: unknown): error is RpcError & { rpc: RpcErrorObject } {
  const { rpc, status = 0 } = (error ?? {}) as Partial<RpcError>;
  return rpc !== undefined && (status < 300 || status === 400) && rpc.code !== -32005 && rpc.code !== 429;
}

/** Undefined where the node cannot answer, such as for a method that it lacks or a block that it has pruned. */
export function unlessRefused<T>(read: Promise<T>): Promise<T | undefined> {
  return read.catch((error: unknown) => {
    if (isAnswer(error)) return undefined;
    throw error;
  });
}
