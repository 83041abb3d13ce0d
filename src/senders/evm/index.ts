export type { SenderEvent } from '../options.js';
export type { SendStatus } from '../status.js';
export {
  type Confirmations,
  createEvmSender,
  type EvmCancelRequest,
  type EvmRetryRequest,
  type EvmSender,
  type EvmSenderOptions,
  type EvmSendRequest,
  type EvmTransferRequest,
} from './sender.js';
export type { EthersSigner, ViemAccount } from './signer.js';
export type { EvmIntent, EvmLog, EvmResult, EvmSigned } from './types.js';
