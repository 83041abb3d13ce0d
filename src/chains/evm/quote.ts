/** What a node must be asked before a transaction is signed. */
import { NotAppliedError } from '../../base/errors.js';
import { isPassing } from '../../rpc/judge.js';
import { type ChainNode, isAnswer } from '../node.js';
import type { Nodes } from '../nodes.js';
import type { Market } from './fees.js';
import { type Hex, toHex } from './hex.js';
import type { EvmIntent } from './terms.js';
import { View } from './view.js';

const TRANSFER_GAS = 21_000n;
/** Ethereum's limit for one transaction (EIP-7825). */
const MAX_TRANSACTION_GAS = 2n ** 24n;

interface Conditions {
  market: Market;
  height: number;
  blockGas: bigint;
  balance: bigint;
  pendingCount: number;
}

export interface Quote extends Conditions {
  gas: bigint;
}

export class Quotes {
  readonly #nodes: Nodes;
  readonly #address: Hex;
  readonly #reading = new Map<ChainNode, Promise<Conditions>>();

  constructor(nodes: Nodes, address: Hex) {
    this.#nodes = nodes;
    this.#address = address;
  }

  /** `limit` is the caller's own gas limit. Throws `NotAppliedError` for a transaction that could not succeed. */
  of(intent: EvmIntent, limit?: string): Promise<Quote> {
    const quote = async (node: ChainNode): Promise<Quote> => {
      const reading = Promise.all([
        this.#conditions(node),
        limit ? BigInt(limit) : this.#estimate(node, intent),
      ]);
      const [conditions, gas] = await this.#nodes.verified(node, reading);
      // No node would take it, and it would hold its nonce until it was cancelled.
      if (gas > conditions.blockGas) {
        throw new NotAppliedError(`it has ${gas} gas, and a block has room for ${conditions.blockGas}.`);
      }
      return Object.assign({ gas: limit ? gas : withMargin(gas, conditions.blockGas) }, conditions);
    };
    return this.#nodes.first(quote, (error) => error instanceof NotAppliedError);
  }

  async #estimate(node: ChainNode, { to, value, data }: EvmIntent): Promise<bigint> {
    const call = { from: this.#address, to: to ?? undefined, value: toHex(BigInt(value)), data };
    try {
      return BigInt(await node.read<Hex>('eth_estimateGas', call));
    } catch (cause) {
      if (!isAnswer(cause) || isPassing(cause.rpc)) throw cause;
      throw new NotAppliedError(`its gas estimate failed: ${cause.rpc.message}`, { cause });
    }
  }

  /** Shared by those who ask while it is out, and never kept: a stale nonce or balance costs more than a call. */
  #conditions(node: ChainNode): Promise<Conditions> {
    let reading = this.#reading.get(node);
    if (!reading) {
      reading = readConditions(new View(node, this.#address)).finally(() => this.#reading.delete(node));
      this.#reading.set(node, reading);
    }
    return reading;
  }
}

async function readConditions(view: View): Promise<Conditions> {
  const [market, head, balance, pendingCount] = await Promise.all([
    view.market(),
    view.head(),
    view.node.read<Hex>('eth_getBalance', view.address, 'latest'),
    view.pendingCount(),
  ]);
  return {
    market,
    height: Number(head.number),
    blockGas: BigInt(head.gasLimit),
    balance: BigInt(balance),
    pendingCount,
  };
}

/** The state can change before it is mined, and unused gas is not paid for. */
function withMargin(gas: bigint, blockGas: bigint): bigint {
  if (gas <= TRANSFER_GAS) return gas;
  const limits = [blockGas, MAX_TRANSACTION_GAS].filter((limit) => limit >= gas);
  return limits.reduce((least, limit) => (limit < least ? limit : least), gas + gas / 5n);
}
