import { isHeard, publish } from '../../base/events.js';
import { queueNameOf } from './entry.js';

/** It holds nothing of the request. */
export interface WebhookEvent {
  source: 'webhook';
  /** A `duplicate` is a copy of one that is still in the queue. Later copies are the ledger's replays. */
  type: 'refused' | 'queued' | 'duplicate' | 'delivered' | 'failed' | 'parked';
  /** The route's kind, or the consumer. */
  kind: string;
  /** Of its entry in the queue. */
  operationId: string | undefined;
}

export function publishWebhook(
  { id, kind }: { id?: string; kind: string },
  type: WebhookEvent['type'],
): void {
  if (isHeard()) publish<WebhookEvent>({ source: 'webhook', type, kind: queueNameOf(kind), operationId: id });
}
