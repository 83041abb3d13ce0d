/** What a node must be asked before a transaction is signed. */
import { NotAppliedError } from '../../base/errors.js';
import { isOwnNotApplied } from '../../ledger/front.js';
import { isRevert } from '../../rpc/judge.js';
import { isAnswer } from '../node.js';
import type { Nodes } from '../nodes.js';
import { ChainView } from './chain-view.js';
import { assertTokenAgrees, type TokenTransfer, tokenBalance } from './erc20.js';
import { least, type Market } from './fees.js';
import { type Hex, toHex } from './hex.js';
import type { Funds } from './nonces.js';
import { quoteExtraFees } from './op-stack.js';
import type { EvmIntent } from './types.js';

const TRANSFER_GAS = 21_000n;
/** Ethereum's limit for one transaction (EIP-7825). */
const MAX_TRANSACTION_GAS = 2n ** 24n;
/** How nodes say that a transaction would fail, besides a revert. Any other error may be the provider's own, such as a quota. */
const WOULD_FAIL =
  /insufficient ?(?:funds|balance)|enough funds|out ?of ?(?:gas|funds)|gas required exceeds|invalid (?:opcode|jump)|EVM error|VM Exception/i;
/** An address with no code and no known key. */
const NOBODY = '0x000000000000000000000000000000000000dead';

export interface Quote {
  intent: EvmIntent;
  gas: bigint;
  market: Market;
  height: number;
}

interface FullQuote extends Quote, Funds {
  /** What the chain charges besides gas. */
  extraFees: bigint;
  pendingCount: number;
}

/**
 * For an operation on a new nonce. `limit` is the caller's own gas limit. Throws `NotAppliedError` for a transaction
 * that could not succeed.
 *
 * Concurrent quotes share their reads. Nothing is cached: a stale nonce or balance costs more than a call.
 */
export function quote(
  nodes: Nodes,
  address: Hex,
  intent: EvmIntent,
  limit?: string,
  transfer?: TokenTransfer,
): Promise<FullQuote> {
  return askAny(nodes, address, async (view) => {
    const needed = limit ? checkLimit(view, intent, BigInt(limit)) : estimateGas(view, intent);
    const [gas, market, head, funds, extraFees, pendingCount] = await Promise.all([
      needed,
      view.market(),
      view.head(),
      readFunds(view, transfer?.token),
      quoteExtraFees(view, intent.data, needed),
      view.pendingCount(),
      transfer && assertTokenAgrees(view, intent),
    ]);
    return { intent, gas, market, height: Number(head.number), ...funds, extraFees, pendingCount };
  });
}

/** For a transaction that only uses up a nonce. */
export function quoteEmpty(nodes: Nodes, address: Hex): Promise<Quote> {
  return askAny(nodes, address, async (view) => {
    const [code, market, head] = await Promise.all([
      view.node.read<Hex>('eth_getCode', address, 'latest'),
      view.market(),
      view.head(),
    ]);
    // A send to an account that has delegated under EIP-7702 runs the delegate's code, which may refuse it.
    const intent: EvmIntent = { to: code === '0x' ? address : NOBODY, value: '0', data: '0x' };
    return { intent, gas: await estimateGas(view, intent), market, height: Number(head.number) };
  });
}

/** The node's estimate and a margin, since the state can change before it is mined. Unused gas is not paid for. */
export async function estimateGas(view: ChainView, { to, value, data }: EvmIntent): Promise<bigint> {
  const call = { from: view.address, to: to ?? undefined, value: toHex(BigInt(value)), data };
  const [gas, room] = await Promise.all([
    view.node.read<Hex>('eth_estimateGas', call).then(BigInt),
    blockGas(view),
  ]);
  if (gas <= TRANSFER_GAS) return gas;
  assertFits(gas, room);
  return least(gas + gas / 5n, gas > MAX_TRANSACTION_GAS ? room : least(room, MAX_TRANSACTION_GAS));
}

function askAny<T>(nodes: Nodes, address: Hex, ask: (view: ChainView) => Promise<T>): Promise<T> {
  const blameTransaction = (cause: unknown): never => {
    if (!isAnswer(cause) || !(isRevert(cause.rpc) || WOULD_FAIL.test(cause.rpc.message))) throw cause;
    throw new NotAppliedError(`a trial of it failed: ${cause.rpc.message}`, { cause });
  };
  return nodes.first(
    (node) => nodes.verified(node, ask(new ChainView(node, address)).catch(blameTransaction)),
    isOwnNotApplied,
  );
}

/** No node would take a limit that is too high, and it would hold its nonce until it was cancelled. */
async function checkLimit(view: ChainView, intent: EvmIntent, limit: bigint): Promise<bigint> {
  assertFits(limit, await blockGas(view));
  // An estimate above the cap shows that this chain does not have it.
  if (limit > MAX_TRANSACTION_GAS && (await estimateGas(view, intent)) <= MAX_TRANSACTION_GAS)
    throw new NotAppliedError(
      `it has ${limit} gas, and a transaction may have ${MAX_TRANSACTION_GAS} (EIP-7825).`,
    );
  return limit;
}

async function blockGas(view: ChainView): Promise<bigint> {
  return BigInt((await view.head()).gasLimit);
}

function assertFits(gas: bigint, room: bigint): void {
  if (gas > room) throw new NotAppliedError(`it has ${gas} gas, and a block has room for ${room}.`);
}

/** All is read at one block. Otherwise a transaction that is mined meanwhile would be counted twice, or not at all. */
async function readFunds(view: ChainView, token: Hex | undefined): Promise<Funds> {
  const { node, address } = view;
  const { number } = await view.head();
  const [count, wei, tokens] = await Promise.all([
    node.read<Hex>('eth_getTransactionCount', address, number),
    node.read<Hex>('eth_getBalance', address, number),
    token && tokenBalance(view, token, Number(number)).then((balance) => ({ [token]: balance })),
  ]);
  return { mined: Number(BigInt(count)), balances: { wei: BigInt(wei), ...tokens } };
}
