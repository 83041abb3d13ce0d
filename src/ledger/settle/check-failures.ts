import type { Clock } from '../../base/clock.js';
import { messageOf } from '../../base/errors.js';
import type { AlarmListener } from '../alarms.js';
import type { RecordName } from '../store/store.js';

const ALARM_EVERY_MS = 60_000;
/** After this many failures in a row, the fault is taken to be the check's and not one record's. */
const FAILING_AFTER = 8;

/** Counts the failures of each kind's check, and raises an alarm for them once a minute at most. */
export class CheckFailures {
  readonly #clock: Clock;
  readonly #alarm: AlarmListener;
  readonly #kinds = new Map<string, { inARow: number; unreported: number; quietUntil: number }>();

  constructor(clock: Clock, alarm: AlarmListener) {
    this.#clock = clock;
    this.#alarm = alarm;
  }

  isFailing(kind: string): boolean {
    return (this.#kinds.get(kind)?.inARow ?? 0) >= FAILING_AFTER;
  }

  answered(kind: string): void {
    const failures = this.#kinds.get(kind);
    if (failures) failures.inARow = 0;
  }

  failed({ id, kind }: RecordName, cause: unknown): void {
    const now = this.#clock.now();
    const { inARow = 0, unreported = 0, quietUntil = now } = this.#kinds.get(kind) ?? {};
    if (now < quietUntil) {
      this.#kinds.set(kind, { inARow: inARow + 1, unreported: unreported + 1, quietUntil });
      return;
    }
    this.#kinds.set(kind, { inARow: inARow + 1, unreported: 0, quietUntil: now + ALARM_EVERY_MS });
    const others = unreported > 0 ? `, as it did ${unreported} more times since its last alarm` : '';
    const message = `The check of kind "${kind}" failed${others}, so the outcome stays unknown: ${messageOf(cause)}`;
    this.#alarm({ code: 'CHECK_FAILED', message, operationId: id, cause });
  }
}
