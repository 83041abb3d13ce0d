/** What a sender keeps as a record's saved data. A stored format, which may grow but never change. */

export interface Signed {
  /** What the venue calls it: a transaction's hash or signature, or a client order id. */
  hash: string;
  /** Exactly what is sent. */
  bytes: string;
  /** It is proved that these bytes were not applied, and never can be. */
  dead?: true;
  /** They can no longer land, though they, or something that stands for them, may have. */
  ended?: true;
}

/** The types that one venue works with. */
export interface VenueTypes {
  /** What the caller asked for, as plain data. */
  intent: unknown;
  signed: Signed;
  result: unknown;
  /** What the venue's rules remember about an operation in one process. It is never stored. */
  memory: object;
}

export interface Saved<T extends VenueTypes = VenueTypes> {
  /** The network and the signer. Only a sender for the same account follows the record. */
  account: string;
  /** Which instance of the venue, where `account` alone does not say. */
  network?: string;
  intent: T['intent'];
  /** The id of the operation that this one takes the place of. */
  replaces?: string;
  /** After this time, in epoch milliseconds, it is neither signed nor sent. That of the first call is used. */
  notAfter?: number;
  /** Settings such as a gas limit. They are no part of the fingerprint, and those of the first call are used. */
  hints?: Record<string, string>;
  /** Oldest first. Each is stored here before it is sent. */
  signed: T['signed'][];
  /** The result so far, while it can still be taken back. */
  seen?: T['result'];
  /** Nothing is to be signed anew. */
  cancelled?: true;
  /** The bytes may have been sent more than once, so a refusal of one copy says nothing of the others. */
  resent?: true;
}

export function liveOf<T extends VenueTypes>(saved: Saved<T>): T['signed'][] {
  return saved.signed.filter((signed) => !signed.dead);
}

export function isOverdue({ notAfter = Number.POSITIVE_INFINITY }: Pick<Saved, 'notAfter'>): boolean {
  return Date.now() > notAfter;
}

/** Tells the ledger when a record is not in doubt, and when a person may not call it not applied. */
export function assess<T extends VenueTypes>(
  saved: Saved<T>,
  expiryOf?: (signed: T['signed']) => number,
): { provisional?: true; live?: { reason: string; until?: number } } {
  if (saved.seen !== undefined)
    return { provisional: true, live: { reason: 'is in a block, and waits only for that to become final.' } };
  const newest = liveOf(saved).at(-1);
  if (!newest || newest.ended) return {};
  const until = expiryOf?.(newest);
  const advice = until === undefined ? "Call the sender's cancel instead." : 'Wait until they have expired.';
  return { live: { reason: `has signed bytes that may have landed, or still can. ${advice}`, until } };
}
