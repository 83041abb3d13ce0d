import type { TransactionPartialSigner } from '@solana/kit';
import { having, listOf, type OptionValues, oneOf, readOptions, required } from '../../base/options.js';
import { type RpcUrl, rpcUrls } from '../../rpc/options.js';
import { tokenAmount, wholeAmount } from '../amounts.js';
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
import { cluster, DEPTHS } from './cluster.js';
import { intentOf, PAYLOAD_OPTIONS, readAddress, type SolanaPayload } from './intent.js';
import type { Signers } from './signing.js';
import type { SolanaResult } from './types.js';

const DEPTH_OF = { submitted: SUBMITTED, ...DEPTHS, finalized: FINAL };

export type Commitment = 'submitted' | 'processed' | 'confirmed' | 'finalized';

export interface SolanaSenderOptions extends SenderOptions {
  /** The fee payer, and the source of a transfer. */
  signer: TransactionPartialSigner;
  /** Any others that instructions or nonce accounts need. */
  signers?: readonly TransactionPartialSigner[];
  urls: readonly RpcUrl[];
  /** An endpoint on any other cluster is not used. By default all the endpoints must agree. */
  genesisHash?: string;
  /** Default `'confirmed'`. */
  commitment?: Commitment;
}

export interface SolanaCancelRequest extends SendOptions {
  commitment?: Commitment;
}

export interface SolanaRetryRequest extends SolanaCancelRequest, DeadlineOption {
  /** Signs on this durable nonce, and not on a blockhash. */
  nonceAccount?: string;
  /** Micro-lamports for each compute unit. */
  priorityFee?: bigint | number;
}

export interface SolanaSendRequest extends SolanaRetryRequest, SolanaPayload {}

export interface SolanaTransferRequest extends SolanaRetryRequest {
  mint: string;
  /** The payee's wallet, and not a token account. */
  to: string;
  /** In the token's smallest unit. */
  amount: bigint | number | string;
}

export interface SolanaSender extends SenderControls<SolanaResult> {
  /** Makes the transaction at most once for this key, however often it is called and from however many processes. */
  send(request: SolanaSendRequest): Promise<SolanaResult>;
  /** As `send`, for an SPL token. */
  transfer(request: SolanaTransferRequest): Promise<SolanaResult>;
  /** Makes the key's transaction again if it has finally `failed`. Otherwise it gives the key's result. */
  retry(request: SolanaRetryRequest): Promise<SolanaResult>;
  /** Stops sending the key's transaction. The status says whether it landed all the same. */
  cancel(request: SolanaCancelRequest): Promise<SolanaResult>;
}

const commitment = oneOf(...(Object.keys(DEPTH_OF) as Commitment[]));
const signer = having<TransactionPartialSigner>(
  'signTransactions',
  'a signer from @solana/kit that can sign without sending, such as a KeyPairSigner',
);
const SOLANA_OPTIONS = {
  ...SENDER_OPTIONS,
  signer: required(signer),
  signers: listOf(signer),
  urls: required(rpcUrls),
  genesisHash: readAddress,
  commitment,
};
const CANCEL_REQUEST = { ...SEND_OPTIONS, commitment };
const RETRY_REQUEST = {
  ...CANCEL_REQUEST,
  ...DEADLINE_OPTION,
  nonceAccount: readAddress,
  priorityFee: wholeAmount(64),
};
const SEND_REQUEST = { ...RETRY_REQUEST, ...PAYLOAD_OPTIONS };
const TRANSFER_REQUEST = {
  ...RETRY_REQUEST,
  mint: required(readAddress),
  to: required(readAddress),
  amount: required(tokenAmount(64)),
};

/** Also takes up whatever an earlier process left unfinished for this fee payer. */
export function createSolanaSender(given: SolanaSenderOptions): SolanaSender {
  const options = readOptions('createSolanaSender', given, SOLANA_OPTIONS);
  const settings = senderSettings(options, { kind: 'solana', timeoutMs: 5 * 60_000 });
  const signers: Signers = [options.signer, ...(options.signers ?? [])];
  const addresses = signers.map(({ address }) => address);
  // CAIP-2 names a cluster by the first 32 characters of its genesis hash.
  const nameOf = (hash: string): string => `solana:${hash.slice(0, 32)}`;
  const nodes = new Nodes(options.urls, settings, {
    method: 'getGenesisHash',
    nameOf,
    expected: options.genesisHash && nameOf(options.genesisHash),
    option: 'genesisHash',
  });
  const sender = new Sender(settings, cluster(nodes, signers, settings));
  const depthOf = (request: { commitment?: Commitment }): number =>
    DEPTH_OF[request.commitment ?? options.commitment ?? 'confirmed'];

  return {
    ...sender.controls,
    async send(call) {
      const request = readOptions('send', call, SEND_REQUEST);
      return sender.submit(
        request,
        { intent: intentOf(request, addresses), hints: hintsOf(request) },
        depthOf(request),
      );
    },
    async transfer(call) {
      const request = readOptions('transfer', call, TRANSFER_REQUEST);
      const token = { mint: request.mint, to: request.to, amount: String(request.amount) };
      return sender.submit(request, { intent: { token }, hints: hintsOf(request) }, depthOf(request));
    },
    async retry(call) {
      const request = readOptions('retry', call, RETRY_REQUEST);
      return sender.retry(
        request,
        depthOf(request),
        (result) => result?.status === 'failed',
        hintsOf(request),
      );
    },
    async cancel(call) {
      const request = readOptions('cancel', call, CANCEL_REQUEST);
      return sender.amend(
        request,
        depthOf(request),
        async (op) => op.saved.cancelled ?? op.note({ cancelled: true }),
      );
    },
  };
}

function hintsOf({
  nonceAccount,
  priorityFee,
}: OptionValues<typeof RETRY_REQUEST>): Record<string, string> | undefined {
  if (!nonceAccount && !priorityFee) return undefined;
  return {
    ...(nonceAccount && { nonceAccount }),
    ...(priorityFee ? { priorityFee: String(priorityFee) } : {}),
  };
}
