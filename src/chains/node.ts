import { randomUUID } from 'node:crypto';
import { type BatchRequest, createRpcClient, type RpcClient } from '../rpc/client.js';
import type { RpcError, RpcErrorObject } from '../rpc/errors.js';
import type { RpcUrl } from '../rpc/options.js';

const BATCH_SIZE = 50;

interface Read extends BatchRequest {
  resolve(result: never): void;
  reject(error: unknown): void;
}

/** One endpoint. A proof is made of several answers, and they must all come from the same one. */
export class ChainNode {
  readonly origin: string;
  /** What it last said that it is on. */
  network: string | undefined;
  avoidUntil = 0;
  readonly #client: RpcClient;
  readonly #reads: Read[] = [];
  readonly #shared = new Map<string, Promise<unknown>>();

  constructor(url: RpcUrl, timeout: number, attempts: number) {
    this.#client = createRpcClient({ urls: [url], timeout, attempts, batchSize: BATCH_SIZE });
    this.origin = new URL(typeof url === 'object' && 'url' in url ? url.url : url).origin;
  }

  /** The reads of one turn of the event loop share HTTP requests. */
  read<T>(method: string, ...params: unknown[]): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#reads.push({ method, params, resolve, reject }) === 1) setImmediate(() => this.#flush());
    });
  }

  /** As `read`, but those who ask the same while it is out share the answer. */
  share<T>(method: string, ...params: unknown[]): Promise<T> {
    const question = method + JSON.stringify(params);
    let answer = this.#shared.get(question);
    if (!answer) {
      answer = this.read(method, ...params).finally(() => this.#shared.delete(question));
      this.#shared.set(question, answer);
    }
    return answer as Promise<T>;
  }

  write<T>(operationId: string | undefined, method: string, ...params: unknown[]): Promise<T> {
    // Each send has an id of its own, or an endpoint that honours keys would replay the first answer for ever.
    const id = operationId && `${operationId}.${randomUUID().slice(0, 8)}`;
    return this.#client.call(method, params, { operationId: id });
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  #flush(): void {
    while (this.#reads.length > 0) {
      const reads = this.#reads.splice(0, BATCH_SIZE);
      const settle = (result: PromiseSettledResult<never>, index: number): void =>
        result.status === 'fulfilled'
          ? reads[index]?.resolve(result.value)
          : reads[index]?.reject(result.reason);
      this.#client.batch<never>(reads).then(
        (results) => results.forEach(settle),
        (error: unknown) => reads.forEach((read) => read.reject(error)),
      );
    }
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
