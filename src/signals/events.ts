import { type Listener, listen } from '../base/events.js';
import { callback } from '../base/options.js';
import type { FetchEvent } from '../fetch/events.js';
import type { FlowEvent } from '../flows/events.js';
import type { LedgerEvent } from '../ledger/front.js';
import type { InboxEvent } from '../messaging/inbox/options.js';
import type { RelayEvent } from '../messaging/outbox/relay-options.js';
import type { WebhookEvent } from '../messaging/webhooks/events.js';
import type { RpcEvent } from '../rpc/options.js';
import type { SenderEvent } from '../senders/options.js';
import type { SqlEvent } from '../sql/events.js';

/** Told apart by `source`, and then by `type`. */
export type RetrysafeEvent =
  | LedgerEvent
  | FlowEvent
  | SqlEvent
  | FetchEvent
  | RpcEvent
  | SenderEvent
  | WebhookEvent
  | (InboxEvent & { source: 'inbox' })
  | (RelayEvent & { source: 'relay' });

/** Hears every event of this process, as it happens. Whatever it throws is ignored. Returns a function that stops it. */
export function subscribe(listener: Listener<RetrysafeEvent>): () => void {
  callback()(listener, "subscribe's listener");
  return listen(listener);
}
