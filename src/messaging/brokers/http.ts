import { callback, delay, httpUrl, objectOrFunction, readOptions, wholeNumber } from '../../base/options.js';
import { createFetch } from '../../fetch/create-fetch.js';
import type { FetchOptions } from '../../fetch/options.js';
import type { OutgoingEvent, Publisher } from '../outbox/publisher.js';

const TOPIC_HEADER = 'retrysafe-topic';

export interface HttpPublisherOptions
  extends Pick<FetchOptions, 'attempts' | 'timeout' | 'deadline' | 'fetch'> {
  /** Added to each request, such as `authorization` or a signature. */
  headers?:
    | Record<string, string>
    | ((event: OutgoingEvent) => Record<string, string> | Promise<Record<string, string>>);
  /** The most requests at once. Default 16. */
  concurrency?: number;
}

/** POSTs each event, with its id as the `Idempotency-Key`. Only a 2xx confirms it. */
export function httpPublisher(
  url: string | URL | ((event: OutgoingEvent) => string | URL),
  options: HttpPublisherOptions = {},
): Publisher {
  if (typeof url !== 'function') httpUrl(url, "httpPublisher's first argument, unless it is a function,");
  readOptions('httpPublisher', options, {
    headers: objectOrFunction,
    concurrency: wholeNumber(1, 10_000),
    attempts: wholeNumber(1),
    timeout: delay,
    deadline: delay,
    fetch: callback(),
  });
  // The defaults are short, since the relay tries again anyway, and they fit within the relay's own timeout.
  const { headers: more, concurrency = 16, attempts = 2, timeout = '10s', deadline = '25s', fetch } = options;
  const send = createFetch({ idempotencyKeys: true, attempts, timeout, deadline, fetch });
  return {
    concurrency,
    async publish(event) {
      const headers = new Headers(event.headers);
      headers.set(TOPIC_HEADER, event.topic);
      const added = typeof more === 'function' ? await more(event) : more;
      for (const [name, value] of Object.entries(added ?? {})) headers.set(name, value);
      const response = await send(typeof url === 'function' ? url(event) : url, {
        method: 'POST',
        headers,
        body: event.body,
        idempotencyKey: event.id,
        // Following a redirect would turn the POST into a GET, whose 200 would pass for delivery.
        redirect: 'manual',
      });
      await response.body?.cancel();
      if (!response.ok) throw new Error(`the endpoint answered ${response.status}`);
    },
  };
}
