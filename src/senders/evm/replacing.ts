/** Signing a waiting operation again on the same nonce, with the fees and the gas that it needs now. */
import { MAX_SIGNED } from '../send-handle.js';
import type { EvmAccount } from './account.js';
import { costCapIn } from './broadcast-result.js';
import type { ChainView } from './chain-view.js';
import { bumpedFees, feesOf, firstFees, isWorthBumping, least, most } from './fees.js';
import { estimateGas, type Quote, quoteEmpty } from './quote.js';
import type { EvmOp, Fees } from './types.js';

type Terms = Pick<Quote, 'intent' | 'gas'> & { fees: Fees };

/** `next` is the nonce that the chain wants next. */
export async function replaceIfStuck(
  account: EvmAccount,
  view: ChainView,
  op: EvmOp,
  height: number,
  next: number,
): Promise<void> {
  const { sent, waitingSince = 0 } = op.memory;
  const last = op.newest;
  const isNext = last.nonce === next;
  if (op.sending || (op.overdue && !last.cancel)) return;
  const replace = async (terms: Terms | undefined): Promise<void> => {
    // The record must keep room for one more entry, which a cancel may need.
    if (!terms || op.saved.signed.length >= MAX_SIGNED - 1)
      return op.doubt('Its fees can be raised no further.');
    const signed = await account.signExactly({ ...terms, nonce: last.nonce, height });
    await op.replace({ ...signed, cancel: last.cancel });
  };
  const showRefusal = async (): Promise<void> => {
    if (isNext)
      await op.doubt(
        `It is refused, and holds up later nonces until it is taken or cancelled: ${sent?.reason}`,
      );
  };

  switch (sent?.result) {
    case 'lost':
    case 'nonce-used':
      return;
    case 'no-funds':
      return isNext ? op.doubt('The account cannot pay for it. It will be sent once it can.') : undefined;
    case 'gas-too-low':
    case 'too-costly': {
      // Higher fees alone would not help, so it does not wait for blocks.
      if (sent.hash !== last.hash || !op.mayLook()) return;
      const terms = await (sent.result === 'too-costly' ? withinCostCap : withMoreGas)(account, view, op);
      return terms ? replace(terms) : showRefusal();
    }
    case 'refused':
      await showRefusal();
      break;
    default:
  }
  const { bumpAfter } = account.settings;
  if (height - last.height < bumpAfter) return;
  // Only blocks spent in the pool count towards being stuck. Fees below the market are raised either way, since they
  // may be why the pool dropped it.
  const isStuck = isNext && height - waitingSince >= bumpAfter;
  if (isWorthBumping(feesOf(last), await view.market(), isStuck))
    await replace(await withHigherFees(account, view, op));
}

async function withHigherFees(account: EvmAccount, view: ChainView, op: EvmOp): Promise<Terms | undefined> {
  const { intent, gas: needed } = await estimateAgain(account, view, op);
  const { cancel, gas: lastGas } = op.newest;
  const gas = op.saved.hints?.gas && !cancel ? BigInt(lastGas) : needed;
  const fees = bumpedFees(feesOf(op.newest), await view.market(), capAt(account, op, gas));
  return fees && { intent, gas, fees };
}

/** This goes past the caller's own limit too, since no node takes that any more. */
async function withMoreGas(account: EvmAccount, view: ChainView, op: EvmOp): Promise<Terms | undefined> {
  const { intent, gas } = await estimateAgain(account, view, op);
  if (gas === BigInt(op.newest.gas)) return undefined;
  const last = feesOf(op.newest);
  return { intent, gas, fees: bumpedFees(last, await view.market(), capAt(account, op, gas)) ?? last };
}

async function withinCostCap(account: EvmAccount, view: ChainView, op: EvmOp): Promise<Terms | undefined> {
  const [gas, { maxFee }] = [BigInt(op.newest.gas), feesOf(op.newest)];
  op.memory.costCap = costCapIn(op.memory.sent?.reason) ?? (gas * maxFee) / 2n;
  const { intent } = await estimateAgain(account, view, op);
  const fees = firstFees(await view.market(), capAt(account, op, gas));
  return fees.maxFee < maxFee ? { intent, gas, fees } : undefined;
}

/** Never less than before. The estimate may fail for now, as when the call depends on an earlier one that is pending. */
async function estimateAgain(
  account: EvmAccount,
  view: ChainView,
  op: EvmOp,
): Promise<Pick<Quote, 'intent' | 'gas'>> {
  const { intent, gas } = op.newest.cancel
    ? await quoteEmpty(account.settings.nodes, account.address)
    : { intent: op.saved.intent, gas: await estimateGas(view, op.saved.intent).catch(() => 0n) };
  return { intent, gas: most(gas, BigInt(op.newest.gas)) };
}

function capAt(account: EvmAccount, op: EvmOp, gas: bigint): bigint {
  const { costCap } = op.memory;
  return costCap === undefined ? account.capOf(op) : least(account.capOf(op), costCap / gas);
}
