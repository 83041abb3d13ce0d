import { systemClock } from '../../base/system-clock.js';

import type { LedgerOptions } from '../../ledger/front.js';
import { Cluster, type TestLedgerOptions } from './cluster.js';
import { FastForward } from './fast-forward.js';
import type { TrialFault } from './faults.js';

/** Short, since the slow work of a trial is in its remote calls, and those are waited for to their end. */
const PATIENCE_MS = 200;

export interface TrialSettings {
  ledger: TestLedgerOptions<unknown>;
  tries: number;
  timeoutMs: number;
}

/** The state of one trial. */
export class TrialRun {
  readonly cluster: Cluster;
  readonly settings: TrialSettings;
  /** Rejects when the trial cannot go on, whatever the test catches. */
  readonly aborted: Promise<never>;
  abort!: (error: unknown) => void;
  /** How often a flow has reported that it is stuck or paused. */
  flowTroubles = 0;
  /** The calls of `call` and `advance` that have not ended. */
  openCalls = 0;
  readonly #busy = new Set<{ what: string }>();

  constructor(faults: readonly TrialFault[], settings: TrialSettings) {
    const onAlarm: LedgerOptions['onAlarm'] = (alarm) => {
      this.tell(`  alarm ${alarm.code}: ${alarm.message}`);
      if (alarm.code === 'FLOW_STUCK' || alarm.code === 'FLOW_PAUSED') this.flowTroubles++;
      return settings.ledger.onAlarm?.(alarm);
    };
    this.cluster = new Cluster({ ...settings.ledger, onAlarm }, faults);
    this.settings = settings;
    this.aborted = new Promise((_, reject) => (this.abort = reject));
    this.aborted.catch(() => {});
  }

  tell(line: string): void {
    this.cluster.script.story.push(line);
  }

  /** Whether a remote call, or the start of a process, is under way. */
  readonly isBusy = (): boolean => this.#busy.size > 0;

  /** Holds the clock back until `work` has ended. */
  busyWith<T>(what: string, work: Promise<T>): Promise<T> {
    const entry = { what };
    this.#busy.add(entry);
    return work.finally(() => this.#busy.delete(entry));
  }

  /** For one stretch of waiting. */
  fastForward(): FastForward {
    return new FastForward(this.cluster, { patienceMs: PATIENCE_MS, isBusy: this.isBusy });
  }

  /** Runs `work`, and then lets the late requests arrive, since they do most harm after everything else. */
  async finishing<T>(work: () => Promise<T>): Promise<T> {
    this.openCalls++;
    try {
      return await work();
    } finally {
      for (const arrive of this.cluster.lateRequests.splice(0)) {
        this.tell('The late request arrives.');
        await arrive().catch(() => {});
      }
      this.openCalls--;
    }
  }

  /** Aborts the trial after its timeout, so that a hang is reported with its fault. Returns a function that ends the watch. */
  watchForHang(): () => void {
    const { timeoutMs } = this.settings;
    return systemClock.after(timeoutMs, () => {
      const awaited = [...this.#busy].map(({ what }) => what).join(', ');
      const detail = awaited && ` It was waiting for ${awaited}.`;
      this.abort(new Error(`The trial did not end within its timeout of ${timeoutMs} ms.${detail}`));
    }).cancel;
  }
}
