import type { Clock } from '../base/clock.js';
import type { Duration } from '../base/duration.js';
import { type Listener, publish } from '../base/events.js';
import {
  abortSignal,
  anyText,
  callback,
  definedIfGiven,
  delay,
  duration,
  matching,
  type OptionReader,
  type OptionValues,
  openedLedger,
  or,
  required,
} from '../base/options.js';
import { isA } from '../base/realms.js';
import { assertName, type Ledger } from '../ledger/front.js';

/** What every sender takes. */
export interface SenderOptions {
  ledger: Ledger;
  /** The records' kind. By default the venue's name. */
  kind?: string;
  /** How long a done record answers retries. Default `'forever'`. */
  window?: Duration;
  /** How long a call waits before it throws `OUTCOME_UNKNOWN`. The operation goes on. */
  timeout?: Duration;
  /** How often the venue is read while anything is unfinished. Default 1 s. */
  pollEvery?: Duration;
  /** How long one request to the venue may take. Default 10 s. */
  requestTimeout?: Duration;
  onEvent?: Listener<SenderEvent>;
}

export const SENDER_OPTIONS = {
  ledger: required(openedLedger as OptionReader<Ledger>),
  kind: anyText,
  window: or('forever', duration),
  timeout: delay,
  pollEvery: delay,
  requestTimeout: delay,
  onEvent: callback<Listener<SenderEvent>>(),
};

export interface SenderEvent {
  source: 'sender';
  kind: string;
  type:
    | 'signed' // Bytes are stored, and about to be sent.
    | 'sent' // A node or venue has them.
    | 'send-failed' // They were refused, or no answer came.
    | 'seen' // They were applied, but not yet for good.
    | 'unseen' // That was taken back.
    | 'dead' // They can never be applied.
    | 'doubt' // There is no proof either way, and a person may have to look.
    | 'done'
    | 'not-applied'
    | 'gap-filled'
    | 'error'; // Background work failed, and will be tried again.
  /** Absent if it is about the sender as a whole. */
  operationId?: string;
  hash?: string;
  reason?: string;
}

/** What every call takes. */
export interface SendOptions {
  /** The business reference, such as a payout's number. Never make it from the payee or the amount. */
  key: string;
  scope?: string;
  timeout?: Duration;
  /** Stops the wait, and not the operation. */
  signal?: AbortSignal;
}

export const SEND_OPTIONS = {
  key: required(anyText),
  scope: definedIfGiven(anyText),
  timeout: delay,
  signal: abortSignal,
};

export interface DeadlineOption {
  /** After this time nothing is signed or sent for it, and a pending transaction is cancelled. */
  notAfter?: Date;
}

const validDate = matching<Date>('a Date', (value) => isA(value, 'Date') && !Number.isNaN(value.getTime()));
export const DEADLINE_OPTION = {
  notAfter: (value: unknown, name: string): number => validDate(value, name).getTime(),
};

export type SendSettings = OptionValues<typeof SEND_OPTIONS & typeof DEADLINE_OPTION>;

export interface SenderSettings {
  ledger: Ledger;
  clock: Clock;
  kind: string;
  windowMs: number | null;
  timeoutMs: number;
  pollMs: number;
  requestTimeoutMs: number;
  emit: (event: Omit<SenderEvent, 'source' | 'kind'>) => void;
}

export function senderSettings(
  options: OptionValues<typeof SENDER_OPTIONS>,
  defaults: Pick<SenderSettings, 'kind' | 'timeoutMs'>,
): SenderSettings {
  const { ledger, kind = defaults.kind, window = 'forever' } = options;
  assertName('kind', kind);
  return {
    ledger,
    clock: ledger.engine.clock,
    kind,
    windowMs: window === 'forever' ? null : window,
    timeoutMs: options.timeout ?? defaults.timeoutMs,
    pollMs: options.pollEvery ?? 1000,
    requestTimeoutMs: options.requestTimeout ?? 10_000,
    emit: ({ type, operationId, hash, reason }) =>
      publish({ source: 'sender', type, kind, operationId, hash, reason }, options.onEvent),
  };
}
