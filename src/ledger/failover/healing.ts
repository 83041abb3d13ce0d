/** Writes again what a store has lost of this process's tail. `mend.ts` decides about each record. */
import { randomUUID } from 'node:crypto';
import { chunksOf } from '../../base/chunks.js';
import { RetrysafeError } from '../../base/errors.js';
import type { AlarmListener } from '../alarms.js';
import { stepId } from '../record/identity.js';
import { encodeNotes, type Notes, notesOf } from '../record/notes.js';
import { doubtsOf } from '../record/states.js';
import { doneStep, LOST_START } from '../record/step-names.js';
import { readHistory } from '../settle/history.js';
import type { Records } from '../store/records.js';
import type { StoredRecord, Write } from '../store/store.js';
import { removalOf } from '../store/writes.js';
import { hasExpired, interruption, isLater, mend, versionOf, type Written } from './mend.js';
import { publishRemovals, type Removal, readRemovals, removalCovering } from './removals.js';
import type { Offset } from './store-time.js';
import type { TailEntry } from './tail.js';

const RECORDS_AT_ONCE = 256;
/** Another round is needed only when another process has healed the same record meanwhile. */
const MAX_ROUNDS = 10;
const EFFECT_LOST =
  'A failover lost its result, and may have lost its effect, which is in the same database.';

/** Says whether the effect of a done record is still there, for a front that knows where its effects are. */
export type EffectProbe = (front: Notes['front'], attemptIds: string[]) => Promise<boolean>;

export interface HealingContext {
  records: Records;
  /** On this process's clock. */
  now: number;
  /** Of the server that took the writes. */
  offset: Offset;
  alarm: AlarmListener;
  probes: Iterable<EffectProbe>;
  /** Hears each write that has applied. */
  onWritten(write: Write): void;
}

export class Healing {
  readonly #context: HealingContext;
  /** The entries that the store may lack, by id and oldest first. */
  readonly #entries = new Map<string, TailEntry[]>();
  /** This process's own, by id. */
  readonly #removals = new Map<string, Removal[]>();
  /** The flows that have lost a transaction. */
  readonly #broken = new Set<string>();

  constructor(context: HealingContext) {
    this.#context = context;
  }

  add(entry: TailEntry): void {
    if (entry.type === 'remove') this.addRemoval(entry);
    if (!this.#entries.get(entry.id)?.push(entry)) this.#entries.set(entry.id, [entry]);
  }

  /** Also for a removal that the store still has. */
  addRemoval(entry: TailEntry): void {
    const { id, ifToken, state, archive } = entry;
    const earlier = this.#entries.get(id) ?? [];
    const ofSameRecord = earlier.slice(earlier.findLastIndex(({ type }) => type === 'remove') + 1);
    const tokens = [...new Set([ifToken, ...ofSameRecord.map((write) => write.ifToken)])];
    const removal = { tokens, ...this.#timesOf(entry), wasDone: state === 'done', archive };
    if (!this.#removals.get(id)?.push(removal)) this.#removals.set(id, [removal]);
  }

  /** It may be run again after a failure. */
  async run(): Promise<void> {
    await inChunks([...this.#removals.keys()], async (id) => {
      await publishRemovals(this.#context.records, id, this.#removals.get(id) as Removal[]);
      await this.#removeAgain(id);
    });
    const ids = [...this.#entries.keys()];
    const isTransaction = (id: string): boolean => this.#entries.get(id)?.at(-1)?.type === 'transaction';
    await inChunks(ids, (id) => (isTransaction(id) ? this.#markIfLost(id) : this.#markIfStartLost(id)));
    await inChunks(
      ids.filter((id) => !isTransaction(id)),
      (id) => this.#restore(id),
    );
    await inChunks([...this.#broken], (id) =>
      this.#change(id, async (stored) => (stored ? interruption(stored, randomUUID()) : [])),
    );
  }

  /** A transaction's effect was lost with its record. Its flow may have acted on it since, so it must not simply run again. */
  async #markIfLost(id: string): Promise<void> {
    const mine = this.#writtenTo(id) as Written;
    const parent = notesOf(mine).parent as string;
    await this.#change(id, async (stored) => {
      if (stored ? stored.token !== mine.token : await this.#wasLetGo(id, mine)) return [];
      this.#broken.add(parent);
      if (stored) return [];
      const message = `A failover lost the transaction of the step ${mine.name?.kind}, so its flow goes no further. Resolve ${id} as not applied to run it again.`;
      this.#context.alarm({ code: 'RECORDS_LOST', message, operationId: parent });
      return mend(mine, undefined, randomUUID());
    });
  }

  /** The same for a flow that was started in a transaction of the user's. Its next run finds the mark, and pauses. */
  async #markIfStartLost(id: string): Promise<void> {
    const { records } = this.#context;
    const mine = this.#writtenTo(id);
    if (!mine?.name || !notesOf(mine).joined || hasExpired(mine)) return;
    const name = { ...mine.name, id: stepId(id, LOST_START), kind: LOST_START };
    if (!(await records.peek(id)) && !(await this.#wasLetGo(id, mine)))
      await records.put(doneStep(name, { parent: id }, null));
    if (await records.peek(name.id)) this.#broken.add(id);
  }

  async #restore(id: string): Promise<void> {
    const mine = this.#writtenTo(id);
    if (!mine) return;
    let wasLost = false;
    await this.#change(id, async (stored) => {
      const writes = mend(mine, stored, randomUUID());
      if (writes.length === 0) return [];
      wasLost = true;
      if (await (stored && isLater(mine, stored) ? this.#wasRemoved(id, mine) : this.#wasLetGo(id, mine)))
        return [];
      if (mine.state !== 'done' || (await this.#hasEffect(mine))) return writes;
      const notes = encodeNotes({ ...notesOf(mine), error: EFFECT_LOST, settled: undefined });
      return mend({ ...mine, state: 'unknown', notes, result: null, dueInMs: null }, stored, randomUUID());
    });
    // A remover publishes and then reads the record, and we do the reverse, so at least one sees what the other wrote.
    if (wasLost) await this.#removeAgain(id, mine);
  }

  /** Removes the stored record if some process had removed it, or `mine`, which replaced it. */
  async #removeAgain(id: string, mine?: Written): Promise<void> {
    const removals = await readRemovals(this.#context.records, id);
    if (removals.length === 0) return;
    const ofMine = mine && removalCovering(removals, mine.state, mine);
    if (ofMine) removals.push({ ...ofMine, tokens: [...mine.replaced] });
    await this.#change(id, async (stored) => {
      const removal = stored && removalCovering(removals, stored.state, versionOf(stored));
      return removal ? [removalOf(stored, removal.archive)] : [];
    });
  }

  async #wasRemoved(id: string, mine: Written): Promise<boolean> {
    return removalCovering(await readRemovals(this.#context.records, id), mine.state, mine) !== undefined;
  }

  /** On the store's clock. */
  #timesOf({ sentAt, confirmedAt }: TailEntry): { from: number; to: number } {
    const { least, most } = this.#context.offset;
    return { from: Math.floor(sentAt + least), to: Math.ceil(confirmedAt + most) };
  }

  /** Undefined if this process removed the record last. */
  #writtenTo(id: string): Written | undefined {
    const { now } = this.#context;
    const all = this.#entries.get(id) ?? [];
    // A flow that has lost a transaction goes back to before its end, so that it stops at that step.
    const entries = this.#broken.has(id)
      ? all.filter(({ type, state }) => type === 'remove' || state !== 'done')
      : all;
    const newest = entries.at(-1);
    // Two writes of one attempt may be confirmed out of order, and a removal has the highest revision of all.
    const last = entries
      .filter(({ token }) => token === newest?.token)
      .reduce((best, entry) => (best && best.revision > entry.revision ? best : entry), newest);
    if (!last || last.type === 'remove') return undefined;
    const first = entries.findLast(({ type }) => type === 'insert') ?? (entries[0] as TailEntry);
    return {
      ...last,
      name: last.name ?? entries.findLast(({ name }) => name)?.name,
      dueInMs: last.dueInMs === null ? null : Math.max(0, Math.ceil(last.dueInMs - (now - last.confirmedAt))),
      ...this.#timesOf(last),
      createdAt: this.#timesOf(first).from,
      replaced: new Set(entries.map(({ ifToken }) => ifToken).filter((token) => token !== last.token)),
    };
  }

  /** Whether a process or a person has freed the key since `mine` was written, or it was a step of an operation that has gone. */
  async #wasLetGo(id: string, mine: Written): Promise<boolean> {
    if (await this.#wasRemoved(id, mine)) return true;
    const { parent } = notesOf(mine);
    const above = parent === undefined ? undefined : this.#writtenTo(parent);
    if (
      above &&
      (hasExpired(above) || (notesOf(above).parent && (await this.#wasLetGo(parent as string, above))))
    )
      return true;
    const wasDecided = async (about: string, ...outcomes: string[]): Promise<boolean> =>
      (await readHistory(this.#context.records, about)).some(
        ({ outcome, at }) => outcomes.includes(outcome) && at.getTime() >= mine.to,
      );
    const own = mine.state === 'done' ? ['forgotten'] : ['forgotten', 'not-applied'];
    return (await wasDecided(id, ...own)) || (parent !== undefined && wasDecided(parent, 'forgotten'));
  }

  async #hasEffect(mine: Written): Promise<boolean> {
    const { front } = notesOf(mine);
    const attemptIds = doubtsOf(mine).map(({ attemptId }) => attemptId);
    for (const probe of this.#context.probes) if (!(await probe(front, attemptIds))) return false;
    return true;
  }

  /** Applies what `decide` makes of the stored record, and asks again if another process wrote first. */
  async #change(id: string, decide: (stored: StoredRecord | undefined) => Promise<Write[]>): Promise<void> {
    for (let round = 0; round < MAX_ROUNDS; round++) {
      if (await this.#apply(await decide(await this.#context.records.read(id)))) return;
    }
    throw new RetrysafeError('IN_PROGRESS', `Others keep changing the record ${id}.`, { operationId: id });
  }

  async #apply(writes: Write[]): Promise<boolean> {
    const { records } = this.#context;
    for (const write of writes) {
      const result = await (write.type === 'remove'
        ? records.remove({ id: write.id, token: write.ifToken, revision: write.revision - 1 }, write.archive)
        : records.put(write));
      if (result !== true) return false;
      this.#context.onWritten(write);
    }
    return true;
  }
}

async function inChunks(ids: string[], work: (id: string) => Promise<void>): Promise<void> {
  for (const chunk of chunksOf(ids, RECORDS_AT_ONCE)) {
    // All must have ended before a failure is reported, or they would overlap the next try.
    const failure = (await Promise.allSettled(chunk.map(work))).find((each) => each.status === 'rejected');
    if (failure) throw failure.reason;
  }
}
