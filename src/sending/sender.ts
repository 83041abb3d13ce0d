import { sleep, systemClock } from '../base/clock.js';
import { parseDelay } from '../base/duration.js';
import { hasCode, messageOf, RetrysafeError } from '../base/errors.js';
import { assertSignal } from '../base/members.js';
import { fingerprintOf, readName } from '../ledger/identity.js';
import { describe, outcomeUnknown, replayOrRefuse } from '../ledger/refusals.js';
import type { RecordName } from '../ledger/store.js';
import type { Followed, Wait } from './followed.js';
import { Follower } from './follower.js';
import type { SenderSettings, SendOptions } from './options.js';
import { SendingRecord } from './record.js';
import type { Saved, Terms } from './saved.js';
import type { Steps } from './steps.js';
import { SUBMITTED, type Venue } from './venue.js';

/** A round is lost only when someone else has just changed the record, so a few are enough. */
const MAX_ROUNDS = 5;

/** What every sender can do besides sending. */
export interface SenderControls {
  /** Takes up every unfinished operation of the account, and reads the venue once. The sender also does this itself. */
  reconcile(): Promise<{ unfinished: number }>;
  /** Reconciles until nothing is unfinished, and keeps the process alive meanwhile. */
  drain(options?: { signal?: AbortSignal }): Promise<void>;
  /** Lets the sends under way end, and stops watching. What is unfinished stays in the ledger for the next sender. */
  close(): Promise<void>;
}

/** The callers' side of a sender: it names operations, claims them, and waits. */
export class Sender<T extends Terms> {
  readonly #settings: SenderSettings;
  readonly #venue: Venue<T>;
  readonly #follower: Follower<T>;

  constructor(settings: SenderSettings, venue: Venue<T>) {
    this.#settings = settings;
    this.#venue = venue;
    this.#follower = new Follower(settings, venue);
  }

  get controls(): SenderControls {
    const reconcile: SenderControls['reconcile'] = async () => {
      this.#assertOpen();
      return { unfinished: await this.#follower.reconcile() };
    };
    return {
      reconcile,
      drain: async ({ signal } = {}) => {
        await reconcile();
        while (this.#follower.ops.size > 0) {
          signal?.throwIfAborted();
          await sleep(systemClock, this.#settings.pollMs);
          this.#assertOpen();
        }
      },
      close: () => this.#follower.close(),
    };
  }

  /** Starts the operation unless it has a record, and resolves once its result has reached `depth`. */
  async submit(
    request: SendOptions,
    intent: T['intent'],
    depth: number,
    hints?: Saved['hints'],
  ): Promise<T['result']> {
    const wait = this.#waitOf(request, depth);
    const named = this.#nameOf(request);
    const account = await this.#account(named);
    const name = { ...named, fingerprint: fingerprintOf({ account, intent }) };

    for (let round = 0; round < MAX_ROUNDS; round++) {
      const saved: Saved<T> = { account, intent, hints, signed: [] };
      // A failure here says nothing of an earlier call. It comes again after the claim, where it does.
      const ahead = await this.#venue.signAhead?.(name.id, saved).catch(() => undefined);
      if (ahead) saved.signed.push(ahead);
      if (request.signal?.aborted) throw outcomeUnknown(name, 'the call was aborted', request.signal.reason);
      const claimed = await this.#follower.activity.during(() => this.#claim(name, saved, wait));
      if (claimed) return claimed.answer;
    }
    return replayOrRefuse(name, { type: 'running' });
  }

  /** Takes `step` on an operation that has a record, until it holds, and then waits as `submit` does. */
  async amend(
    request: SendOptions,
    depth: number,
    step: (op: Steps<T>) => Promise<boolean>,
  ): Promise<T['result']> {
    const wait = this.#waitOf(request, depth);
    const name = this.#nameOf(request);
    const account = await this.#account(name);
    const { ledger } = this.#settings;
    const stored = await ledger.use(({ records }) => records.read(name.id));
    const record = stored && SendingRecord.of<T>(ledger, stored);
    if (!stored || record?.saved?.account !== account) {
      const message = `${describe(name)} has no record on ${account}.`;
      throw new RetrysafeError('NOT_FOUND', message, { operationId: name.id });
    }
    if (stored.state === 'done') return replayOrRefuse(name, { type: 'done', record: stored });

    const op = this.#follower.add(record, false);
    for (let round = 0; round < MAX_ROUNDS; round++) {
      await op.record.refresh();
      // That the step was not taken says nothing of the operation, whose bytes are still out.
      const take = (): Promise<boolean> =>
        step(this.#follower.stepsOf(op)).catch((error: unknown) =>
          Promise.reject(hasCode(error, 'NOT_APPLIED') ? op.unknown(messageOf(error), error) : error),
        );
      if (op.record.state !== 'open' || (await take())) return this.#join(op, wait);
    }
    return replayOrRefuse(name, { type: 'running' });
  }

  /** Starts the operation, or joins the one in its way. Undefined if that has just gone. */
  async #claim(name: RecordName, saved: Saved<T>, wait: Wait): Promise<{ answer: T['result'] } | undefined> {
    const { ledger, windowMs } = this.#settings;
    this.#assertOpen();
    const found = await SendingRecord.claim(ledger, name, windowMs, saved);
    if (!found) return undefined;
    const won = found instanceof SendingRecord;
    // Bytes that were stored with the claim have only this one chance to be sent.
    if (!won || saved.signed.length === 0) this.#assertOpen();
    if (won) return { answer: this.#start(this.#follower.add(found, true), wait) };
    if (found.fingerprint !== name.fingerprint) replayOrRefuse(name, { type: 'mismatch', record: found });
    if (found.state === 'done') return { answer: replayOrRefuse(name, { type: 'done', record: found }) };
    return { answer: this.#join(this.#follower.add(SendingRecord.of(ledger, found), false), wait) };
  }

  #start(op: Followed<T>, wait: Wait): Promise<T['result']> {
    const answer = op.wait(wait);
    const begin = async (steps: Steps<T>): Promise<void> => {
      try {
        await steps.begin();
      } catch (error) {
        op.fail(op.unknown(messageOf(error), error));
        throw error;
      }
      if (wait.depth > SUBMITTED) this.#follower.wake();
    };
    void this.#follower.guard(op, begin);
    return answer;
  }

  #join(op: Followed<T>, wait: Wait): Promise<T['result']> {
    const answer = op.wait(wait);
    if (!op.conclude()) this.#follower.wake();
    return answer;
  }

  #waitOf({ timeout, signal }: SendOptions, depth: number): Wait {
    const timeoutMs = timeout === undefined ? this.#settings.timeoutMs : parseDelay('timeout', timeout);
    assertSignal(signal);
    return { depth, timeoutMs, signal };
  }

  #nameOf({ key, scope }: SendOptions): RecordName {
    this.#assertOpen();
    return readName({ kind: this.#settings.kind, scope, key });
  }

  async #account(name: RecordName): Promise<string> {
    try {
      return await this.#follower.account();
    } catch (error) {
      if (hasCode(error, 'INVALID_ARGUMENT')) throw error;
      // The record has not been read, so an earlier call may have sent it.
      throw outcomeUnknown(name, `this call sent nothing: ${messageOf(error)}`, error);
    }
  }

  #assertOpen(): void {
    if (this.#follower.closed)
      throw new RetrysafeError('LEDGER_CLOSED', 'The sender or its ledger is closed.');
  }
}
