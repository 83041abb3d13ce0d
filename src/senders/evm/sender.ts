import { invalid } from '../../base/errors.js';
import { matching, type OptionValues, readOptions, required, wholeNumber } from '../../base/options.js';
import { type RpcUrl, rpcUrls } from '../../rpc/options.js';
import { wholeAmount } from '../amounts.js';
import { Nodes } from '../nodes.js';
import {
  DEADLINE_OPTION,
  type DeadlineOption,
  SEND_OPTIONS,
  SENDER_OPTIONS,
  type SenderOptions,
  type SendOptions,
  senderSettings,
} from '../options.js';
import { FINAL, SUBMITTED } from '../pending-send.js';
import { Sender, type SenderControls } from '../sender.js';
import { EvmAccount, type EvmSettings } from './account.js';
import { intentOfTransfer } from './erc20.js';
import type { Hex } from './hex.js';
import {
  checkGas,
  type EvmTokenTransfer,
  type EvmTransfer,
  intentOf,
  TOKEN_OPTIONS,
  TRANSFER_OPTIONS,
} from './intent.js';
import { addressOf, type EthersSigner, evmSigner, type ViemAccount } from './signer.js';
import type { EvmIntent, EvmResult, EvmTypes } from './types.js';
import { Watcher } from './watcher.js';

/** Until a node has it, until so many blocks hold it, or until it can no longer be reorged. */
export type Confirmations = number | 'submitted' | 'finalized';

export interface EvmSenderOptions extends SenderOptions {
  account: ViemAccount | EthersSigner;
  urls: readonly RpcUrl[];
  /** An endpoint on any other chain is not used. By default all the endpoints must agree. */
  chainId?: number;
  /** Default 1. */
  confirmations?: Confirmations;
  /** In wei. By default 500 gwei, or twice a transaction's first offer if that is more. */
  maxFeePerGas?: bigint;
  /** Blocks that a transaction waits before its fees are raised. Default 3. */
  bumpAfter?: number;
  /** For a chain with no `finalized` block: the number of blocks on top of one that make it final. */
  finalityDepth?: number;
}

export interface EvmCancelRequest extends SendOptions {
  confirmations?: Confirmations;
}

export interface EvmRetryRequest extends EvmCancelRequest, DeadlineOption {
  /** By default the node's estimate, and a fifth more for anything but a plain transfer. */
  gas?: bigint | number;
}

export interface EvmSendRequest extends EvmRetryRequest, EvmTransfer {}

export interface EvmTransferRequest extends EvmRetryRequest, EvmTokenTransfer {}

export interface EvmSender extends SenderControls<EvmResult> {
  /** Makes the transaction at most once for this key, however often it is called and from however many processes. */
  send(request: EvmSendRequest): Promise<EvmResult>;
  /** As `send`, for an ERC-20 token. `success` means that the tokens reached the payee. */
  transfer(request: EvmTransferRequest): Promise<EvmResult>;
  /** Makes the key's transaction again if it has finally `reverted`. Otherwise it gives the key's result. */
  retry(request: EvmRetryRequest): Promise<EvmResult>;
  /** Races the key's transaction with an empty one on its nonce. The status says which won. */
  cancel(request: EvmCancelRequest): Promise<EvmResult>;
}

const count = wholeNumber(1, Number.MAX_SAFE_INTEGER);
const confirmations = matching<Confirmations>(
  "a number of blocks, 'submitted' or 'finalized'",
  (value) =>
    value === 'submitted' || value === 'finalized' || (Number.isSafeInteger(value) && Number(value) >= 0),
);
const EVM_OPTIONS = {
  ...SENDER_OPTIONS,
  account: required(evmSigner),
  urls: required(rpcUrls),
  chainId: count,
  confirmations,
  maxFeePerGas: wholeAmount(256),
  bumpAfter: count,
  finalityDepth: count,
};
const CANCEL_REQUEST = { ...SEND_OPTIONS, confirmations };
const RETRY_REQUEST = { ...CANCEL_REQUEST, ...DEADLINE_OPTION, gas: wholeAmount(64) };
const SEND_REQUEST = { ...RETRY_REQUEST, ...TRANSFER_OPTIONS };
const TRANSFER_REQUEST = { ...RETRY_REQUEST, ...TOKEN_OPTIONS };

/** Also takes up whatever an earlier process left unfinished for this account. */
export function createEvmSender(given: EvmSenderOptions): EvmSender {
  const options = readOptions('createEvmSender', given, EVM_OPTIONS);
  const settings = settingsOf(options);
  const depthOf = (wanted: Confirmations = options.confirmations ?? 1): number =>
    typeof wanted === 'number' ? wanted : { submitted: SUBMITTED, finalized: FINAL }[wanted];
  // `Sender` calls `account` before any other member, so these two are set in time.
  let account: EvmAccount;
  let watcher: Watcher;
  const sender = new Sender<EvmTypes>(settings, {
    async account() {
      const [network, address] = await Promise.all([settings.nodes.network(), addressOf(settings.signer)]);
      account = new EvmAccount(settings, network, address.toLowerCase() as Hex);
      watcher = new Watcher(account);
      return account.name;
    },
    sign: (id, saved) => account.sign(id, saved),
    send: (op, signed, via) => account.send(op, signed, via),
    watch: (ops, adopt) => watcher.watch(ops, adopt),
    close: () => settings.nodes.close(),
  });

  return {
    ...sender.controls,
    async send(call) {
      const request = readOptions('send', call, SEND_REQUEST);
      const intent = intentOf(request);
      return sender.submit(
        request,
        { intent, hints: gasHint(request.gas, intent) },
        depthOf(request.confirmations),
      );
    },
    async transfer(call) {
      const request = readOptions('transfer', call, TRANSFER_REQUEST);
      if (request.to === request.token)
        throw invalid('to is the token itself, where the tokens would be lost.');
      const intent = intentOfTransfer(request);
      const hints = { standard: 'erc20', ...gasHint(request.gas, intent) };
      return sender.submit(request, { intent, hints }, depthOf(request.confirmations));
    },
    async retry(call) {
      const request = readOptions('retry', call, RETRY_REQUEST);
      const hints = gasHint(request.gas, (await sender.find(request)).saved.intent);
      const hasFailed = (result: EvmResult): boolean => result?.status === 'reverted';
      return sender.retry(request, depthOf(request.confirmations), hasFailed, hints);
    },
    async cancel(call) {
      const request = readOptions('cancel', call, CANCEL_REQUEST);
      return sender.amend(request, depthOf(request.confirmations), (op) => account.cancel(op));
    },
  };
}

function gasHint(gas: bigint | undefined, intent: EvmIntent): { gas: string } | undefined {
  return gas === undefined ? undefined : { gas: checkGas(gas, intent) };
}

function settingsOf(options: OptionValues<typeof EVM_OPTIONS>): EvmSettings {
  const shared = senderSettings(options, { kind: 'evm', timeoutMs: 30 * 60_000 });
  const { account: signer, chainId, maxFeePerGas, bumpAfter = 3, finalityDepth } = options;
  const nodes = new Nodes(options.urls, shared, {
    method: 'eth_chainId',
    nameOf: (id) => `eip155:${BigInt(id)}`,
    expected: chainId === undefined ? undefined : `eip155:${chainId}`,
    option: 'chainId',
  });
  return { ...shared, signer, maxFeePerGas, bumpAfter, finalityDepth, nodes };
}
