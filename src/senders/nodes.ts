import { digest } from '../base/digest.js';
import { invalid, messageOf } from '../base/errors.js';
import { readDocument, rewriteDocument } from '../ledger/front.js';
import type { BatchRequest } from '../rpc/client.js';
import type { RpcError } from '../rpc/errors.js';
import type { RpcUrl } from '../rpc/options.js';
import { ChainNode, isAnswer } from './node.js';
import type { SenderSettings } from './options.js';

const AVOID_MS = 5000;

/** How to ask a node which network it is on. */
export interface NetworkCheck {
  method: string;
  nameOf(result: string): string;
  /** The network that the user named, if any. */
  expected?: string;
  /** The option that names it, for error messages. */
  option: string;
}

/** The endpoints of one network. Nothing is believed from one that is on another. */
export class Nodes {
  readonly #all: ChainNode[];
  readonly #check: NetworkCheck;
  readonly #ledger: SenderSettings['ledger'];
  #network: string | undefined;
  #turn = 0;

  constructor(urls: readonly RpcUrl[], { ledger, requestTimeoutMs }: SenderSettings, check: NetworkCheck) {
    const attempts = urls.length > 1 ? 2 : 4;
    this.#all = urls.map((url) => new ChainNode(url, requestTimeoutMs, attempts));
    this.#check = check;
    this.#ledger = ledger;
    this.#network = check.expected;
  }

  /**
   * The network that the user named, or else the one that all the endpoints agree on. While some are down, the rest may
   * be the wrong ones, so they are believed only if the ledger remembers that all once gave the same answer.
   */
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
    const name = names[0] as string;
    if (this.#all.length > 1) await this.#confirm(name, names.length === this.#all.length);
    this.#network ??= name;
    return this.#network;
  }

  async #confirm(network: string, isUnanimous: boolean): Promise<void> {
    const key = digest(JSON.stringify(this.#all.map((node) => node.id).sort()));
    const document = { kind: 'retrysafe:network', key };
    const agreed = await this.#ledger.use(({ records }) =>
      isUnanimous ? rewriteDocument(records, document, () => network) : readDocument(records, document),
    );
    if (agreed === network) return;
    const silent = this.#all.filter((node) => !node.network).map((node) => node.origin);
    throw new Error(
      `nothing confirms ${network} while ${silent.join(', ')} is down. Set ${this.#check.option}`,
    );
  }

  /**
   * Resolves as `read` does, if `node` is on our network. A URL may be pointed at another network at any time, so the
   * network is asked for with every read, in the same HTTP request.
   */
  async verified<T>(node: ChainNode, read: Promise<T>): Promise<T> {
    const [name] = await Promise.all([this.#ask(node), read.catch(() => {})]);
    if (name !== this.#network) throw new Error(`${node.origin} is on ${name}, not ${this.#network}.`);
    return read;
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

  /**
   * Gives signed bytes to each endpoint in turn, until one takes them or gives an answer that `isVerdict` on them. Any
   * other refusal may be the provider's own. Resolves to the error, if there was one.
   */
  async broadcast(
    { method, params, operationId }: BatchRequest & { params: unknown[] },
    to?: ChainNode,
    isVerdict?: (message: string) => boolean,
  ): Promise<RpcError | undefined> {
    const send = async (node: ChainNode): Promise<undefined> => {
      if (node.network !== this.#network) await this.verified(node, Promise.resolve());
      await node.write(operationId, method, ...params);
      return undefined;
    };
    const nodes = to ? [to, ...this.#all.filter((node) => node !== to)] : this.#all;
    const isFinal = (error: unknown): boolean => isAnswer(error) && !!isVerdict?.(error.rpc.message);
    return this.#try(nodes, send, isFinal).catch((error: RpcError | AggregateError) =>
      error instanceof AggregateError ? ((error.errors.find(isAnswer) ?? error) as RpcError) : error,
    );
  }

  async close(): Promise<void> {
    await Promise.all(this.#all.map((node) => node.close()));
  }

  async #ask(node: ChainNode): Promise<string> {
    node.network = this.#check.nameOf(await node.read(this.#check.method));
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
