export type { SenderEvent } from '../options.js';
export type { SendStatus } from '../status.js';
export {
  type Commitment,
  createSolanaSender,
  type SolanaCancelRequest,
  type SolanaRetryRequest,
  type SolanaSender,
  type SolanaSenderOptions,
  type SolanaSendRequest,
  type SolanaTransferRequest,
} from './sender.js';
export type { SolanaIntent, SolanaResult, SolanaSigned } from './types.js';
