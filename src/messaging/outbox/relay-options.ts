import type { Clock } from '../../base/clock.js';
import type { Duration } from '../../base/duration.js';
import { messageOf } from '../../base/errors.js';
import type { Listener } from '../../base/events.js';
import { callback, delay, readKnownOptions, readOptions, required, wholeNumber } from '../../base/options.js';
import { eventsTo } from '../listener.js';
import { type BackoffOptions, backoff, DEFAULT_BACKOFF } from '../options.js';
import type { OutgoingEvent, Publisher } from './publisher.js';

/** It leaves out the key, the headers and the payload, since a relay's events end up in logs. */
export type EventName = Pick<OutgoingEvent, 'id' | 'topic' | 'type' | 'createdAt'>;

export type RelayEvent =
  | { type: 'published'; event: EventName }
  /** The event stays, and its key waits for it. */
  | { type: 'failed'; event: EventName; error: unknown; attempts: number; retryInMs: number }
  /** The database failed the relay, which will try again. */
  | { type: 'error'; error: unknown };

export interface RelayOptions {
  /** The most events to read at once. Up to four batches are in hand. Default 500. */
  batch?: number;
  /** How often to look for events from other processes. By default every 10 ms, slowing to 500 ms while there are none. */
  poll?: Duration;
  /** How long the keys of a relay that died wait for another. Default 10 s. */
  lease?: Duration;
  /** How long the broker may take to confirm an event. Default 30 s. */
  timeout?: Duration;
  /** The pauses between tries at an event that fails. */
  backoff?: BackoffOptions;
  /** By default, failures go to standard error. */
  onEvent?: (event: RelayEvent) => unknown;
}

const RELAY_OPTIONS = {
  batch: wholeNumber(1, 2000),
  poll: delay,
  lease: delay,
  timeout: delay,
  backoff,
  onEvent: callback<RelayOptions['onEvent']>(),
};

/** The durations are in milliseconds, here and in the settings. */
const DEFAULTS = { batch: 500, lease: 10_000, timeout: 30_000, backoff: DEFAULT_BACKOFF };

export type RelaySettings = typeof DEFAULTS & {
  poll?: number;
  clock: Clock;
  publisher: Publisher;
  emit: Listener<RelayEvent>;
};

export function readRelayOptions(
  clock: Clock,
  given: Publisher | Publisher['publish'],
  options: RelayOptions,
): RelaySettings {
  const publisher = typeof given === 'function' ? { publish: given } : given;
  readKnownOptions('The publisher', Object(publisher), {
    publish: required(callback()),
    concurrency: wholeNumber(1, 10_000),
  });
  const read = readOptions('A relay', options, RELAY_OPTIONS);
  return { ...DEFAULTS, ...read, clock, publisher, emit: eventsTo('relay', read.onEvent, warningOf) };
}

function warningOf(happened: RelayEvent): string | undefined {
  if (happened.type === 'published') return undefined;
  if (happened.type === 'error') return `The relay will try again. ${messageOf(happened.error)}`;
  const { event, attempts, error } = happened;
  return `Event ${event.id} for ${event.topic} is not published after try ${attempts}, and holds back its key: ${messageOf(error)}`;
}
