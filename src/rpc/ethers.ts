import {
  JsonRpcApiProvider,
  type JsonRpcApiProviderOptions,
  type JsonRpcError,
  type JsonRpcPayload,
  type JsonRpcResult,
  type Networkish,
  type TransactionResponse,
} from 'ethers';
import { RetrysafeError } from '../base/errors.js';
import type { RpcClient } from './client.js';
import type { RpcError } from './errors.js';
import { transactionHashOf } from './methods.js';

/** An ethers provider on `client`. An error from a call carries our `outcome`. */
export function ethersProvider(
  client: RpcClient,
  network?: Networkish,
  options?: JsonRpcApiProviderOptions,
): JsonRpcApiProvider {
  return new Provider(client, network, options);
}

interface FailedResponse extends JsonRpcError {
  failure: RpcError;
}

class Provider extends JsonRpcApiProvider {
  readonly #client: RpcClient;

  constructor(client: RpcClient, network?: Networkish, options?: JsonRpcApiProviderOptions) {
    super(network, options);
    this.#client = client;
  }

  override send(method: string, params: unknown[] | Record<string, unknown>): Promise<unknown> {
    this._start();
    return super.send(method, params);
  }

  /** ethers reads the block number beside the send, and that read's failure says nothing of the transaction. */
  override broadcastTransaction(bytes: string): Promise<TransactionResponse> {
    return super.broadcastTransaction(bytes).catch((cause: RpcError) => {
      const method = cause.method ?? (cause.cause as RpcError | undefined)?.method;
      if (cause.outcome !== 'not-applied' || method === 'eth_sendRawTransaction') throw cause;
      throw new RetrysafeError('OUTCOME_UNKNOWN', `The transaction may have been sent: ${cause.message}`, {
        cause,
        hash: transactionHashOf('eth_sendRawTransaction', [bytes]),
      });
    });
  }

  override async _send(
    payload: JsonRpcPayload | JsonRpcPayload[],
  ): Promise<(JsonRpcResult | FailedResponse)[]> {
    const requests = [payload].flat();
    const settled = await this.#client.batch(requests);
    return settled.map((item, index) => {
      const { id } = requests[index] as JsonRpcPayload;
      if (item.status === 'fulfilled') return { id, result: item.value };
      const failure = item.reason as RpcError;
      return { id, error: failure.rpc ?? { code: -32603, message: failure.message }, failure };
    });
  }

  override getRpcError(payload: JsonRpcPayload, response: JsonRpcError): Error {
    const { failure } = response as FailedResponse;
    // ethers would report a lost `eth_call` as a revert.
    if (!failure.rpc) return failure;
    return Object.assign(super.getRpcError(payload, response), {
      outcome: failure.outcome,
      hash: failure.hash,
      cause: failure,
    });
  }
}
