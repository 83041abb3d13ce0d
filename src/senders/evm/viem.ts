import {
  type Abi,
  type Account,
  type Chain,
  type Client,
  type ContractConstructorArgs,
  type ContractFunctionArgs,
  type ContractFunctionName,
  concat,
  type DeployContractParameters,
  type EncodeDeployDataParameters,
  type EncodeFunctionDataParameters,
  encodeDeployData,
  encodeFunctionData,
  type Hash,
  type Hex,
  type SendTransactionParameters,
  type WriteContractParameters,
} from 'viem';
import { invalid } from '../../base/errors.js';
import { type KeyedCallOptions, sendKeyed } from './keyed-call.js';
import type { EvmSender } from './sender.js';

export type { KeyedCallOptions };

type Writing = 'nonpayable' | 'payable';

export interface KeyedActions<C extends Chain | undefined, A extends Account | undefined> {
  sendTransaction(parameters: SendTransactionParameters<C, A> & KeyedCallOptions): Promise<Hash>;
  writeContract<
    const ContractAbi extends Abi | readonly unknown[],
    Name extends ContractFunctionName<ContractAbi, Writing>,
    Args extends ContractFunctionArgs<ContractAbi, Writing, Name>,
  >(parameters: WriteContractParameters<ContractAbi, Name, Args, C, A> & KeyedCallOptions): Promise<Hash>;
  deployContract<const ContractAbi extends Abi | readonly unknown[]>(
    parameters: DeployContractParameters<ContractAbi, C, A, undefined, ContractConstructorArgs<ContractAbi>> &
      KeyedCallOptions,
  ): Promise<Hash>;
}

/** These would go round the sender. */
const UNKEYED = ['sendTransactionSync', 'writeContractSync', 'sendCalls', 'sendCallsSync'] as const;
const UNKEYED_OF_TOKEN = ['approve', 'approveSync', 'transfer', 'transferSync'];

type KeyedClient<W extends Client> = Omit<
  W,
  keyof KeyedActions<undefined, undefined> | (typeof UNKEYED)[number]
> &
  KeyedActions<W['chain'], W['account']>;

interface CallParameters extends Record<string, unknown> {
  account?: Account | string | null;
  chain?: Chain | null;
  data?: Hex;
  dataSuffix?: Hex | { value: Hex };
}

/** The wallet client, with writes that take a `key` and go through `sender`. Each resolves to the hash that was mined. */
export function withKeys<W extends Client>(client: W, sender: EvmSender): KeyedClient<W> {
  async function sendTransaction(parameters: CallParameters): Promise<Hash> {
    const {
      account = client.account,
      chain = client.chain,
      dataSuffix = client.dataSuffix,
      data = '0x',
      ...request
    } = parameters;
    const suffix = typeof dataSuffix === 'object' ? dataSuffix.value : dataSuffix;
    const expected = { from: typeof account === 'string' ? account : account?.address, chainId: chain?.id };
    return (await sendKeyed(sender, expected, { ...request, data: suffix ? concat([data, suffix]) : data }))
      .hash;
  }
  const refuse = (): Promise<never> =>
    Promise.reject(
      invalid('This action takes no key. Use sendTransaction or writeContract, which wait for a block.'),
    );
  const { token } = client as { token?: Record<string, unknown> };
  const actions = {
    sendTransaction,
    async writeContract({ abi, address, functionName, args, ...rest }: CallParameters) {
      const data = encodeFunctionData({ abi, functionName, args } as EncodeFunctionDataParameters);
      return sendTransaction({ ...rest, to: address, data });
    },
    async deployContract({ abi, bytecode, args, ...rest }: CallParameters) {
      return sendTransaction({
        ...rest,
        to: null,
        data: encodeDeployData({ abi, bytecode, args } as EncodeDeployDataParameters),
      });
    },
    ...Object.fromEntries(UNKEYED.map((name) => [name, refuse])),
    // Each keeps its helpers, such as `call`, which gives the parameters for `writeContract`.
    token: Object.fromEntries(
      UNKEYED_OF_TOKEN.map((name) => [name, Object.assign(() => refuse(), token?.[name])]),
    ),
  };
  return client.extend(() => actions as never) as unknown as KeyedClient<W>;
}
