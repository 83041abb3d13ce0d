import { TIMED_OUT, within } from '../../base/clock.js';
import { systemClock } from '../../base/system-clock.js';
import type { Delivery } from './message.js';

/** A broker's side of a consumer. */
export interface Source {
  /** Starts to deliver. It is called again, after a pause, whenever the subscription has broken. */
  open: (sink: Sink) => Promise<Subscription>;
}

export interface Sink {
  /**
   * Call it in the broker's order. Resolves to true once the message may be acknowledged, and never rejects. After
   * false, leave the message, and all that follow it, for the broker to deliver again. Once `signal` has aborted,
   * the message is not started.
   */
  deliver(delivery: Delivery, signal?: AbortSignal): Promise<boolean>;
  /** Says that the subscription is dead. */
  broke(error: unknown): void;
  /** Says that something failed, and that the subscription goes on. */
  warn(error: unknown): void;
  /** The subscription has broken, or the consumer is stopping: fetch no more. */
  readonly isClosing: boolean;
}

export interface Subscription {
  /** Called when each delivery has had its answer. Sends the last acknowledgements, and gives the rest back. */
  close(): Promise<unknown>;
}

/**
 * The flags of a message's `count`th delivery, from a broker that gives up after `limit`. `nearLimit` is set for the last
 * quarter of them, so that a delivery which fails before the inbox has stored the message is not the last.
 */
export function deliveryCount(count: number, limit: number): Pick<Delivery, 'redelivered' | 'nearLimit'> {
  return { redelivered: count > 1, nearLimit: count > Math.max(1, limit * 0.75) };
}

/** Waits for `work`, and meanwhile calls `heartbeat` to tell the broker that it is under way. Its failure is thrown. */
export async function withHeartbeat<T>(
  work: Promise<T>,
  everyMs: number,
  heartbeat: () => unknown,
): Promise<T> {
  for (;;) {
    const result = await within(systemClock, everyMs, work);
    if (result !== TIMED_OUT) return result;
    await heartbeat();
  }
}
