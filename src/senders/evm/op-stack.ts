/** What an OP Stack chain charges on top of gas: a fee for the transaction's data on L1, and the operator's fee. */
import { randomBytes } from 'node:crypto';
import { unlessRefused } from '../node.js';
import type { ChainView, Receipt } from './chain-view.js';
import { type Hex, numberIn, wordOf } from './hex.js';

const GAS_PRICE_ORACLE = '0x420000000000000000000000000000000000000f';
/** `getL1Fee(bytes)` and `getOperatorFee(uint256)`. */
const GET_L1_FEE = '0x49948e0e';
const GET_OPERATOR_FEE = '0x275aedd2';
/** Stands for a transaction's fields other than its data. The fee goes by compressed size, so these must not compress. */
const OTHER_FIELDS = randomBytes(80).toString('hex');

/** 0 on any other chain. Concurrent calls share the first question, so there it costs one call for all of them. */
export async function quoteExtraFees(view: ChainView, data: Hex, gas: Promise<bigint>): Promise<bigint> {
  const ask = async (call: Hex): Promise<bigint | undefined> =>
    numberIn(await unlessRefused(view.call(GAS_PRICE_ORACLE, call)));
  const l1FeeOf = (digits: string): Promise<bigint | undefined> =>
    ask(
      `${GET_L1_FEE}${wordOf(32)}${wordOf(digits.length / 2)}${digits.padEnd(64 * Math.ceil(digits.length / 64), '0')}`,
    );

  if ((await l1FeeOf('')) === undefined) return 0n;
  const [l1Fee = 0n, operatorFee = 0n] = await Promise.all([
    l1FeeOf(OTHER_FIELDS + data.slice(2)),
    gas.then((limit) => ask(`${GET_OPERATOR_FEE}${wordOf(limit)}`)),
  ]);
  return l1Fee + operatorFee;
}

export function extraFeesPaid(receipt: Receipt): bigint {
  const scaled = BigInt(receipt.gasUsed) * BigInt(receipt.operatorFeeScalar ?? 0);
  // The Jovian upgrade changed the scalar's unit, and added this member to receipts.
  const operatorFee = receipt.daFootprintGasScalar ? scaled * 100n : scaled / 1_000_000n;
  return BigInt(receipt.l1Fee ?? 0) + operatorFee + BigInt(receipt.operatorFeeConstant ?? 0);
}
