/** For brokers that hide a received message for a time, and deliver it again unless it is acknowledged by then. */
import { Activity } from '../../base/activity.js';
import type { Delivery } from '../inbox/message.js';
import { type Sink, type Subscription, withHeartbeat } from '../inbox/source.js';

const MAX_IN_HAND = 500;

export interface PolledQueue<Message> {
  hiddenMs: number;
  /** A long poll, which hides what it gives for `hiddenMs`. */
  receive: (signal: AbortSignal) => Promise<Message[]>;
  /** Drains a backlog with up to `calls` short polls at once. Each repeats while it gets a full `size` of messages. */
  backlog?: { calls: number; size: number; receive: () => Promise<Message[]> };
  deliveryOf: (message: Message) => Delivery;
  /** Hides the message for `ms` from now. With 0, it is given back to the queue. */
  hide: (message: Message, ms: number) => Promise<unknown>;
  acknowledge: (message: Message) => Promise<unknown>;
}

export function poll<Message>(sink: Sink, queue: PolledQueue<Message>): Subscription {
  const { hiddenMs, backlog } = queue;
  const inHand = new Activity();
  const backlogCalls = new Activity();
  const closed = new AbortController();
  let close!: () => void;
  const isClosed = new Promise<void>((resolve) => (close = resolve));
  const warn = (error: unknown): void => sink.warn(error);
  const broke = (error: unknown): void => sink.broke(error);

  /** Hiding a message for longer may change its receipt, so that never overlaps its acknowledgement. */
  async function settle(message: Message): Promise<unknown> {
    const answer = sink.deliver(queue.deliveryOf(message));
    if (await withHeartbeat(answer, hiddenMs / 3, () => queue.hide(message, hiddenMs).catch(warn)))
      return queue.acknowledge(message);
    // If it were given back any sooner, our own long poll would take it again, and use up a delivery.
    await isClosed;
    return queue.hide(message, 0);
  }

  /** Returns whether there seem to be more. */
  function take(messages: Message[]): boolean {
    for (const message of messages) void inHand.during(() => settle(message).catch(warn));
    return messages.length === backlog?.size && inHand.count < MAX_IN_HAND && !sink.isClosing;
  }

  async function drain(receive: () => Promise<Message[]>): Promise<void> {
    for (let hasMore = true; hasMore; ) hasMore = take(await receive());
  }

  async function longPoll(): Promise<void> {
    while (!sink.isClosing) {
      if (inHand.count >= MAX_IN_HAND) await inHand.below(MAX_IN_HAND);
      else if (take(await queue.receive(closed.signal)) && backlog && backlogCalls.count < backlog.calls)
        void backlogCalls.during(() => drain(backlog.receive).catch(broke));
    }
  }

  longPoll().catch(broke);
  return {
    // A long poll that cannot be called off is not waited for. What it still brings is given back.
    async close() {
      closed.abort();
      await backlogCalls.idle();
      close();
      await inHand.idle();
    },
  };
}
