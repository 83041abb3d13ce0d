import type { Saved, Terms } from './saved.js';
import type { Steps } from './steps.js';

/** The rules of one chain or exchange. The flow is the same for all, and is in `Steps`. */
export interface Venue<T extends Terms> {
  /** Names the network and the signer. Called until it has answered once. */
  account(): Promise<string>;
  /**
   * Signs an operation that has nothing live, and lets no signature out. Throws `NotAppliedError` if trying again
   * would not help.
   */
  sign(id: string, saved: Saved<T>): Promise<T['signed']>;
  /**
   * Signs before the claim, so that one commit stores both. Only where signing leaves no trace, and where nobody but
   * the claim's winner ever sends: the bytes of a claim that lands after it was refused must stay unsent.
   */
  signAhead?: Venue<T>['sign'];
  /** Sends bytes that are stored, once, and tells `op` what came of it. */
  send(op: Steps<T>, signed: T['signed']): Promise<void>;
  /** Reads the venue once for all of these, and takes each one's next step. */
  watch(ops: Steps<T>[], follow: Follow): Promise<void>;
  close(): Promise<void>;
}

/** Takes up an unfinished operation by its id. */
export type Follow = (id: string) => Promise<void>;

/** How far a result has got. Between these two, each venue counts in its own way. */
export const SUBMITTED = 0;
export const FINAL = Number.POSITIVE_INFINITY;
