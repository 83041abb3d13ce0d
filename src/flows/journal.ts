import { RetrysafeError } from '../base/errors.js';
import {
  type Attempt,
  doneStep,
  type Engine,
  encodeNotes,
  notesOf,
  type RecordName,
  StepList,
  type StoredRecord,
  stepId,
  updateAfter,
} from '../ledger/front.js';
import {
  DELIVERED,
  type FlowNotes,
  type Retry,
  type StepNotes,
  splitStepList,
  stepNotesOf,
} from './notes.js';

/** The records of one flow and its steps, as the attempt that holds the flow reads and writes them. */
export class Journal {
  readonly engine: Engine;
  readonly attempt: Attempt;
  /** The steps that earlier runs named, oldest first, each with its record as this run found it. */
  readonly earlier = new Map<string, StoredRecord | undefined>();
  readonly #list: StepList;
  /** The place of each outcome whose order is noted. */
  readonly #ranks = new Map<string, number>();
  /** Entries for the list of steps, which its next write carries. */
  readonly #unwritten = new Set<string>();
  /** The store's time minus this process's. */
  #clockOffset: Promise<number> | undefined;

  constructor(engine: Engine, attempt: Attempt) {
    this.engine = engine;
    this.attempt = attempt;
    this.#list = new StepList(engine.records, attempt);
  }

  async load(): Promise<void> {
    const { steps, delivered } = splitStepList(await this.#list.names());
    const records = await Promise.all(steps.map((name) => this.read(name)));
    for (const [at, name] of steps.entries()) this.earlier.set(name, records[at]);
    for (const [rank, name] of delivered.entries()) this.#ranks.set(name, rank);
  }

  /** Those that are durable, oldest first. */
  async stepNames(): Promise<string[]> {
    return splitStepList(await this.#list.names()).steps;
  }

  /** Makes all that has been noted durable, with the name of `step` if one is given. Throws if the flow is lost. */
  async commit(step?: string): Promise<void> {
    const entries = step === undefined ? [...this.#unwritten] : [...this.#unwritten, step];
    // These calls share one write.
    await (entries.map((entry) => this.#list.confirm(entry)).pop() ?? this.attempt.note({}));
    for (const entry of entries) this.#unwritten.delete(entry);
  }

  /** Where an earlier run gave the code this step's outcome, among those whose order it noted. */
  rankOf(step: string): number | undefined {
    return this.#ranks.get(step);
  }

  /** Notes that the code gets this outcome next. It can act on that only after a `commit`, which records it. */
  noteDelivery(step: string): void {
    if (!this.#ranks.has(step)) this.#unwritten.add(DELIVERED + step);
  }

  get hasUnwrittenOrder(): boolean {
    return this.#unwritten.size > 0;
  }

  get notes(): Readonly<FlowNotes> {
    return this.attempt.notes.front?.flow as FlowNotes;
  }

  /** The next write of the flow's record carries the change. */
  noteLater(change: Partial<FlowNotes>): void {
    this.attempt.noteLater({ front: { flow: { ...this.notes, ...change } } });
  }

  retryOf(step: string): Retry | undefined {
    return this.notes.retries?.find((retry) => retry.step === step);
  }

  setRetry(step: string, retry: Retry | undefined): void {
    if (!retry && !this.retryOf(step)) return;
    const others = this.notes.retries?.filter((each) => each.step !== step) ?? [];
    this.noteLater({ retries: retry ? [...others, retry] : others });
  }

  /** A step has been settled since the last run. If it was applied, the flow has got past any trouble. */
  noteSettled(step: string, wasApplied: boolean): void {
    this.setRetry(step, undefined);
    if (this.notes.trouble && wasApplied) this.noteLater({ trouble: undefined });
  }

  /** Sleeps and pauses outlast a process, so they go by the store's clock. */
  async storeNow(): Promise<number> {
    const { records, clock } = this.engine;
    const { id } = this.attempt.name;
    this.#clockOffset ??= records.peek(id).then((record) => {
      if (record) return record.readAt - clock.now();
      throw new RetrysafeError('LEASE_LOST', 'The flow has no record any more.', { operationId: id });
    });
    return Math.floor((await this.#clockOffset) + clock.now());
  }

  nameOf(step: string, kind = `${this.attempt.name.kind}/${step}`): RecordName {
    const { id, scope, key, fingerprint } = this.attempt.name;
    return { id: stepId(id, step), kind, scope, key, fingerprint };
  }

  read(step: string): Promise<StoredRecord | undefined> {
    return this.engine.records.read(stepId(this.attempt.name.id, step));
  }

  /** Gives a named step a done record, unless it has a record or an open transaction has claimed it. */
  async insert(name: RecordName, step: StepNotes): Promise<boolean> {
    const insert = doneStep(name, { parent: this.attempt.name.id, front: { step } }, null);
    return (await this.engine.records.put(insert)) === true;
  }

  /**
   * Closes a named step that has no record, so that no attempt which stalled after naming it can start it later.
   * Resolves to whether the step is now sure never to be applied.
   */
  skip(name: RecordName): Promise<boolean> {
    return this.insert(name, { notApplied: 'The flow ended first.', skipped: true });
  }

  /** Ends a sleep or a wait, unless it has changed since it was read. So of two runs only one decides. */
  async endWait(record: StoredRecord, ending: StepNotes, result: Uint8Array | null): Promise<boolean> {
    const notes = encodeNotes({ ...notesOf(record), front: { step: { ...stepNotesOf(record), ...ending } } });
    const write = updateAfter(record, { state: 'done', notes, result, dueInMs: null });
    return (await this.engine.records.put(write)) === true;
  }
}
