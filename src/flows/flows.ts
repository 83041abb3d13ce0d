import { backoffMs, TIMED_OUT, within } from '../base/clock.js';
import type { Duration } from '../base/duration.js';
import { BRAND, hasCode, invalid, type Outcome, RetrysafeError } from '../base/errors.js';
import { assertMembers, delay, or, readOptions } from '../base/options.js';
import { decodeValue } from '../base/value-codec.js';
import {
  Attempt,
  type ClaimRequest,
  claimResumable,
  describe,
  type Engine,
  encodeWithin,
  fingerprintOf,
  interruptResumable,
  isDue,
  policyFor,
  type RecordName,
  type RunResult,
  readName,
  refusalError,
  type SqlSession,
  type StoredRecord,
  sendMessage,
  storeResumable,
  wakeRecord,
} from '../ledger/front.js';
import type { FlowDefinition } from './definition.js';
import { publishFlow } from './events.js';
import { type FlowFailure, type FlowNotes, flowNotesOf } from './notes.js';
import { type FlowSettings, type FlowsOptions, readFlowSettings, stepName } from './options.js';
import { type FlowStatus, readFlowStatus } from './status.js';
import { type FlowEnding, Worker } from './worker.js';

/** For an input, which each write of the flow's record repeats, and for an event's payload. */
const MAX_VALUE_BYTES = 1024 * 1024;
/** For a caller who waits for a flow that it is not running. */
const WATCHING = { firstMs: 10, maxMs: 1000 };
const REQUEST_MEMBERS = ['key', 'scope', 'input', 'window'];
const waitOption = or(0, delay);

type AnyFlow = FlowDefinition<never>;

export interface FlowName {
  /** Whose key it is: an account or tenant. */
  scope?: string;
  /** Names one flow, best by a business reference. */
  key: string;
}

export type FlowRequest<Input> = FlowName & {
  /** How long the finished flow still answers retries: a duration, or `'forever'`. */
  window?: Duration;
} & (undefined extends Input ? { input?: Input } : { input: Input });

/** The flow has failed, and each of its applied steps that has an undo has been undone. */
export class FlowFailedError extends RetrysafeError {
  override name = 'FlowFailedError';
  readonly reason: string;
  readonly cancelled: boolean;
  /** The applied steps that had no undo, up to 100 of them. */
  readonly stillApplied: string[];
  /** `not-applied` only if there are none. A new key would run them again. */
  override readonly outcome: Outcome;

  /** @internal */
  constructor(name: RecordName, { reason, cancelled, stillApplied = [] }: FlowFailure) {
    const [first] = stillApplied;
    const state = first === undefined ? 'was undone' : `steps with no undo stay applied, such as "${first}"`;
    super('FLOW_FAILED', `${describe(name)} failed, and ${state}. ${reason}`, { operationId: name.id });
    this.stillApplied = stillApplied;
    this.outcome = first === undefined ? 'not-applied' : 'unknown';
    this.reason = reason;
    this.cancelled = cancelled === true;
  }

  /** @internal */
  override get [BRAND](): string {
    return 'FlowFailedError';
  }
}

/** From here on, or once its ledger has opened, this process finishes the due flows of these definitions, whoever started them. */
export async function openFlows<Client>(options: FlowsOptions<Client>): Promise<Flows> {
  return new Flows(readFlowSettings(options));
}

export class Flows {
  readonly #settings: FlowSettings;
  readonly #engine: Engine;
  readonly #worker: Worker;
  /** By flow id: what ends the pauses of the callers who wait for it. */
  readonly #watchers = new Map<string, Set<() => void>>();
  #closed: Promise<unknown> | undefined;

  /** @internal */
  constructor(settings: FlowSettings) {
    this.#settings = settings;
    this.#engine = settings.ledger.engine;
    this.#worker = new Worker(settings, (id) => this.#notify(id));
  }

  /**
   * Starts the flow, unless its key already names one, and waits for its end. With `wait`, it throws `IN_PROGRESS`
   * after that long, and the flow goes on.
   */
  async run<Input, Result>(
    flow: FlowDefinition<Input, Result>,
    request: FlowRequest<NoInfer<Input>> & { wait?: Duration },
  ): Promise<RunResult<Result>> {
    const claim = this.#readRequest('run', flow, request, 'wait');
    const { name } = claim;
    const waitMs = request.wait === undefined ? undefined : waitOption(request.wait, 'wait');
    if (!this.#settings.definitions.has(name.kind))
      throw invalid(`The flow "${name.kind}" was not given to openFlows, so this process can only start it.`);

    const found = await this.#use((engine) => claimResumable(engine, claim));
    if (found instanceof Attempt) publishFlow(name, 'started');
    const caller = { hasLeft: false };
    const following = this.#follow(name, found, caller);
    const ending = await (waitMs === undefined ? following : within(this.#engine.clock, waitMs, following));
    caller.hasLeft = true;
    if (ending === TIMED_OUT || !ending) {
      const message = `${describe(name)} is stored and still running. It will finish by itself.`;
      throw new RetrysafeError('IN_PROGRESS', message, { operationId: name.id });
    }
    if (ending.failure) throw new FlowFailedError(name, ending.failure);
    if (!ending.result) throw refusalError(name, { type: 'done', record: found as StoredRecord });
    return { value: decodeValue(ending.result) as Result, replayed: !(found instanceof Attempt) };
  }

  /** Resolves once the flow is stored. With `within`, it is stored in your transaction, and begins when that commits. */
  async start<Input>(
    flow: FlowDefinition<Input>,
    request: FlowRequest<NoInfer<Input>> & { within?: SqlSession },
  ): Promise<{ id: string; replayed: boolean }> {
    const claim = this.#readRequest('start', flow, request, 'within');
    const { name } = claim;
    if ('within' in request && typeof request.within?.isTransaction !== 'function')
      throw invalid(
        '"within" must be your transaction in its adapter from retrysafe/sql, such as fromKysely(trx).',
      );
    const found = await this.#use((engine) => storeResumable(engine, claim, request.within));
    if (found === true) {
      publishFlow(name, 'started');
      this.#worker.expect();
    } else assertFinishesByItself(name, found);
    return { id: name.id, replayed: found !== true };
  }

  /**
   * Gives a flow the event that its `waitFor` of this name gets, now or later. The first of each name counts. Resolves
   * to false if it is not the first, or the flow has ended.
   */
  async send(flow: AnyFlow, name: FlowName, event: string, payload: unknown = true): Promise<boolean> {
    stepName(event, "An event's name");
    const content = encodeWithin(MAX_VALUE_BYTES, payload);
    return this.#change(flow, name, async (record) => {
      const { id, kind, scope, key, fingerprint, state } = record;
      return (
        state !== 'done' && sendMessage(this.#engine, { id, kind, scope, key, fingerprint }, event, content)
      );
    });
  }

  /** Has a flow undone. Resolves to false if it is too late, because the flow is done. */
  async cancel(flow: AnyFlow, name: FlowName, reason = 'It was cancelled.'): Promise<boolean> {
    const failure: FlowFailure = { reason: stepName(reason, 'The reason'), cancelled: true };
    return this.#change(flow, name, async (record) => {
      const front = await interruptResumable(this.#engine, record, (current) => {
        const notes = current?.flow as FlowNotes;
        return notes.failure ? current : { flow: { ...notes, failure, trouble: undefined } };
      });
      return (front?.flow as FlowNotes | undefined)?.failure !== undefined;
    });
  }

  /** Has a paused or stuck flow tried again now. It does not shorten a sleep. */
  async wake(flow: AnyFlow, name: FlowName): Promise<void> {
    await this.#change(flow, name, ({ id }) => wakeRecord(this.#engine, id));
  }

  async status<Result>(
    flow: FlowDefinition<never, Result>,
    name: FlowName,
  ): Promise<FlowStatus<Result> | undefined> {
    const { id } = readFlowName(flow, name);
    return (await this.#use(({ records }) => readFlowStatus(records, id))) as FlowStatus<Result> | undefined;
  }

  /** Takes each flow that is due now as far as it can go, once. For cron jobs and tests. */
  runDue(): Promise<void> {
    return this.#use(() => this.#worker.runDue());
  }

  /**
   * Hands this process's flows over to the others at once, and then waits up to `timeout` (default 10 s) for the
   * effects that are under way. Callers who wait in `run` get `LEDGER_CLOSED`. The ledger stays open.
   */
  async close(options: { timeout?: Duration } = {}): Promise<void> {
    const { timeout = 10_000 } = readOptions('close', options, { timeout: delay });
    this.#closed ??= within(this.#engine.clock, timeout, this.#worker.stop());
    for (const id of this.#watchers.keys()) this.#notify(id);
    await this.#closed;
  }

  /** Runs the flow whenever it is due, and otherwise watches it. Resolves to its ending, unless the caller has left. */
  async #follow(
    name: RecordName,
    found: Attempt | StoredRecord,
    caller: { hasLeft: boolean },
  ): Promise<FlowEnding | undefined> {
    const { clock } = this.#engine;
    let ending = found instanceof Attempt ? await this.#worker.work(found) : undefined;
    let record = found instanceof Attempt ? undefined : found;
    for (let looks = 1; !ending && !caller.hasLeft; looks++) {
      try {
        record ??= await this.#use(({ records }) => records.read(name.id));
        if (record?.fingerprint !== name.fingerprint) throw notFound(name);
        if (record.state === 'done') return { result: record.result, failure: flowNotesOf(record)?.failure };
        assertFinishesByItself(name, record);
        if (isDue(record)) ending = await this.#worker.resume(record);
      } catch (error) {
        // The flow is stored, so its end will come when the store is back.
        if (!hasCode(error, 'STORE_UNAVAILABLE')) throw error;
      }
      const dueInMs = record?.dueAt ? record.dueAt - record.readAt : Number.POSITIVE_INFINITY;
      if (!ending)
        await this.#pause(
          name.id,
          Math.min(backoffMs(WATCHING, looks, clock.random()), Math.max(dueInMs, 1)),
        );
      record = undefined;
    }
    return ending;
  }

  /** Ends early if this process finishes the flow, or closes. */
  async #pause(id: string, ms: number): Promise<void> {
    const watchers = this.#watchers.get(id) ?? new Set();
    this.#watchers.set(id, watchers);
    let end!: () => void;
    const notified = new Promise<void>((resolve) => (end = resolve));
    watchers.add(end);
    await within(this.#engine.clock, ms, notified);
    watchers.delete(end);
    if (watchers.size === 0) this.#watchers.delete(id);
  }

  #notify(id: string): void {
    for (const end of this.#watchers.get(id) ?? []) end();
  }

  #change<T>(flow: AnyFlow, given: FlowName, change: (record: StoredRecord) => Promise<T>): Promise<T> {
    const name = readFlowName(flow, given);
    return this.#use(async ({ records }) => {
      const record = await records.peek(name.id);
      if (!record || !flowNotesOf(record)) throw notFound(name);
      const result = await change(record);
      this.#worker.expect();
      return result;
    });
  }

  #readRequest(method: string, flow: AnyFlow, request: FlowRequest<unknown>, option: string): ClaimRequest {
    assertMembers(method, request, [...REQUEST_MEMBERS, option]);
    const name = readName({ ...request, kind: nameOf(flow) }, fingerprintOf(request.input));
    const notes: FlowNotes = { input: encodeWithin(MAX_VALUE_BYTES, request.input) };
    const policy = policyFor(this.#engine.settings, name.kind, { window: request.window });
    return { name, policy, front: { flow: notes } };
  }

  async #use<T>(work: (engine: Engine) => Promise<T>): Promise<T> {
    if (this.#closed)
      throw new RetrysafeError(
        'LEDGER_CLOSED',
        'The flows are closed. Those that were stored go on elsewhere.',
      );
    return this.#settings.ledger.use(work);
  }
}

function nameOf(flow: AnyFlow): string {
  if (typeof flow?.code !== 'function') throw invalid('The first argument must be what defineFlow returns.');
  return flow.name;
}

/** `given` may also be the request that started the flow. */
function readFlowName(flow: AnyFlow, given: FlowName): RecordName {
  assertMembers("A flow's name", given, REQUEST_MEMBERS);
  return readName({ ...given, kind: nameOf(flow) });
}

/** An unfinished `ledger.run` may have the same kind and key, and nothing here would go on with it. */
function assertFinishesByItself(name: RecordName, record: StoredRecord): void {
  if (record.state === 'done' || flowNotesOf(record)) return;
  throw refusalError(
    name,
    record.state === 'running' && !isDue(record) ? { type: 'running' } : { type: 'unknown', record },
  );
}

function notFound(name: RecordName): RetrysafeError {
  return new RetrysafeError('NOT_FOUND', `No flow ${describe(name)} is stored.`, { operationId: name.id });
}
