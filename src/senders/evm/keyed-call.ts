/** What the adapters for viem and ethers share. */
import { invalid, NotAppliedError } from '../../base/errors.js';
import { rethrowAsOurs } from '../sender.js';
import { transferIn } from './erc20.js';
import type { Confirmations, EvmRetryRequest, EvmSender, EvmSendRequest } from './sender.js';
import type { EvmResult } from './types.js';

/** What a call gains. It waits for a block at least: until then, the hash can change with the fees. */
export interface KeyedCallOptions extends Omit<EvmRetryRequest, 'gas' | 'confirmations'> {
  /** Default 1. */
  confirmations?: number | 'finalized';
}

/** The sender chooses these. Leaving one out in silence could drop a limit that the app relies on. */
const SENDERS_OWN = ['nonce', 'gasPrice', 'maxFeePerGas', 'maxPriorityFeePerGas'];

/** `from` and `chainId` are what the app expects, where it says. Resolves only if the result's receipt tells the truth. */
export async function sendKeyed(
  sender: EvmSender,
  { from, chainId }: { from?: string | null; chainId?: number | bigint | string | null },
  given: Record<string, unknown>,
): Promise<EvmResult> {
  const request = Object.fromEntries(
    Object.entries(given).filter(([name, value]) => value !== undefined || name === 'scope'),
  );
  const fixed = SENDERS_OWN.filter((name) => name in request);
  if (fixed.length > 0) throw invalid(`Leave out ${fixed.join(', ')}: the sender chooses nonces and fees.`);
  const { to, data, value, confirmations = 1, ...options } = request as unknown as EvmSendRequest;
  if (confirmations === 'submitted' || confirmations === 0)
    throw invalid("confirmations must be 1 or more, or 'finalized'.");

  const account = await sender.account();
  const [, chain, address] = account.split(':');
  if ((from && from.toLowerCase() !== address) || (chainId && String(chainId) !== chain))
    throw invalid(
      `The call is for ${from ?? 'an account'} on chain ${chainId ?? chain}, and the sender is ${account}.`,
    );

  const transfer = value ? undefined : transferIn({ to, data });
  const waitFor = (depth: Confirmations): Promise<EvmResult> =>
    transfer?.amount
      ? sender.transfer({ ...options, ...transfer, confirmations: depth })
      : sender.send({ ...options, to, data, value, confirmations: depth });
  let result = await waitFor(confirmations);
  // An app that hears "not applied" may pay in another way, and until then a reorg could still make this one pay.
  if (result.status === 'cancelled') result = await waitFor('finalized');
  // A cancel's own receipt says success.
  if (result.status === 'cancelled')
    rethrowAsOurs(new NotAppliedError(`It was cancelled by ${result.hash}.`, { hash: result.hash }));
  return result;
}
