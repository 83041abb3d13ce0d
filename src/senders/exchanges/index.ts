export type { SenderEvent } from '../options.js';
export type { SendStatus } from '../status.js';
export { type BinanceOptions, type BinanceOrder, type BinanceResult, binanceSpot } from './binance.js';
export {
  createExchangeSender,
  type ExchangeCancelRequest,
  type ExchangeSender,
  type ExchangeSenderOptions,
  type Replacement,
} from './sender.js';
export type {
  CancelRules,
  ExchangeVenue,
  OrderAnswer,
  PlacedOrder,
  SignedOrder,
  SigningContext,
} from './venue.js';
