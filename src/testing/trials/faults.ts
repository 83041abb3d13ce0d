/** The faults that a trial can have, and the script that says which of them it does have. */

/** Each type with the words that go before its point. They are tried in this order, the most common cause first. */
const PHRASES = {
  'lost-answer': 'a lost answer from',
  'crash-after': 'a crash after',
  'crash-before': 'a crash before',
  overlap: 'a retry that overtakes',
  'lost-request': 'a lost request to',
  'late-request': 'a request that arrives after its timeout at',
} as const;

export type TrialFaultType = keyof typeof PHRASES;
export const FAULT_TYPES = Object.keys(PHRASES) as TrialFaultType[];

export interface TrialFault {
  type: TrialFaultType;
  /** `bank.charge` for a remote call, `ledger.claim(charge)` for a write of the ledger, or `app` for the whole call. */
  point: string;
  /** Which time that the trial reaches this point, from 1. */
  occurrence: number;
}

export function describeFaults(faults: readonly TrialFault[]): string {
  const describe = ({ type, point, occurrence }: TrialFault): string =>
    `${PHRASES[type]} ${point}${occurrence > 1 ? ` #${occurrence}` : ''}`;
  return faults.map(describe).join(', and then ') || 'no fault';
}

/** Decides what happens at each point of one trial, and keeps its story. */
export class FaultPlan {
  /** The planned faults that have yet to happen, in order. */
  readonly pending: TrialFault[];
  /** The faults that could have happened since the last planned one. Each makes a further trial. */
  readonly possible: TrialFault[] = [];
  /** What happened, a line for each event. */
  readonly story: string[] = [];
  readonly #occurrences = new Map<string, number>();

  constructor(faults: readonly TrialFault[]) {
    this.pending = [...faults];
  }

  /** The fault that is to happen at `point` now, if any. `types` are those that can. */
  reach(point: string, types: readonly TrialFaultType[]): TrialFaultType | undefined {
    const occurrence = (this.#occurrences.get(point) ?? 0) + 1;
    this.#occurrences.set(point, occurrence);
    const [next] = this.pending;
    if (next?.point === point && next.occurrence === occurrence && types.includes(next.type)) {
      this.pending.shift();
      this.story.push(`  ${point}   <-- ${describeFaults([next])}`);
      return next.type;
    }
    if (!next) this.possible.push(...types.map((type) => ({ type, point, occurrence })));
    this.story.push(`  ${point}`);
    return undefined;
  }
}
