import { RetrysafeError } from '../../base/errors.js';
import { FAULT_TYPES, type FaultPlan, type TrialFaultType } from './faults.js';

/** What a process shares with the others of its trial. */
export interface Surroundings {
  readonly script: FaultPlan;
  /** Requests whose senders have timed out, and that have yet to arrive. */
  readonly lateRequests: (() => Promise<unknown>)[];
  /** Set while a caller is waiting. It has that caller retry, and resolves when the overtaken request may go on. */
  overtake: (() => Promise<void>) | undefined;
}

export interface Outgoing<T> {
  /** One for each item, if the request is a batch. */
  points: string[];
  /** Whether it goes to the store. We do not delay those, since the ledger has its own tests for late writes. */
  isToStore?: boolean;
  perform: () => Promise<T>;
}

/**
 * One process of the app, simulated. A crash throws nothing, since `catch` and `finally` blocks would then run, as
 * they do not in a process that was killed. Instead, nothing that the process is waiting for ever comes.
 */
export class Process {
  /** No fault happens before this is set. */
  hasStarted = false;
  /** Hears of a crash, once everything of the process has been stopped. */
  onCrash: (() => void) | undefined;
  /** Above 0 while an attempt of this process holds a lease. */
  leases = 0;
  /** For each connection to the store that it holds, what gives it back at a crash. */
  readonly connections = new Set<() => void>();
  readonly #life = new AbortController();
  /** Resolves when the process crashes or is stopped. */
  readonly ended = new Promise((resolve) => this.#life.signal.addEventListener('abort', resolve));
  readonly #surroundings: Surroundings;

  constructor(surroundings: Surroundings) {
    this.#surroundings = surroundings;
  }

  /** Aborts when the process ends. */
  get signal(): AbortSignal {
    return this.#life.signal;
  }

  stop(): void {
    for (const giveBack of this.connections) giveBack();
    this.#life.abort();
  }

  /** Does `work`, and hands its outcome over, only for as long as the process lives. */
  async whileAlive<T>(work: () => Promise<T>): Promise<T> {
    if (this.signal.aborted) return never();
    return work().finally(() => (this.signal.aborted ? never() : undefined));
  }

  /** Sends a request to another system, with the fault that the script has for it. */
  send<T>({ points, isToStore, perform }: Outgoing<T>): Promise<T> {
    return this.whileAlive(async () => {
      const { script, lateRequests, overtake } = this.#surroundings;
      const canHappen = (type: TrialFaultType): boolean =>
        type === 'overlap' ? overtake !== undefined : type !== 'late-request' || !isToStore;
      const types = FAULT_TYPES.filter(canHappen);
      const faults = this.hasStarted ? points.map((point) => script.reach(point, types)) : [];
      const fault = faults.find(Boolean);

      if (fault === 'crash-before') return this.#crash();
      if (fault === 'late-request') lateRequests.push(perform);
      if (fault === 'late-request' || fault === 'lost-request') throw timeout(points, isToStore);
      if (fault === 'overlap') await this.whileAlive(async () => overtake?.());
      return perform().finally(() => {
        if (fault === 'lost-answer') throw timeout(points, isToStore);
        return fault === 'crash-after' ? this.#crash() : undefined;
      });
    });
  }

  #crash(): Promise<never> {
    if (!this.signal.aborted) {
      this.stop();
      this.onCrash?.();
    }
    return never();
  }
}

/** A new promise each time, so that whatever waits for it can be collected. */
export function never(): Promise<never> {
  return new Promise(() => {});
}

/** The same error for a lost request and a lost answer, since a real caller cannot tell them apart either. */
function timeout([point]: string[], isToStore: boolean | undefined): Error {
  const message = `${point} timed out, by a fault of this trial.`;
  return isToStore
    ? new RetrysafeError('STORE_UNAVAILABLE', message)
    : Object.assign(new Error(message), { name: 'TimeoutError', code: 'ETIMEDOUT' });
}
