/** Settles unknown attempts by the rows that the upstream writes for them in its own database. */
import { messageOf } from '../../base/errors.js';
import { Loop } from '../../base/loop.js';
import { applied, type Check, notApplied, unknown, type Verdict } from '../../base/verdicts.js';
import { isLaxJson } from '../../http/body.js';
import { answerOf } from '../../http/fate.js';
import { type HttpResponse, headerValue } from '../../http/messages.js';
import { toResponse, toStored } from '../../http/stored-response.js';
import { type Engine, startChore } from '../../ledger/front.js';
import { isReplay, meaningOf } from '../../retry/meaning.js';
import { type ReceiptResponse, ReceiptTable, type UpstreamDatabase } from './table.js';
import { Trust } from './trust.js';
import { vouches, Witnesses } from './witnesses.js';

const WATCH_EVERY_MS = 1000;
/** Answers that come within this time are looked up together. */
const GATHER_MS = 50;
/** Some frameworks commit just after they have answered. */
const LATE_COMMIT_MS = 1000;
const SWEEP_EVERY_MS = 60_000;
/** While the database is away. Further answers are not looked up. */
const MAX_UNVERIFIED = 100_000;
const MAX_FAILED_READS = 3;

export interface ReceiptOptions {
  database: UpstreamDatabase;
  table?: string | undefined;
  keepMs: number;
}

/** In the record of an attempt that was forwarded with receipts on. A stored format. */
export interface ReceiptNotes {
  route: string;
  witness: string;
}

/** An attempt that was answered, and whose receipt has yet to be looked for. */
interface Unverified {
  route: string;
  /** It succeeded, so it must have one. */
  isOwed: boolean;
  answeredAt: number;
}

export class Receipts {
  readonly #engine: Engine;
  readonly #table: ReceiptTable;
  readonly #trust: Trust;
  readonly #witnesses: Witnesses;
  readonly #unverified = new Map<string, Unverified>();
  readonly #watching: Loop;
  readonly #sweeping: Loop;
  #isClosed = false;

  static async open(engine: Engine, { database, table, keepMs }: ReceiptOptions): Promise<Receipts> {
    const opened = await ReceiptTable.open(database, table);
    const witnesses = new Witnesses(opened, engine.clock, keepMs);
    await witnesses.review(await opened.read([]));
    return new Receipts(engine, opened, witnesses, keepMs);
  }

  private constructor(engine: Engine, table: ReceiptTable, witnesses: Witnesses, keepMs: number) {
    this.#engine = engine;
    this.#table = table;
    this.#witnesses = witnesses;
    this.#trust = new Trust(engine, keepMs);
    this.#sweeping = startChore(engine, 'sweep of receipts', Math.min(SWEEP_EVERY_MS, keepMs / 2), () =>
      table.sweep(keepMs, () => !this.#isClosed),
    );
    engine.healer?.probes.add(this.#hasEffect);
    let isFailing = false;
    this.#watching = new Loop({
      clock: engine.clock,
      pass: () => this.#watch().then(() => (isFailing = false)),
      pauseMs: () => WATCH_EVERY_MS,
      minPauseMs: GATHER_MS,
      onError: (cause) => {
        const message = `Receipts cannot be read, so no attempt is settled by them for now. ${messageOf(cause)}`;
        if (!isFailing) engine.alarm({ code: 'CHORE_FAILED', message, cause });
        isFailing = true;
      },
    });
  }

  /** For the record of an attempt that is about to be forwarded. */
  notesFor(route: string): ReceiptNotes {
    return { route, witness: this.#witnesses.current };
  }

  /** Looks for the receipt of an attempt that went well, to learn whether its route writes them. */
  verify(attemptId: string, route: string, response: HttpResponse): void {
    if (response.status >= 400 || this.#unverified.size >= MAX_UNVERIFIED) return;
    const answer = answerOf(response);
    const isOwed = ['success', 'applied'].includes(meaningOf(answer)) && !isReplay(answer);
    this.#unverified.set(attemptId, { route, isOwed, answeredAt: this.#engine.clock.now() });
    this.#watching.wake(GATHER_MS);
  }

  readonly check: Check = async ({ id, attemptId, startedAt, front }) => {
    const notes = front?.receipts as ReceiptNotes | undefined;
    const read = (): ReturnType<ReceiptTable['read']> =>
      this.#table.read([attemptId, notes?.witness ?? attemptId]);
    let snapshot = await read();
    if (snapshot.rows.get(attemptId)?.marker !== '') {
      if (!notes || !vouches(snapshot, notes.witness) || !(await this.#isTrusted(notes.route, startedAt)))
        return unknown();
      // If this insert wins, the app's own will be refused, however late the request reaches it.
      await this.#table.insert(attemptId, 'void');
      snapshot = await read();
    }
    const row = snapshot.rows.get(attemptId);
    if (row?.marker === '' && notes?.witness === this.#witnesses.current) this.#witnesses.saw(attemptId);
    if (row?.applied) return this.#appliedWith(id, await this.#table.responseOf(attemptId));
    return row?.marker === 'void' && notes && vouches(snapshot, notes.witness) ? notApplied() : unknown();
  };

  /**
   * Asked before a done record that the store has lost is restored. If the upstream's database has gone back too, as it has
   * when the store is in it, the stored response may speak of work that no longer exists. Only a receipt from the
   * handler's own commit then shows that it does.
   */
  readonly #hasEffect = async (
    front: Record<string, unknown> | undefined,
    attemptIds: string[],
  ): Promise<boolean> => {
    const notes = front?.receipts as ReceiptNotes | undefined;
    if (!notes) return true;
    // After a failover, each connection of the pool may fail once.
    for (let failures = 0; failures < MAX_FAILED_READS; failures++) {
      const snapshot = await this.#table.read([notes.witness, ...attemptIds]).catch(() => undefined);
      if (snapshot)
        return vouches(snapshot, notes.witness) || attemptIds.some((id) => snapshot.rows.get(id)?.applied);
    }
    return false;
  };

  /** Looks up the last answers first, so that a miss among them is not lost. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#engine.healer?.probes.delete(this.#hasEffect);
    await Promise.all([this.#watching.stop(), this.#sweeping.stop()]);
    if (this.#unverified.size > 0) await this.#watch(0).catch(() => {});
  }

  /** Every answer so far is looked up first: the one that just came may be the first with no receipt. */
  async #isTrusted(route: string, startedAt: Date): Promise<boolean> {
    const askedAt = this.#engine.clock.now();
    await this.#watching.runNow();
    for (const each of this.#unverified.values())
      if (each.route === route && each.isOwed && each.answeredAt <= askedAt) return false;
    return this.#trust.allows(route, startedAt);
  }

  async #watch(patienceMs = LATE_COMMIT_MS): Promise<void> {
    const now = this.#engine.clock.now();
    const answered = [...this.#unverified];
    const { watched } = this.#witnesses;
    const snapshot = await this.#table.read([...watched, ...answered.map(([id]) => id)]);
    if (await this.#witnesses.review(snapshot, watched)) {
      this.#unverified.clear();
      const message =
        "The upstream's database has failed over or lost rows. Attempts from before now cannot be settled by a missing receipt.";
      return this.#engine.alarm({ code: 'RECEIPTS_LOST', message });
    }
    const [seen, missed] = [new Set<string>(), new Set<string>()];
    const finished = answered.filter(([id, { route, isOwed, answeredAt }]) => {
      const marker = snapshot.rows.get(id)?.marker;
      if (marker === '') {
        seen.add(route);
        this.#witnesses.saw(id);
      } else if (isOwed) {
        if (marker === undefined && now - answeredAt < patienceMs) return false;
        missed.add(route);
      }
      return true;
    });
    await Promise.all([...missed].map((route) => this.#distrust(route)));
    await Promise.all([...seen].map((route) => this.#trust.record(route, 'seenAt')));
    for (const [id] of finished) this.#unverified.delete(id);
  }

  async #distrust(route: string): Promise<void> {
    if (!(await this.#trust.record(route, 'missedAt'))) return;
    const message = `${route} succeeded and left no receipt, so a missing receipt frees no key there until an hour after the last such request. Have every instance write one, or give the route "receipts: false".`;
    this.#engine.alarm({ code: 'RECEIPT_MISSING', message });
  }

  #appliedWith(operationId: string, stored: ReceiptResponse | undefined): Verdict {
    if (stored?.status == null) return { outcome: 'applied' };
    try {
      const response = toResponse({
        status: stored.status,
        headers: JSON.parse(stored.headers ?? '{}'),
        body: stored.body ?? '',
      });
      if (!headerValue(response.headers, 'content-type') && response.body.length > 0)
        response.headers.push([
          'Content-Type',
          isLaxJson(response.body) ? 'application/json' : 'text/plain; charset=utf-8',
        ]);
      return applied(toStored(response));
    } catch (cause) {
      const message = `The operation is applied, but the response in its receipt is not valid: ${messageOf(cause)}`;
      this.#engine.alarm({ code: 'RESULT_NOT_KEPT', message, operationId, cause });
      return { outcome: 'applied' };
    }
  }
}
