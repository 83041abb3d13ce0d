/** ERC-20 transfers. Only a `Transfer` log proves that tokens have moved, and only a revert proves that none have. */
import { NotAppliedError } from '../../base/errors.js';
import type { Saved } from '../saved.js';
import type { ChainView } from './chain-view.js';
import { type Hex, numberIn, wordOf } from './hex.js';
import { intentOf } from './intent.js';
import type { EvmIntent, EvmLog, EvmTypes } from './types.js';

/** `transfer(address,uint256)`, `balanceOf(address)`, and the topic of `Transfer(address,address,uint256)`. */
const TRANSFER = '0xa9059cbb';
const BALANCE_OF = '0x70a08231';
const TRANSFER_TOPIC = '0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef';
const TRANSFER_CALL = new RegExp(`^${TRANSFER}0{24}([\\da-f]{40})([\\da-f]{64})([\\da-f]*)$`, 'i');

export interface TokenTransfer {
  token: Hex;
  to: Hex;
  amount: bigint;
  dataSuffix?: Hex;
}

export function intentOfTransfer({ token, to, amount, dataSuffix = '0x' }: TokenTransfer): EvmIntent {
  const data: Hex = `${TRANSFER}${wordOf(to)}${wordOf(amount)}${dataSuffix.slice(2)}`;
  return intentOf({ to: token, data });
}

/** The transfer that a call spells, if it does. */
export function transferIn(call: { to: string | null; data?: string }): TokenTransfer | undefined {
  const [, to, amount, suffix] = TRANSFER_CALL.exec(call.data ?? '') ?? [];
  if (!call.to || !to) return undefined;
  return { token: call.to as Hex, to: `0x${to}`, amount: BigInt(`0x${amount}`), dataSuffix: `0x${suffix}` };
}

/** The transfer of an operation that was made as one. Other contracts have a `transfer` too, which means something else. */
export function tokenTransferOf({ intent, hints }: Saved<EvmTypes>): TokenTransfer | undefined {
  return hints?.standard === 'erc20' ? transferIn(intent) : undefined;
}

/** The account's balance at that block. */
export async function tokenBalance(view: ChainView, token: Hex, height: number): Promise<bigint> {
  const balance = numberIn(await view.call(token, `${BALANCE_OF}${wordOf(view.address)}`, height));
  if (balance === undefined)
    throw new NotAppliedError(`${token} is not a token on this chain: it gives no balance.`);
  return balance;
}

/** Some tokens return false in place of reverting. Others, such as USDT, return nothing when they succeed. */
export async function assertTokenAgrees(view: ChainView, { to, data }: EvmIntent): Promise<void> {
  if (numberIn(await view.call(to as Hex, data)) === 0n)
    throw new NotAppliedError('the token would refuse it, by returning false.');
}

/** How much the token's `Transfer` logs show reaching the payee. It is less than was sent if the token takes a fee. */
export function amountReceived({ token, to }: TokenTransfer, logs: EvmLog[]): bigint {
  return logs
    .filter(({ address }) => address === token)
    .filter(({ topics }) => topics[0] === TRANSFER_TOPIC && topics[2] === `0x${wordOf(to)}`)
    .reduce((sum, { data }) => sum + (numberIn(data) ?? 0n), 0n);
}

/**
 * Whether any log suggests that tokens have moved. Some tokens pay with an event of their own, as ERC-223's do. False
 * proves nothing: a token that returned false leaves the same receipt as one that paid and logged nothing.
 */
export function suggestsMovement({ to }: TokenTransfer, logs: Pick<EvmLog, 'topics' | 'data'>[]): boolean {
  return logs.some(
    ({ topics, data }) =>
      topics[0] === TRANSFER_TOPIC || [...topics, data].some((part) => part.includes(to.slice(2))),
  );
}
