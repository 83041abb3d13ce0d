/** A route's `queue`, in the gateway's file. */
import type { Backoff } from '../../base/clock.js';
import { members, type OptionReader, wholeNumber } from '../../base/options.js';
import { eventIdOf, type RouteSettings } from '../../http/routes.js';
import { MAX_WEBHOOK_MIB } from '../../messaging/webhooks/queue.js';

export interface RouteQueueSettings {
  attempts: number;
  backoff: Backoff;
  concurrency: number;
}

export interface GatewayRouteSettings extends RouteSettings {
  queue?: RouteQueueSettings | undefined;
}

/** An event that keeps failing is parked after about seven hours. */
export const DEFAULT_QUEUE: RouteQueueSettings = {
  attempts: 30,
  backoff: { firstMs: 1000, maxMs: 1_800_000 },
  concurrency: 16,
};

/** Reads `true`, `false`, or the settings that differ from the defaults. */
export function queueOption(delay: OptionReader<number>): OptionReader<RouteQueueSettings | undefined> {
  const settings = members({
    attempts: wholeNumber(1, 1_000_000),
    backoff: members({ first: delay, max: delay }),
    concurrency: wholeNumber(1, 1000),
  });
  return (value, name) => {
    if (typeof value === 'boolean') return value ? DEFAULT_QUEUE : undefined;
    const { backoff: { first, max } = {}, ...rest } = settings(value, name);
    const { firstMs, maxMs } = DEFAULT_QUEUE.backoff;
    return { ...DEFAULT_QUEUE, ...rest, backoff: { firstMs: first ?? firstMs, maxMs: max ?? maxMs } };
  };
}

export function* faultsOfQueue(route: GatewayRouteSettings): Generator<string> {
  if (!route.queue) return;
  if (!route.verify) yield `needs "verify" for its queue, or a forgery could take a real event's place`;
  else if (!eventIdOf(route)) yield 'needs an "eventId" for its queue';
  if (route.requireKey === false) yield `has a queue, and so always requires an event's id`;
  if (route.wait) yield 'has a queue, and so keeps no duplicate waiting';
  if ((route.maxBodyMib ?? 0) > MAX_WEBHOOK_MIB)
    yield `has a queue, which takes bodies of up to ${MAX_WEBHOOK_MIB} MiB`;
}
