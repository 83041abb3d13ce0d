import {
  AbstractSigner,
  copyRequest,
  type Provider,
  resolveAddress,
  type Signer,
  Transaction,
  type TransactionRequest,
  TransactionResponse,
  type TransactionResponseParams,
} from 'ethers';
import { invalid } from '../../base/errors.js';
import { type KeyedCallOptions, sendKeyed } from './keyed-call.js';
import type { EvmSender } from './sender.js';

export type { KeyedCallOptions };

/** The signer, with transactions that take `customData: { key }` and go through `sender`. */
export function withKeys(signer: Signer, sender: EvmSender): Signer {
  return new KeyedSigner(signer, sender);
}

class KeyedSigner extends AbstractSigner {
  readonly #signer: Signer;
  readonly #sender: EvmSender;

  constructor(signer: Signer, sender: EvmSender) {
    super(signer.provider);
    this.#signer = signer;
    this.#sender = sender;
  }

  override async sendTransaction(given: TransactionRequest): Promise<TransactionResponse> {
    const { provider } = this;
    if (!provider) throw invalid('The signer needs a provider.');
    const {
      to,
      from = await this.getAddress(),
      chainId,
      gasLimit,
      customData,
      type: _type,
      ...rest
    } = copyRequest(given);
    // ethers passes no other member of a contract call's overrides on.
    const options = customData as KeyedCallOptions | undefined;
    if (options?.key === undefined) throw invalid('Give the transaction a key, as { customData: { key } }.');
    const expected = { from: await resolveAddress(from, provider), chainId };
    const request = {
      ...rest,
      ...options,
      to: to ? await resolveAddress(to, provider) : null,
      gas: gasLimit,
    };
    const { hash, blockNumber, blockHash } = await sendKeyed(this.#sender, expected, request);

    // The stored bytes are used, since the provider may lag, or have forgotten an old hash.
    const status = await this.#sender.status({ key: options.key, scope: options.scope ?? '' });
    const mined = Transaction.from(status?.signed.find((signed) => signed.hash === hash)?.bytes);
    const { type, nonce, data, value, gasPrice, maxFeePerGas, maxPriorityFeePerGas, accessList, signature } =
      mined;
    const fields = {
      type,
      nonce,
      data,
      value,
      gasPrice,
      maxFeePerGas,
      maxPriorityFeePerGas,
      accessList,
      signature,
    };
    const parties = { from: mined.from, to: mined.to, chainId: mined.chainId, gasLimit: mined.gasLimit };
    return new TransactionResponse(
      { ...fields, ...parties, hash, blockNumber, blockHash } as TransactionResponseParams,
      provider,
    );
  }

  connect(provider: Provider | null): Signer {
    return new KeyedSigner(this.#signer.connect(provider), this.#sender);
  }

  getAddress(): Promise<string> {
    return this.#signer.getAddress();
  }

  signMessage(message: string | Uint8Array): Promise<string> {
    return this.#signer.signMessage(message);
  }

  signTypedData(...parameters: Parameters<Signer['signTypedData']>): Promise<string> {
    return this.#signer.signTypedData(...parameters);
  }

  signTransaction(transaction: TransactionRequest): Promise<string> {
    return this.#signer.signTransaction(transaction);
  }
}
