import { isHeard, publish } from '../base/events.js';
import type { RecordName } from '../ledger/front.js';

/** It holds no key, scope, input or result. */
export interface FlowEvent {
  source: 'flow';
  type: 'started' | 'resumed' | 'waiting' | 'paused' | 'stuck' | 'done' | 'failed';
  /** The flow's name. */
  kind: string;
  operationId: string;
}

export function publishFlow({ id, kind }: RecordName, type: FlowEvent['type']): void {
  if (isHeard()) publish<FlowEvent>({ source: 'flow', type, kind, operationId: id });
}
