import { matching } from '../../base/options.js';
import { bytesOf, isBytes, keccakHex } from './hex.js';
import type { EvmSigned, UnsignedTransfer } from './types.js';

/** A viem local account. */
export interface ViemAccount {
  address: string;
  signTransaction(transaction: never): Promise<string>;
}

/** An ethers signer that can sign without sending, such as a `Wallet`. */
export interface EthersSigner {
  getAddress(): Promise<string>;
  signTransaction(transaction: never): Promise<string>;
}

export const evmSigner = matching<ViemAccount | EthersSigner>(
  'a viem local account or an ethers signer, which can sign without sending',
  (value) => {
    const { signTransaction, getAddress, address } = Object(value) as Partial<ViemAccount & EthersSigner>;
    return typeof signTransaction === 'function' && (getAddress ?? address);
  },
);

export function addressOf(account: ViemAccount | EthersSigner): Promise<string> | string {
  return 'getAddress' in account ? account.getAddress() : account.address;
}

export async function signTransaction(
  account: ViemAccount | EthersSigner,
  chainId: number,
  { intent, nonce, gas, fees: { maxFee, tip }, height }: UnsignedTransfer,
): Promise<EvmSigned> {
  const legacy = tip === undefined;
  const transaction = {
    chainId,
    nonce,
    to: intent.to ?? undefined,
    value: BigInt(intent.value),
    data: intent.data,
    ...(legacy ? { gasPrice: maxFee } : { maxFeePerGas: maxFee, maxPriorityFeePerGas: tip }),
    ...('getAddress' in account
      ? { gasLimit: gas, type: legacy ? 0 : 2 }
      : { gas, type: legacy ? 'legacy' : 'eip1559' }),
  };
  const bytes = await account.signTransaction(transaction as never);
  if (!isBytes(bytes) || bytes === '0x') throw new Error('the signer did not return a transaction in hex.');
  return {
    hash: `0x${keccakHex(bytesOf(bytes))}`,
    bytes,
    nonce,
    gas: String(gas),
    maxFeePerGas: String(maxFee),
    maxPriorityFeePerGas: tip?.toString(),
    height,
  };
}
