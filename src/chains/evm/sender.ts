import { invalid } from '../../base/errors.js';
import { assertMembers } from '../../base/members.js';
import { type RpcUrl, readCount } from '../../rpc/options.js';
import {
  readSenderOptions,
  SEND_OPTIONS,
  type SenderOptions,
  type SendOptions,
} from '../../sending/options.js';
import { Sender, type SenderControls } from '../../sending/sender.js';
import { FINAL, SUBMITTED } from '../../sending/venue.js';
import { readAmount } from '../amount.js';
import { Nodes } from '../nodes.js';
import { Account, type EvmSettings } from './account.js';
import type { Hex } from './hex.js';
import { type EvmTransfer, readGas, readIntent } from './intent.js';
import { addressOf, assertAccount, type EthersSigner, type ViemAccount } from './signer.js';
import type { EvmResult, EvmTerms } from './terms.js';
import { Watcher } from './watcher.js';

/** Until a node has it, until so many blocks hold it, or until it can no longer be reorged. */
export type Confirmations = number | 'submitted' | 'finalized';

export interface EvmSenderOptions extends SenderOptions {
  account: ViemAccount | EthersSigner;
  urls: readonly RpcUrl[];
  /** An endpoint on any other chain is not used. By default the endpoints must agree. */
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

export interface EvmSendRequest extends EvmCancelRequest, EvmTransfer {
  /** By default the node's estimate, and a fifth more for anything but a plain transfer. */
  gas?: bigint | number;
}

export interface EvmSender extends SenderControls {
  /** Makes the transaction at most once for this key, however often it is called and from however many processes. */
  send(request: EvmSendRequest): Promise<EvmResult>;
  /** Races the key's transaction with an empty one on its nonce. The status says which won. */
  cancel(request: EvmCancelRequest): Promise<EvmResult>;
}

const MEMBERS = ['account', 'urls', 'chainId', 'confirmations', 'maxFeePerGas', 'bumpAfter', 'finalityDepth'];
const CANCEL_MEMBERS = [...SEND_OPTIONS, 'confirmations'];
const SEND_MEMBERS = [...CANCEL_MEMBERS, 'to', 'value', 'data', 'gas'];

/** Also takes up whatever an earlier process left unfinished for this account. */
export function createEvmSender(options: EvmSenderOptions): EvmSender {
  const settings = readSettings(options);
  const depth = depthOf(options.confirmations ?? 1);
  const depthFor = ({ confirmations }: EvmCancelRequest): number =>
    confirmations === undefined ? depth : depthOf(confirmations);
  // The flow asks for the account's name before it asks for anything else.
  let account: Account;
  let watcher: Watcher;
  const sender = new Sender<EvmTerms>(settings, {
    async account() {
      const [network, address] = await Promise.all([settings.nodes.network(), addressOf(settings.signer)]);
      account = new Account(settings, network, address.toLowerCase() as Hex);
      watcher = new Watcher(account);
      return account.name;
    },
    sign: (id, saved) => account.sign(id, saved),
    send: (op, signed) => account.send(op, signed),
    watch: (ops, follow) => watcher.watch(ops, follow),
    close: () => settings.nodes.close(),
  });

  return {
    ...sender.controls,
    async send(request) {
      assertMembers('send', request, SEND_MEMBERS);
      const intent = readIntent(request);
      const hints = request.gas === undefined ? undefined : { gas: readGas(request.gas, intent) };
      return sender.submit(request, intent, depthFor(request), hints);
    },
    async cancel(request) {
      assertMembers('cancel', request, CANCEL_MEMBERS);
      return sender.amend(request, depthFor(request), (op) => account.cancel(op));
    },
  };
}

function readSettings(options: EvmSenderOptions): EvmSettings {
  const shared = readSenderOptions(options, {
    factory: 'createEvmSender',
    kind: 'evm',
    timeout: '30m',
    members: MEMBERS,
  });
  const { account, chainId, maxFeePerGas, finalityDepth } = options;
  assertAccount(account);
  return {
    ...shared,
    signer: account,
    maxFeePerGas: maxFeePerGas === undefined ? undefined : readAmount('maxFeePerGas', maxFeePerGas, 256),
    bumpAfter: readCount('bumpAfter', options.bumpAfter ?? 3),
    finalityDepth: finalityDepth === undefined ? undefined : readCount('finalityDepth', finalityDepth),
    nodes: new Nodes(options.urls, shared.requestTimeoutMs, {
      method: 'eth_chainId',
      nameOf: (id) => `eip155:${BigInt(id)}`,
      expected: chainId === undefined ? undefined : `eip155:${readCount('chainId', chainId)}`,
      option: 'chainId',
    }),
  };
}

function depthOf(confirmations: Confirmations): number {
  if (confirmations === 'submitted') return SUBMITTED;
  if (confirmations === 'finalized') return FINAL;
  if (Number.isSafeInteger(confirmations) && confirmations >= 0) return confirmations;
  throw invalid(
    `confirmations must be a number of blocks, 'submitted' or 'finalized', not ${String(confirmations)}.`,
  );
}
