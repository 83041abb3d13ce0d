/** What every adapter exports besides its own `idempotency`. */
export type { Opener } from '../../ledger/front.js';
export { operationOf, type RequestOperation, transactionOf } from './handling.js';
export type { IdempotencyOptions, RouteOptions, Scope } from './options.js';
