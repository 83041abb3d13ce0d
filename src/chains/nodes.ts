import { invalid, messageOf } from '../base/errors.js';
import type { RpcError } from '../rpc/errors.js';
import { assertUrls, type RpcUrl } from '../rpc/options.js';
import { ChainNode, isAnswer } from './node.js';

const AVOID_MS = 5000;

/** How to ask a node which network it is on. */
export interface NetworkCheck {
  method: string;
  nameOf(result: string): string;
  /** If the user has said. */
  expected?: string;
  /** The option with which they can. */
  option: string;
}

/** The endpoints of one network. Nothing is believed from one that is on another. */
export class Nodes {
  readonly #all: ChainNode[];
  readonly #check: NetworkCheck;
  #network: string | undefined;
  #turn = 0;

  constructor(urls: readonly RpcUrl[], timeoutMs: number, check: NetworkCheck) {
    const attempts = assertUrls(urls).length > 1 ? 2 : 4;
    this.#all = urls.map((url) => new ChainNode(url, timeoutMs, attempts));
    this.#check = check;
    this.#network = check.expected;
  }

  /** The one that was named, or else the one that all the endpoints which answer agree on. */
  async network(): Promise<string> {
    if (this.#network) return this.#network;
    const answers = await Promise.allSettled(this.#all.map((node) => this.#ask(node)));
    const names = answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : []));
    if (names.length === 0) throw (answers[0] as PromiseRejectedResult).reason;
    if (new Set(names).size > 1) {
      const list = this.#all
        .filter((node) => node.network)
        .map((node) => `${node.origin} on ${node.network}`);
      throw invalid(
        `The endpoints disagree: ${list.join(', ')}. Correct urls, or set ${this.#check.option}.`,
      );
    }
    this.#network ??= names[0] as string;
    return this.#network;
  }

  /**
   * What `reading` gives, if `node` is on our network now. A URL can come to lead elsewhere, so each reading asks,
   * in the same HTTP request.
   */
  async verified<T>(node: ChainNode, reading: Promise<T>): Promise<T> {
    const [name] = await Promise.all([this.#ask(node), reading.catch(() => {})]);
    if (name !== this.#network) throw new Error(`${node.origin} is on ${name}, not ${this.#network}.`);
    return reading;
  }

  /** Tries `work` on each endpoint, in order of preference, until it is done or throws something `final`. */
  first<T>(work: (node: ChainNode) => Promise<T>, final?: (error: unknown) => boolean): Promise<T> {
    return this.#try(this.#all, work, final);
  }

  /** The same, starting from the next endpoint each time, so that one which lags or is pruned holds nothing up. */
  next<T>(work: (node: ChainNode) => Promise<T>): Promise<T> {
    const at = this.#turn++ % this.#all.length;
    return this.#try([...this.#all.slice(at), ...this.#all.slice(0, at)], work);
  }

  /** Gives signed bytes to the first endpoint that answers. Resolves to the error, if there was one. */
  async broadcast(
    to: ChainNode | undefined,
    operationId: string | undefined,
    method: string,
    ...params: unknown[]
  ): Promise<RpcError | undefined> {
    const send = async (node: ChainNode): Promise<undefined> => {
      if (node.network !== this.#network) await this.verified(node, Promise.resolve());
      await node.write(operationId, method, ...params);
      return undefined;
    };
    const nodes = to ? [to, ...this.#all.filter((node) => node !== to)] : this.#all;
    return this.#try(nodes, send, isAnswer).catch((error: RpcError) => error);
  }

  async close(): Promise<void> {
    await Promise.all(this.#all.map((node) => node.close()));
  }

  async #ask(node: ChainNode): Promise<string> {
    node.network = this.#check.nameOf(await node.share(this.#check.method));
    return node.network;
  }

  async #try<T>(
    nodes: ChainNode[],
    work: (node: ChainNode) => Promise<T>,
    final?: (error: unknown) => boolean,
  ): Promise<T> {
    const avoided = (node: ChainNode): number => Number(node.avoidUntil > performance.now());
    const errors: unknown[] = [];
    for (const node of nodes.toSorted((a, b) => avoided(a) - avoided(b))) {
      try {
        return await work(node);
      } catch (error) {
        if (final?.(error)) throw error;
        node.avoidUntil = performance.now() + AVOID_MS;
        errors.push(error);
      }
    }
    throw errors.length === 1 ? errors[0] : new AggregateError(errors, errors.map(messageOf).join(' '));
  }
}
