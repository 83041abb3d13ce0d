import type { Source } from '../inbox/source.js';
import type { WebhookQueue } from './queue.js';

/** Enough to fill the inbox's next transactions while some webhooks pause after a failure. */
const IN_HAND = 500;
const POLL_EVERY_MS = 1000;

/** The queue as an inbox's broker. The inbox does the batching, the backoff and the parking. */
export function sourceOf(queue: WebhookQueue): Source {
  return {
    async open(sink) {
      const dispatcher = queue.dispatch({
        concurrency: IN_HAND,
        pollEveryMs: POLL_EVERY_MS,
        onError: (error) => sink.warn(error),
        async deliver({ name, webhook, wasTaken }) {
          const headers = Object.fromEntries(webhook.headers);
          const isDone = await sink.deliver({
            id: name.key,
            headers,
            body: webhook.body,
            redelivered: wasTaken,
          });
          return { type: isDone ? 'delivered' : 'outage' };
        },
      });
      return { close: () => dispatcher.stop() };
    },
  };
}
