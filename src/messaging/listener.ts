import { messageOf } from '../base/errors.js';
import { type Listener, publish } from '../base/events.js';

const WARN_EVERY_MS = 5000;
const MAX_ERROR_LENGTH = 2000;

/**
 * Events go to the process's stream, and to `listener`. With none, those that `warningOf` has words for go to
 * standard error, each type once in a while.
 */
export function eventsTo<Event extends { type: string }>(
  source: 'inbox' | 'relay',
  listener: Listener<Event> | undefined,
  warningOf: (event: Event) => string | undefined,
): (event: Event) => void {
  const quietUntil = new Map<string, number>();
  const warn = (event: Event): void => {
    const warning = warningOf(event);
    if (warning === undefined || performance.now() < (quietUntil.get(event.type) ?? 0)) return;
    quietUntil.set(event.type, performance.now() + WARN_EVERY_MS);
    console.error(`retrysafe: ${warning.replace(/\p{Cc}/gu, ' ')}`);
  };
  return (event) => publish(Object.assign(event, { source }), listener ?? warn);
}

/** An error's message, as every database can keep it. */
export function errorText(error: unknown): string {
  return messageOf(error).slice(0, MAX_ERROR_LENGTH).replaceAll('\0', ' ');
}
