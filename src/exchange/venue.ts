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

/** The rules of one exchange. A client order id is a handle for finding an order, and guarantees nothing. */
export interface ExchangeVenue<Order, Result> {
  /** The records' kind. */
  name: string;
  /** Tells this account from others on the ledger. It is stored, so it must hold no secret. */
  account(): string | Promise<string>;
  /** Checks an order, and spells it one way, since its digest tells a retry from a reused key. */
  normalize?(order: Order): Order;
  /** The operation's UUID in the venue's format. */
  clientOrderId(operationId: string): string;
  /** The request, which is stored and then sent. It must hold no secret. */
  sign(order: Order, context: SigningContext): string | Promise<string>;
  /** `sign` is quick, and asks nobody. It may then be called for a retry too, which saves a new order one commit. */
  signsLocally?: boolean;
  /** Sends it once. `not-applied` says that this copy was refused for good. A throw counts as unknown. */
  send(signed: SignedOrder<Order>): Promise<OrderAnswer<Result>>;
  /** The order, if the venue shows it. That it does not is never taken for proof. */
  find(signed: SignedOrder<Order>): Promise<Result | undefined>;
  /** Only for a venue that runs the same bytes once, however often they come: whether to send them again now. */
  mayResend?(signed: SignedOrder<Order>): boolean;
  /** Only for a venue that can prove it: true if the order never ran, and now never can. */
  revoke?(signed: SignedOrder<Order>): Promise<boolean>;
  close?(): Promise<void>;
}
