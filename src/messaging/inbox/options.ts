import { types } from 'node:util';
import type { Backoff } from '../../base/backoff.js';
import type { Duration } from '../../base/duration.js';
import { invalid, messageOf } from '../../base/errors.js';
import { assertMembers } from '../../base/members.js';
import { assertName } from '../../ledger/identity.js';
import type { Ledger } from '../../ledger/ledger.js';
import type { Opener } from '../../ledger/opener.js';
import { type Policy, policyFor } from '../../ledger/options.js';
import { eventsTo } from '../listener.js';
import { assertFunction, type BackoffOptions, readBackoff, readCount } from '../options.js';
import type { Reading } from './message.js';

/** What became of a message. Acknowledge it, unless it is `failed` or `deferred`. */
export type InboxOutcome =
  | { type: 'handled' | 'duplicate' }
  | { type: 'parked'; error: unknown; parkedId: string }
  /** `attempts` is absent if the fault was not the message's, such as an outage, and so did not count. */
  | { type: 'failed'; error: unknown; attempts?: number; retryInMs: number }
  /** Not tried, since an earlier message of its key has failed. */
  | { type: 'deferred' };

export type InboxEvent = { consumer: string } & (
  | (Exclude<InboxOutcome, { type: 'deferred' }> & { messageId: string | undefined })
  /** The broker or the database failed a consumer, which will try again. */
  | { type: 'error'; error: unknown }
);

export interface InboxOptions<Client = unknown, Payload = unknown> extends Reading<Payload> {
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
  /** Of failed messages. Default `retrysafe_inbox`. */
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

export interface InboxSettings {
  ledger: Ledger;
  consumer: string;
  attempts: number;
  backoff: Backoff;
  policy: Policy;
  reading: Reading<unknown>;
  comparePayloads: boolean;
  transaction: Opener<unknown> | undefined;
  emit: (event: InboxEvent) => void;
}

const MEMBERS =
  'ledger consumer attempts backoff window comparePayloads id decode transaction table migrate onEvent'.split(
    ' ',
  );

export function readInboxOptions(options: InboxOptions & Partial<OrmInboxOptions<unknown>>): InboxSettings {
  assertMembers('createInbox', options, MEMBERS);
  const { ledger, consumer, window, comparePayloads = true, id, decode, transaction } = options;
  assertName('consumer', consumer);
  for (const [name, value] of Object.entries({ id, decode, transaction }))
    if (value !== undefined) assertFunction(name, value);
  if (types.isAsyncFunction(decode) || types.isAsyncFunction(id))
    throw invalid('decode and id must be synchronous. Await what you need in the handler.');
  if (typeof comparePayloads !== 'boolean') throw invalid('comparePayloads must be true or false.');
  return {
    ledger,
    consumer,
    attempts: readCount('attempts', options.attempts ?? 10, 1_000_000),
    backoff: readBackoff(options.backoff),
    policy: policyFor(ledger.engine.settings, consumer, { window, wait: 0 }),
    reading: { id, decode },
    comparePayloads,
    transaction,
    emit: eventsTo('inbox', options.onEvent, warningOf),
  };
}

function warningOf(event: InboxEvent): string | undefined {
  if (!('error' in event)) return undefined;
  const { consumer, error } = event;
  if (event.type === 'error') return `${consumer} will try again: ${messageOf(error)}`;
  const message =
    event.messageId === undefined ? 'a message' : `the message ${JSON.stringify(event.messageId)}`;
  return `${consumer} ${event.type === 'parked' ? 'has parked' : 'has yet to handle'} ${message}: ${messageOf(error)}`;
}
