import { types } from 'node:util';
import type { Duration } from '../../base/duration.js';
import { messageOf } from '../../base/errors.js';
import type { Listener } from '../../base/events.js';
import {
  callback,
  duration,
  flag,
  matching,
  type OptionReader,
  type OptionValues,
  or,
  readOptions,
  required,
  wholeNumber,
} from '../../base/options.js';
import { type Ledger, type Opener, type Policy, policyFor, validName } from '../../ledger/front.js';
import { eventsTo } from '../listener.js';
import { type BackoffOptions, backoff, DEFAULT_BACKOFF, TABLE_OPTIONS } from '../options.js';
import type { MessageReaders } from './message.js';

/** What became of a message. Acknowledge it, unless it is `failed` or `deferred`. */
export type InboxOutcome =
  | { type: 'handled' | 'duplicate' }
  | { type: 'parked'; error: unknown; parkedId: string }
  /** `attempts` is absent if the fault was not the message's, such as an outage, and so did not count. */
  | { type: 'failed'; error: unknown; attempts?: number; retryInMs: number }
  /** Not tried, since an earlier message of its key has failed. */
  | { type: 'deferred' };

export type TriedOutcome = Exclude<InboxOutcome, { type: 'deferred' }>;

export type InboxEvent = { consumer: string } & (
  | (TriedOutcome & { messageId: string | undefined })
  /** The broker or the database failed a consumer, which will try again. */
  | { type: 'error'; error: unknown }
);

export interface InboxOptions<Client = unknown, Payload = unknown> extends MessageReaders<Payload> {
  /** On SQLite, Postgres or MySQL. */
  ledger: Ledger<Client>;
  /** Each consumer handles a message once. It is the kind of its records. */
  consumer: string;
  /** The failures after which a message is parked. Default 10. */
  attempts?: number;
  backoff?: BackoffOptions;
  /** How long an id is remembered. Make it longer than the broker can redeliver. By default, the ledger's. */
  window?: Duration;
  /** With `false`, a known id with another payload is a duplicate. By default it is refused and parked. */
  comparePayloads?: boolean;
  /** The table of failed messages. Default `retrysafe_inbox`. */
  table?: string;
  /** With `false` it runs no DDL, and refuses to work until `retrysafe migrate` has. */
  migrate?: boolean;
  /** By default, failures go to standard error. */
  onEvent?: (event: InboxEvent) => unknown;
}

export interface OrmInboxOptions<Client, Payload = unknown> extends InboxOptions<unknown, Payload> {
  /** Gives handlers your ORM's transaction: `(work) => db.transaction().execute((trx) => work(fromKysely(trx)))`. */
  transaction: Opener<Client>;
}

const synchronous = <F>(): OptionReader<F> =>
  matching(
    'synchronous: a function that is not async',
    (value) => typeof value === 'function' && !types.isAsyncFunction(value),
  );

const INBOX_OPTIONS = {
  ...TABLE_OPTIONS,
  consumer: required(validName),
  attempts: wholeNumber(1, 1_000_000),
  backoff,
  window: or('forever', duration),
  comparePayloads: flag,
  id: synchronous<MessageReaders<unknown>['id']>(),
  decode: synchronous<MessageReaders<unknown>['decode']>(),
  transaction: callback<Opener>(),
  migrate: flag,
  onEvent: callback<Listener<InboxEvent>>(),
};

const DEFAULTS = { attempts: 10, backoff: DEFAULT_BACKOFF, comparePayloads: true };

/** The options as they were read, with their defaults and what follows from them. */
export type InboxSettings = OptionValues<typeof INBOX_OPTIONS> &
  typeof DEFAULTS & { ledger: Ledger; policy: Policy; emit: (event: InboxEvent) => void };

export function readInboxOptions(options: InboxOptions): InboxSettings {
  const read = readOptions('createInbox', options, INBOX_OPTIONS);
  const { ledger } = options;
  const policy = policyFor(ledger.engine.settings, read.consumer, { window: read.window, wait: 0 });
  return { ...DEFAULTS, ...read, ledger, policy, emit: eventsTo('inbox', read.onEvent, warningOf) };
}

function warningOf(event: InboxEvent): string | undefined {
  if (!('error' in event)) return undefined;
  const { consumer, error } = event;
  if (event.type === 'error') return `${consumer} will try again: ${messageOf(error)}`;
  const message =
    event.messageId === undefined ? 'a message' : `the message ${JSON.stringify(event.messageId)}`;
  return `${consumer} ${event.type === 'parked' ? 'has parked' : 'has yet to handle'} ${message}: ${messageOf(error)}`;
}
