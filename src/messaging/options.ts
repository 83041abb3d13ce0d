/** What the options of the inbox and the relay have in common. */
import type { Backoff } from '../base/clock.js';
import type { Duration } from '../base/duration.js';
import {
  delay,
  members,
  type OptionReader,
  openedLedger,
  readOptions,
  required,
  text,
} from '../base/options.js';

export interface BackoffOptions {
  /** The first pause. Default 100 ms. */
  first?: Duration;
  /** It doubles up to this. Default 30 s. */
  max?: Duration;
}

export const TABLE_OPTIONS = { ledger: required(openedLedger), table: text };

export const DEFAULT_BACKOFF: Backoff = { firstMs: 100, maxMs: 30_000 };

export const backoff: OptionReader<Backoff> = (value, name) => {
  const { first, max } = members({ first: delay, max: delay })(value, name);
  return { firstMs: first ?? DEFAULT_BACKOFF.firstMs, maxMs: max ?? DEFAULT_BACKOFF.maxMs };
};

/** Gives the timeout of a consumer's or a relay's `stop`. */
export function readStopTimeout(options: { timeout?: Duration }): number {
  return readOptions('stop', options, { timeout: delay }).timeout ?? 10_000;
}
