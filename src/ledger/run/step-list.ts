import { appendSteps, readStepNames, type StepNames } from '../record/step-names.js';
import type { RecordAccess } from '../store/records.js';
import type { Attempt } from './attempt.js';

/** Names an attempt's steps in its record. Steps that start together share one write. */
export class StepList {
  readonly #records: RecordAccess;
  readonly #attempt: Attempt;
  #durable: StepNames;
  #names: Promise<Set<string>> | undefined;
  #lastWrite: Promise<unknown> = Promise.resolve();
  /** The write that waits for `#lastWrite`, and can still take more names. */
  #next: { names: Set<string>; written: Promise<void> } | undefined;

  constructor(records: RecordAccess, attempt: Attempt) {
    const { steps, stepPages } = attempt.notes;
    this.#records = records;
    this.#attempt = attempt;
    this.#durable = { steps, stepPages };
  }

  /** The names that are durable, oldest first. The set grows with the list. */
  names(): Promise<ReadonlySet<string>> {
    return this.#read();
  }

  /** Adds `name` unless it is there. Either way it writes, and so throws unless the attempt still holds its record. */
  confirm(name: string): Promise<void> {
    if (!this.#next) {
      const names = new Set<string>();
      const write = (): Promise<void> => this.#write(names);
      this.#next = { names, written: this.#lastWrite.then(write, write) };
      this.#lastWrite = this.#next.written;
    }
    this.#next.names.add(name);
    return this.#next.written;
  }

  #read(): Promise<Set<string>> {
    this.#names ??= readStepNames(this.#records, this.#durable).then(
      (names) => new Set(names),
      (error: unknown) => {
        this.#names = undefined;
        throw error;
      },
    );
    return this.#names;
  }

  async #write(names: Set<string>): Promise<void> {
    this.#next = undefined;
    const known = await this.#read();
    const added = [...names].filter((name) => !known.has(name));
    const list = await appendSteps(this.#records, this.#attempt.name.id, this.#durable, added);
    await this.#attempt.note(list);
    this.#durable = list;
    for (const name of added) known.add(name);
  }
}
