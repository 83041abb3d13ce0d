import { decideRetry } from '../../retry/decide.js';
import type { HttpReply } from '../../rpc/endpoint.js';

/** What one send proves. `applied(value)`, `notApplied()` and `unknown()` from `retrysafe` all fit. */
export type OrderAnswer<Result> =
  { outcome: 'applied'; value?: Result } | { outcome: 'not-applied' | 'unknown'; reason?: string };

/** An order that is signed and stored. */
export interface SignedOrder<Order> {
  order: Order;
  clientOrderId: string;
  /** What `sign` returned. */
  bytes: string;
  /** For each request to the venue. */
  timeoutMs: number;
}

export interface SigningContext {
  clientOrderId: string;
  /** The time in milliseconds, moved on until no other order on this ledger has it for this signer. */
  uniqueTime: (signer: string) => Promise<number>;
}

/** How one type of request is signed, sent and looked up. */
export interface RequestRules<Order, Result> {
  /** The request, which is stored and then sent. It must hold no secret. */
  sign(order: Order, context: SigningContext): string | Promise<string>;
  /** Sends it once. `not-applied` says that this copy was refused for good. A throw counts as unknown. */
  send(signed: SignedOrder<Order>): Promise<OrderAnswer<Result>>;
  /** The order, if the venue shows it. That it does not is never taken for proof. */
  find(signed: SignedOrder<Order>): Promise<Result | undefined>;
  /** Only for a venue that runs the same bytes once, however often they come: whether to send them again now. */
  mayResend?(signed: SignedOrder<Order>): boolean;
  /** Only for a venue that can prove it: true if the order never ran, and now never can. */
  revoke?(signed: SignedOrder<Order>): Promise<boolean>;
}

/** An order that the venue has taken, and its first answer. */
export interface PlacedOrder<Order, Result> {
  order: Order;
  placed: Result;
}

/**
 * A cancel must name its order in a way that no other order can have, so that repeating it does nothing. Its result is
 * the order once that is no longer open, for whatever reason.
 */
export interface CancelRules<Order, Result>
  extends Pick<RequestRules<PlacedOrder<Order, Result>, Result>, 'sign' | 'send' | 'find'> {
  /** Whether the order ended by a cancel, and not by a fill or in any other way. */
  wasCancelled(result: Result): boolean;
}

/** The rules of one exchange. A client order id is a handle for finding an order, and guarantees nothing. */
export interface ExchangeVenue<Order, Result> extends RequestRules<Order, Result> {
  /** The records' kind. */
  name: string;
  /** Tells this account from others on the ledger. It is stored, so it must hold no secret. */
  account(): string | Promise<string>;
  /** Tells the real exchange from its testnet, where `account` does not. */
  network?: string;
  /** Checks an order, and spells it one way, since its digest tells a retry from a reused key. */
  normalize?(order: Order): Order;
  /** The operation's UUID in the venue's format. */
  clientOrderId(operationId: string): string;
  /** `sign` is quick, and asks nobody. It may then be called for a retry too, which saves a new order one commit. */
  signsLocally?: boolean;
  /** When the venue stops admitting these bytes, in epoch milliseconds. */
  expiryOf?(bytes: string): number;
  /** For a venue that takes a nonce only while it is among the signer's highest: how many it keeps. */
  noncesKept?: number;
  cancels?: CancelRules<Order, Result>;
  close?(): Promise<void>;
}

/** What HTTP alone proves about a send whose body gave no verdict. */
export function answerByHttp({ end, text }: HttpReply): OrderAnswer<never> {
  // A venue checks credentials and rate limits at its edge, before an order reaches its engine.
  const { outcome } = decideRetry({ method: 'POST', notApplied: [401, 403, 429] }, end);
  const reason = end.stage === 'answered' ? `HTTP ${end.status}: ${text.slice(0, 200)}` : text;
  return { outcome: outcome === 'not-applied' ? outcome : 'unknown', reason };
}
