/**
 * One run of a flow: from taking its record until the flow ends, or can go no further for now.
 *
 * The flow's code starts from the top and is given the recorded outcomes. Nothing new starts until it has reached every
 * recorded step. A call that cannot be settled now never returns, which is why the code cannot catch an unknown outcome.
 */
import { backoffMs, type Timer } from '../base/clock.js';
import { invalid, messageOf, NotAppliedError } from '../base/errors.js';
import { decodeValue } from '../base/value-codec.js';
import { encodeWithin, MAX_RESULT_BYTES, MAX_STEPS, readLostStart, stepId } from '../ledger/front.js';
import type { StepOutcome } from './call.js';
import { CallPromise } from './call-promise.js';
import type { FlowDefinition } from './definition.js';
import { type CallRequest, type FlowRunner, flowHandle } from './handle.js';
import type { Journal } from './journal.js';
import { type FlowFailure, stepNotesOf, type Trouble } from './notes.js';
import { Refusals } from './refusals.js';
import { type FlowTask, Scheduler } from './scheduler.js';
import { MAX_BACKOFF_MS, outcomeOf } from './steps.js';
import { isInUndoOf, runUndo, trackUndos } from './undo-context.js';

const TROUBLE_BACKOFF = { firstMs: 1000, maxMs: MAX_BACKOFF_MS };
/** The code gets this share of a lease to reach its recorded steps, in case it awaits something of its own first. */
const GRACE_SHARE = 1 / 30;
const MAX_REASON_LENGTH = 2000;
const MAX_STILL_APPLIED = 100;

/** What is to become of the flow's record. */
export type RunEnd =
  | { type: 'finished'; result: Uint8Array | null }
  | { type: 'suspended'; forMs: number; events: string[]; trouble?: Trouble; cause?: unknown }
  /** The store failed, or another run has the flow. */
  | { type: 'halted'; cause: unknown };

/** How the flow's function, or its chain of undos, has ended. */
type CodeEnd = { value: unknown } | { error: unknown };

interface HeldTask extends FlowTask {
  added: boolean;
}

export class FlowRun implements FlowRunner {
  readonly #definition: FlowDefinition;
  readonly #journal: Journal;
  readonly #scheduler: Scheduler;
  readonly #called = new Set<string>();
  /** How many of those calls have not been given an outcome. */
  #openCalls = 0;
  /** Recorded steps that the code has not called yet, each with its position. */
  readonly #unreached = new Map<string, number>();
  readonly #removed = new Set<string>();
  /** Blocked calls that have been told that the flow is ending. */
  readonly #released = new Set<FlowTask>();
  /** Calls that wait for the replay to catch up. */
  #held: HeldTask[] = [];
  readonly #undos = new Map<string, () => unknown>();
  /** The applied steps of the flow's own code that have no undo. */
  readonly #withoutUndo: string[] = [];
  #refusals = new Refusals();
  #codeEnd: CodeEnd | undefined;
  /** The code's own decision to fail, until it is recorded. */
  #failure: FlowFailure | undefined;
  /** Set once the undos have begun. */
  #endTracking: (() => void) | undefined;
  #grace: Timer | 'over' | undefined;
  #isBusy = false;
  #bug: { error: unknown; message: string } | undefined;
  #resolve: ((end: RunEnd) => void) | undefined;

  constructor(definition: FlowDefinition, journal: Journal) {
    this.#definition = definition;
    this.#journal = journal;
    this.#scheduler = new Scheduler(journal, {
      onDrained: () => this.#decide(),
      onBug: (error, step) => this.#noteBug(error, `In the step "${step}": ${messageOf(error)}`),
      onError: (cause) => this.#end({ type: 'halted', cause }),
    });
  }

  run(): Promise<RunEnd> {
    const ended = new Promise<RunEnd>((resolve) => (this.#resolve = resolve));
    const journal = this.#journal;
    this.#whileBusy(async () => {
      const { engine, attempt } = journal;
      const [lostStart] = await Promise.all([
        readLostStart(engine.records, attempt.name.id, attempt.notes),
        journal.load(),
      ]);
      if (lostStart && !this.#isFailing())
        return this.#giveUp(
          'A failover lost the transaction that started it. Start it again to let it go on, or cancel it.',
        );
      for (const name of journal.earlier.keys()) this.#unreached.set(name, this.#unreached.size);
      const input = decodeValue(journal.notes.input as Uint8Array);
      if (this.#resolve) this.#follow(() => this.#definition.code(flowHandle(journal, this), input));
    });
    return ended;
  }

  /** Ends the run now, and leaves the flow due. */
  handOver(): void {
    this.#end({ type: 'suspended', forMs: 0, events: [] });
  }

  /** Resolves when the effects that an ended run had under way have been recorded. */
  drained(): Promise<unknown> {
    return this.#scheduler.stop();
  }

  request<T>(prepare: () => CallRequest): Promise<T> {
    const promise: CallPromise<unknown> = new CallPromise((resolve, reject) => {
      const refuse = (step: string, error: Error): void => {
        this.#refusals.add(error, { step, promise });
        reject(error);
      };
      try {
        if (this.#resolve) this.#admit(prepare(), resolve, refuse);
      } catch (error) {
        this.#noteBug(error);
      }
    });
    return promise.silence() as Promise<T>;
  }

  markRemoved(name: string): void {
    this.#removed.add(name);
  }

  fail(reason: string): never {
    if (!isInUndoOf(this)) this.#failure ??= { reason: reason.slice(0, MAX_REASON_LENGTH) };
    this.#scheduler.takeTurnSoon();
    throw new Error(reason);
  }

  #admit(
    { call, added = false, undo }: CallRequest,
    resolve: (value: unknown) => void,
    refuse: (step: string, error: Error) => void,
  ): void {
    const { name } = call;
    const { earlier, attempt } = this.#journal;
    const isUndo = this.#endTracking !== undefined && isInUndoOf(this);
    if (this.#endTracking && !isUndo) return;
    // In a loop, a repeated name would get the first step's result and silently skip its own effect.
    if (this.#called.has(name))
      throw invalid(`The step name "${name}" is used twice. Give each step its own.`);
    if (!isUndo && this.#called.size >= MAX_STEPS)
      throw invalid(`A flow may have ${MAX_STEPS} steps at most.`);
    if (isUndo && undo)
      throw invalid(`The step "${name}" is part of an undo, and cannot have one of its own.`);
    const record = earlier.get(name);
    const { type, skipped } = record ? stepNotesOf(record) : {};
    if (record && !skipped && type !== call.type)
      throw invalid(
        `The step "${name}" was recorded as a ${type ?? 'step'}, and is now a ${call.type ?? 'step'}.`,
      );
    this.#called.add(name);
    this.#openCalls++;
    this.#unreached.delete(name);

    const deliver = (outcome: StepOutcome): void => {
      // With no other call open, every replay gives it at this same point.
      if (this.#openCalls-- > 1 || skipped) this.#journal.noteDelivery(name);
      if ('value' in outcome) {
        if (undo) this.#undos.set(name, () => undo(outcome.value));
        else if (!isUndo && !call.type) this.#withoutUndo.push(name);
        return resolve(outcome.value);
      }
      refuse(name, new NotAppliedError(outcome.notApplied, { operationId: stepId(attempt.name.id, name) }));
    };
    // A step that the code calls, and does not wait for, is still seen through after the code has returned.
    const isLate = this.#codeEnd !== undefined;
    const mayStart = (): boolean => {
      if (isUndo || (added && this.#missing().length > 0)) return true;
      return !this.#isFailing() && !isLate && !(call.type && this.#codeEnd);
    };
    const isLast = (): boolean => this.#openCalls === 1 && this.#unreached.size === 0 && !this.#isFailing();
    const task = { call, added, mayStart, isLast, deliver };
    const outcome = record?.state === 'done' && outcomeOf(record);
    // The code is told of a skipped step only if the flow turns out not to be ending after all.
    if (outcome && (!skipped || this.#journal.rankOf(name) !== undefined)) {
      if (this.#journal.retryOf(name)) this.#journal.noteSettled(name, 'value' in outcome);
      return this.#scheduler.replay(task, outcome);
    }
    if (this.#unreached.size === 0 && this.#held.length === 0 && !this.#scheduler.isDelivering && !this.#bug)
      return this.#start(task);
    this.#held.push(task);
    this.#scheduler.takeTurnSoon();
  }

  #start(task: FlowTask): void {
    if (this.#journal.engine.closing) return this.handOver();
    this.#scheduler.start(task, !this.#journal.earlier.has(task.call.name));
  }

  /** Runs the flow's function, or its undos. */
  #follow(code: () => unknown): void {
    const isUndo = this.#endTracking !== undefined;
    const note = (end: CodeEnd): void => {
      if (isUndo || !this.#endTracking) this.#noteCodeEnd(end);
    };
    new Promise((resolve) => resolve(code())).then(
      (value) => note({ value }),
      (error: unknown) => note({ error }),
    );
  }

  #noteCodeEnd(end: CodeEnd): void {
    this.#codeEnd = end;
    if ('error' in end && !this.#endTracking) {
      const refusal = this.#refusals.behind(end.error);
      if (refusal)
        this.#failure ??= { reason: `The step "${refusal.step}" was not applied: ${refusal.message}` };
      else if (!this.#isFailing()) this.#noteBug(end.error);
    }
    this.#scheduler.takeTurnSoon();
  }

  /** Called whenever the code has been given all that there is to give. */
  #decide(): void {
    const scheduler = this.#scheduler;
    const journal = this.#journal;
    if (this.#isBusy) return;
    if (journal.engine.closing) return this.handOver();
    if (this.#bug) return scheduler.isWorking ? undefined : this.#giveUp(this.#bug.message, this.#bug.error);

    const missing = this.#missing();
    if (this.#failure && !journal.notes.failure && missing.length === 0) {
      journal.noteLater({ failure: this.#failure });
      return this.#whileBusy(() => journal.commit());
    }
    const isFree = (task: HeldTask): boolean =>
      missing.length === 0 || task.added || journal.earlier.has(task.call.name);
    const free = this.#held.filter(isFree);
    this.#held = this.#held.filter((task) => !isFree(task));
    for (const task of free) this.#start(task);
    // A sleep, a wait or a retry that the flow no longer needs is dropped when it is next advanced.
    for (const task of scheduler.blocked.keys()) {
      if (task.mayStart() || this.#released.has(task)) continue;
      this.#released.add(task);
      scheduler.start(task, false);
    }
    if (scheduler.isWorking) return scheduler.watchBlocked();
    if (scheduler.blocked.size > 0)
      return journal.hasUnwrittenOrder ? this.#whileBusy(() => journal.commit()) : this.#suspend();

    const isUndoDue = this.#isFailing() && !this.#endTracking;
    if (missing.length > 0 && (this.#held.length > 0 || isUndoDue)) return this.#reportMissing(missing);
    if (isUndoDue) return this.#whileBusy(() => this.#beginUndoing());
    // With no end yet, the code is awaiting something of its own.
    const end = this.#codeEnd;
    if (!end) return;
    const ignored = 'value' in end && this.#refusals.ignored();
    if (ignored) return this.#noteCodeEnd({ error: ignored });
    this.#whileBusy(() => this.#finish(end));
  }

  #isFailing(): boolean {
    return this.#failure !== undefined || this.#journal.notes.failure !== undefined;
  }

  /** The recorded steps that the code has yet to reach. Those of the undos count only once the undos have begun. */
  #missing(): string[] {
    const { undoFrom } = this.#journal.notes;
    const end = this.#endTracking || undoFrom === undefined ? Number.POSITIVE_INFINITY : undoFrom;
    return [...this.#unreached]
      .filter(([name, at]) => at < end && !this.#removed.has(name))
      .map(([name]) => name);
  }

  #reportMissing([step]: string[]): void {
    const { clock, leases } = this.#journal.engine;
    if (this.#grace !== 'over') {
      this.#grace ??= clock.after(leases.durationMs * GRACE_SHARE, () => {
        this.#grace = 'over';
        this.#scheduler.takeTurnSoon();
      });
      return;
    }
    const next = this.#held[0]?.call.name;
    const instead = next === undefined ? 'so it cannot be undone' : `and has come to "${next}" instead`;
    this.#giveUp(
      `The code has not reached the recorded step "${step}", ${instead}. Declare the change with "added", "renamedFrom" or flow.removed.`,
    );
  }

  /** Steps that the code no longer calls must be settled all the same. Resolves to false, and ends the run, if one is not. */
  async #closeUnreached(before: number): Promise<boolean> {
    const journal = this.#journal;
    for (const [name, at] of this.#unreached) {
      const record = journal.earlier.get(name);
      if (at >= before || record?.state === 'done' || (!record && (await journal.skip(journal.nameOf(name)))))
        continue;
      const id = stepId(journal.attempt.name.id, name);
      this.#giveUp(
        `The code no longer calls the step "${name}", which is not settled. Restore it, or resolve ${id}.`,
      );
      return false;
    }
    return true;
  }

  async #beginUndoing(): Promise<void> {
    const journal = this.#journal;
    const names = await journal.stepNames();
    const { undoFrom = names.length } = journal.notes;
    if (!(await this.#closeUnreached(undoFrom)) || !this.#resolve) return;
    journal.noteLater({ undoFrom });
    this.#endTracking = trackUndos();
    this.#codeEnd = undefined;
    this.#refusals = new Refusals();
    this.#follow(() =>
      runUndo(this, async () => {
        for (const name of names.reverse()) await this.#undos.get(name)?.();
      }),
    );
  }

  async #finish(end: CodeEnd): Promise<void> {
    if ('error' in end) return this.#retryUndoLater(end.error);
    if (!(await this.#closeUnreached(Number.POSITIVE_INFINITY))) return;
    if (this.#endTracking) this.#noteStillApplied();
    try {
      this.#end({
        type: 'finished',
        result: this.#endTracking ? null : encodeWithin(MAX_RESULT_BYTES, end.value),
      });
    } catch (error) {
      this.#noteBug(error);
    }
  }

  /** A caller who is told that nothing was applied starts again under a new key, so that must be true. */
  #noteStillApplied(): void {
    const journal = this.#journal;
    const { failure, undoFrom = 0 } = journal.notes;
    const removed = [...this.#unreached].flatMap(([name, at]) => {
      const record = journal.earlier.get(name);
      const { type, notApplied } = record ? stepNotesOf(record) : {};
      return record && at < undoFrom && !type && notApplied === undefined ? [name] : [];
    });
    const stillApplied = [...removed, ...this.#withoutUndo].slice(0, MAX_STILL_APPLIED);
    if (stillApplied.length > 0)
      journal.noteLater({ failure: { ...(failure as FlowFailure), stillApplied } });
  }

  /** An undo is owed, so the step that made it fail loses its final record, and a later run tries that step again. */
  async #retryUndoLater(error: unknown): Promise<void> {
    const { step, message = messageOf(error) } = this.#refusals.behind(error) ?? {};
    const record = step === undefined ? undefined : await this.#journal.read(step);
    if (record && stepNotesOf(record).notApplied !== undefined)
      await this.#journal.engine.records.remove(record);
    this.#giveUp(
      `${step === undefined ? 'An undo threw' : `The undo's step "${step}" was not applied`}: ${message}`,
      error,
    );
  }

  #suspend(): void {
    const blocked = [...this.#scheduler.blocked.values()];
    const dueAt = blocked.reduce((soonest, each) => Math.min(soonest, each.dueAt), Number.POSITIVE_INFINITY);
    const message = blocked.find(({ stuck }) => stuck)?.stuck ?? this.#waitBeforeUndoing();
    const { trouble, retries } = this.#journal.notes;
    // An undo that has failed before stays stuck between the attempts of its step, so that its pauses keep growing.
    const lasting = this.#endTracking && retries?.length ? trouble : undefined;
    this.#end({
      type: 'suspended',
      forMs: dueAt - this.#journal.engine.clock.now(),
      events: blocked.flatMap(({ events = [] }) => events),
      trouble: message === undefined ? lasting : this.#troubleOf('stuck', message),
    });
  }

  /** A failing flow drops its waits, but for an added one, which its code must pass to reach the steps to undo. */
  #waitBeforeUndoing(): string | undefined {
    if (!this.#isFailing() || this.#endTracking) return undefined;
    const wait = [...this.#scheduler.blocked.keys()].find(({ call }) => call.type);
    return wait && `It cannot be undone until the added ${wait.call.type} "${wait.call.name}" has ended.`;
  }

  #noteBug(error: unknown, message = messageOf(error)): void {
    this.#bug ??= { error, message };
    this.#scheduler.takeTurnSoon();
  }

  /** Ends this run, and has a later one try again. */
  #giveUp(message: string, cause?: unknown): void {
    const trouble = this.#troubleOf(this.#journal.notes.failure ? 'stuck' : 'paused', message);
    const forMs = backoffMs(TROUBLE_BACKOFF, trouble.runs, this.#journal.engine.clock.random());
    this.#end({ type: 'suspended', forMs, events: [], trouble, cause });
  }

  #troubleOf(state: Trouble['state'], message: string): Trouble {
    return {
      state,
      message: message.slice(0, MAX_REASON_LENGTH),
      runs: (this.#journal.notes.trouble?.runs ?? 0) + 1,
    };
  }

  /** Holds further decisions back until `work` has ended. */
  #whileBusy(work: () => Promise<unknown>): void {
    this.#isBusy = true;
    work().then(
      () => {
        this.#isBusy = false;
        if (this.#resolve) this.#scheduler.takeTurnSoon();
      },
      (cause: unknown) => this.#end({ type: 'halted', cause }),
    );
  }

  #end(end: RunEnd): void {
    if (!this.#resolve) return;
    void this.#scheduler.stop();
    if (this.#grace !== 'over') this.#grace?.cancel();
    this.#endTracking?.();
    this.#resolve(end);
    this.#resolve = undefined;
  }
}
