import { type ChainNode, unlessRefused } from '../node.js';
import type { Market } from './fees.js';
import { type Hex, toHex } from './hex.js';

export interface EvmBlock<Transaction = Hex> {
  number: Hex;
  hash: Hex;
  parentHash: Hex;
  gasLimit: Hex;
  baseFeePerGas?: Hex | null;
  transactions: Transaction[];
}

export interface MinedTransaction {
  hash: Hex;
  from: Hex;
  nonce: Hex;
  to?: Hex | null;
  value: Hex;
  input: Hex;
  authorizationList?: { nonce: Hex }[] | null;
}

export interface Receipt {
  transactionHash: Hex;
  blockNumber: Hex | null;
  blockHash: Hex | null;
  status?: Hex;
  contractAddress?: Hex | null;
  gasUsed: Hex;
  effectiveGasPrice?: Hex | null;
  logs: { address: Hex; topics: Hex[]; data: Hex; logIndex: Hex }[];
  /** These four come from OP Stack chains. */
  l1Fee?: Hex | null;
  operatorFeeScalar?: Hex | null;
  operatorFeeConstant?: Hex | null;
  daFootprintGasScalar?: Hex | null;
}

/** The chain as one node shows it in one pass. Nothing is asked twice, and undefined means that the node cannot say. */
export class ChainView {
  readonly node: ChainNode;
  readonly address: Hex;
  readonly #asked = new Map<string, Promise<unknown>>();

  constructor(node: ChainNode, address: Hex) {
    this.node = node;
    this.address = address;
  }

  async head(): Promise<EvmBlock> {
    const head = await this.#ask<EvmBlock>('eth_getBlockByNumber', 'latest', false);
    if (!head) throw new Error(`${this.node.origin} has no latest block.`);
    return head;
  }

  block(at: number | 'finalized'): Promise<EvmBlock | undefined> {
    return this.#ask('eth_getBlockByNumber', at === 'finalized' ? at : toHex(at), false);
  }

  wholeBlock(at: number): Promise<EvmBlock<MinedTransaction> | undefined> {
    return this.#ask('eth_getBlockByNumber', toHex(at), true);
  }

  /** How many of the account's nonces were used by the end of that block. */
  async count(at: number): Promise<number | undefined> {
    const count = await this.#ask<Hex>('eth_getTransactionCount', this.address, toHex(at));
    return count === undefined ? undefined : Number(count);
  }

  /** The first nonce that is neither mined nor ready in the pool. Asked anew each time. */
  async pendingCount(): Promise<number> {
    return Number(BigInt(await this.node.read<Hex>('eth_getTransactionCount', this.address, 'pending')));
  }

  /** What a contract would answer the account. Throws if it reverts, or the node cannot say. */
  call(to: Hex, data: Hex, at?: number): Promise<Hex> {
    return this.node.read(
      'eth_call',
      { from: this.address, to, data },
      at === undefined ? 'latest' : toHex(at),
    );
  }

  receipt(hash: string): Promise<Receipt | undefined> {
    return this.#ask('eth_getTransactionReceipt', hash);
  }

  receipts(at: number): Promise<Receipt[] | undefined> {
    return this.#ask('eth_getBlockReceipts', toHex(at));
  }

  async market(): Promise<Market> {
    const [{ baseFeePerGas }, tip] = await Promise.all([
      this.head(),
      this.#ask<Hex>('eth_maxPriorityFeePerGas'),
    ]);
    const baseFee = baseFeePerGas ? BigInt(baseFeePerGas) : undefined;
    if (baseFee !== undefined && tip !== undefined) return { baseFee, tip: BigInt(tip) };
    const price = await this.#ask<Hex>('eth_gasPrice');
    if (price === undefined) throw new Error(`${this.node.origin} gives no gas price.`);
    const over = BigInt(price) - (baseFee ?? 0n);
    return { baseFee, tip: over > 0n ? over : 0n };
  }

  #ask<T>(method: string, ...params: (string | boolean)[]): Promise<T | undefined> {
    const question = `${method} ${params.join(' ')}`;
    let answer = this.#asked.get(question);
    if (!answer) {
      answer = unlessRefused(this.node.read(method, ...params)).then((result) => result ?? undefined);
      this.#asked.set(question, answer);
    }
    return answer as Promise<T | undefined>;
  }
}
