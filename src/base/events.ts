/** The process's one stream of events. `retrysafe/signals` gives it its types. */

import { isA } from './realms.js';

/** Hears events. It may be async, and whatever it throws is ignored. */
export type Listener<Event> = (event: Event) => unknown;

export interface SourcedEvent {
  source: string;
  type: string;
}

const STREAM = Symbol.for('retrysafe.events');

/**
 * Every copy of the package shares this, as there may be one for ES modules and one for CommonJS. The array is replaced,
 * never changed in place, so that a listener may subscribe or leave while it hears an event.
 */
const stream = ((globalThis as { [STREAM]?: { listeners: readonly Listener<never>[] } })[STREAM] ??= {
  listeners: [],
});

/** Returns a function that removes the listener. */
export function listen<Event extends SourcedEvent>(listener: Listener<Event>): () => void {
  const own: Listener<Event> = (event) => listener(event);
  stream.listeners = [...stream.listeners, own];
  return () => {
    stream.listeners = stream.listeners.filter((each) => each !== own);
  };
}

/** Whether anything listens. Hot paths ask this first, to avoid building an event that nobody receives. */
export function isHeard(): boolean {
  return stream.listeners.length > 0;
}

/** Sends the event to every listener of the process, and to `own`: the `onEvent` of whatever published it. */
export function publish<Event extends SourcedEvent>(event: Event, own?: Listener<Event>): void {
  for (const listener of stream.listeners) notify(listener as Listener<Event>, event);
  if (own) notify(own, event);
}

/** A broken listener must not change what a caller is told about a write. */
function notify<Event>(listener: Listener<Event>, event: Event): void {
  try {
    const result = listener(event);
    if (isA(result, 'Promise')) result.catch(() => {});
  } catch {}
}
