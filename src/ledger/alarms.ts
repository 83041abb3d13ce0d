import { publish } from '../base/events.js';

/** Something that no caller is waiting to hear, and that a person should. */
export interface Alarm {
  code:
    | 'LATE_RESULT'
    | 'RESULT_NOT_KEPT'
    | 'RESULT_NOT_RECORDED'
    | 'CHECK_FAILED'
    | 'CHORE_FAILED'
    | 'FLOW_PAUSED'
    | 'FLOW_STUCK'
    | 'RECEIPT_MISSING'
    | 'RECEIPTS_LOST'
    | 'WEBHOOK_PARKED'
    | 'RECORDS_RESTORED'
    | 'RECORDS_LOST'
    | 'STORE_UNFIT'
    | 'STORE_DEGRADED'
    | 'CLOCK_AHEAD';
  message: string;
  operationId?: string;
  cause?: unknown;
}

export type AlarmListener = (alarm: Alarm) => void;

/** Alarms go to `listener`, or to standard error if there is none or it throws. */
export function alarmsTo(listener: AlarmListener | undefined): AlarmListener {
  return (alarm) => {
    publish({ source: 'ledger', type: 'alarm', ...alarm });
    if (!listener) return warn(alarm);
    const notify = async (): Promise<void> => listener(alarm);
    notify().catch(() => warn(alarm));
  };
}

function warn({ code, message, operationId }: Alarm): void {
  console.error(`retrysafe: ${code}: ${message}${operationId ? ` (operation ${operationId})` : ''}`);
}
