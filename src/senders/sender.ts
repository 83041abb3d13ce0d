import { randomUUID } from 'node:crypto';
import { sleep } from '../base/clock.js';
import { hasCode, messageOf, RetrysafeError } from '../base/errors.js';
import { abortSignal, readOptions } from '../base/options.js';
import {
  attributeError,
  describe,
  fingerprintOf,
  notesOf,
  outcomeUnknown,
  type RecordName,
  readName,
  replayOrRefuse,
  type StoredRecord,
} from '../ledger/front.js';
import type { SenderSettings, SendSettings } from './options.js';
import { type PendingSend, type SendRecord, type SendWait, SUBMITTED } from './pending-send.js';
import { Reconciler } from './reconciler.js';
import { isOverdue, type Saved, type VenueTypes } from './saved.js';
import type { SendHandle, Venue } from './send-handle.js';
import { readStatus, type SendName, type SendStatus } from './status.js';

/** A round is lost only when someone else has just changed the record, so a few are enough. */
const MAX_ROUNDS = 5;

/** What every sender can do besides sending. */
export interface SenderControls<Result> {
  /** What the ledger knows of a key, or undefined if it has no record. It signs and sends nothing. */
  status(name: SendName): Promise<SendStatus<Result> | undefined>;
  /** Names the network and the signer, such as `eip155:1:0x1a64…`. */
  account(): Promise<string>;
  /** Takes up every unfinished operation of the account, and reads the venue once. The sender also does this itself. */
  reconcile(): Promise<{ unfinished: number }>;
  /** Reconciles until nothing is unfinished, and keeps the process alive meanwhile. */
  drain(options?: { signal?: AbortSignal }): Promise<void>;
  /** Lets the sends under way end, and stops watching. What is unfinished stays in the ledger for the next sender. */
  close(): Promise<void>;
}

/** The callers' side of a sender: it names operations, claims them, and waits. */
export class Sender<T extends VenueTypes> {
  readonly #settings: SenderSettings;
  readonly #venue: Venue<T>;
  readonly #reconciler: Reconciler<T>;

  constructor(settings: SenderSettings, venue: Venue<T>) {
    this.#settings = settings;
    this.#venue = venue;
    this.#reconciler = new Reconciler(settings, venue);
  }

  get controls(): SenderControls<T['result']> {
    const reconcile = async (): Promise<{ unfinished: number }> => {
      this.#assertOpen();
      return { unfinished: await this.#reconciler.reconcile().catch(rethrowAsOurs) };
    };
    return {
      status: (name) => readStatus(this.#settings, name),
      account: () => this.#reconciler.account().catch(rethrowAsOurs),
      reconcile,
      drain: async (options = {}) => {
        const { signal } = readOptions('drain', options, { signal: abortSignal });
        await reconcile();
        while (this.#reconciler.pending.size > 0) {
          signal?.throwIfAborted();
          await sleep(this.#settings.clock, this.#settings.pollMs);
          this.#assertOpen();
        }
      },
      close: () => this.#reconciler.close().catch(rethrowAsOurs),
    };
  }

  /** Starts the operation unless it has a record, and resolves once its result has reached `depth`. */
  async submit(
    request: SendSettings,
    { intent, hints, replaces }: Pick<Saved<T>, 'intent' | 'hints' | 'replaces'>,
    depth: number,
  ): Promise<T['result']> {
    const wait = this.#waitOf(request, depth);
    const named = this.#nameOf(request);
    const identity = { account: await this.#account(named), network: this.#venue.network, intent, replaces };
    const name = { ...named, fingerprint: fingerprintOf(identity) };

    const saved: Saved<T> = { ...identity, hints, notAfter: request.notAfter, signed: [] };
    // A failure is ignored here, since an earlier call may have sent the order. It is met again after the claim.
    const ahead = !isOverdue(saved) && (await this.#venue.signAhead?.(name.id, saved).catch(() => undefined));
    if (ahead) saved.signed.push(ahead);
    if (request.signal?.aborted) throw outcomeUnknown(name, 'the call was aborted', request.signal.reason);
    return (await this.#reconciler.activity.during(() => this.#claim(name, saved, wait))).answer;
  }

  /** Runs `change` on an operation that has a record, until it applies, and then waits as `submit` does. */
  async amend(
    request: SendSettings,
    depth: number,
    change: (op: SendHandle<T>) => Promise<boolean>,
    needsFinality?: SendWait['needsFinality'],
  ): Promise<T['result']> {
    const wait = { ...this.#waitOf(request, depth), needsFinality };
    const { name, stored } = await this.find(request);
    if (stored.state === 'done') return replayOrRefuse(name, { type: 'done', record: stored });

    const op = this.#reconciler.add(this.#reconciler.records.join(stored), false);
    for (let round = 0; round < MAX_ROUNDS; round++) {
      await op.record.refresh();
      // If the change is not applied, the operation's earlier bytes may still land.
      const tryChange = (): Promise<boolean> =>
        change(this.#reconciler.handleOf(op)).catch((error: unknown) =>
          Promise.reject(hasCode(error, 'NOT_APPLIED') ? op.unknown(messageOf(error), error) : error),
        );
      if (op.record.state !== 'open' || (await tryChange())) return this.#join(op, wait);
    }
    return replayOrRefuse(name, { type: 'running' });
  }

  /** Waits for an operation that has a record, as `submit` does. */
  follow(request: SendSettings, depth: number): Promise<T['result']> {
    return this.amend(request, depth, async () => true);
  }

  /** Signs an operation anew if its final result `hasFailed`. Otherwise it only waits, as `follow` does. */
  async retry(
    request: SendSettings,
    depth: number,
    hasFailed: (result: T['result']) => boolean,
    hints?: Saved['hints'],
  ): Promise<T['result']> {
    const wait = this.#waitOf(request, depth);
    // Until a failure is final, a reorg may still turn it into a payment.
    const { seen } = (await this.find(request)).saved;
    if (seen !== undefined && hasFailed(seen)) await this.amend(request, depth, async () => true, hasFailed);

    const { name, stored, saved } = await this.find(request);
    const isDone = stored.state === 'done';
    if (!isDone || !hasFailed(replayOrRefuse(name, { type: 'done', record: stored })))
      return this.follow(request, depth);
    const again: Saved<T> = {
      ...saved,
      hints: { ...saved.hints, ...hints },
      notAfter: request.notAfter ?? saved.notAfter,
      signed: saved.signed.map((item) => ({ ...item, dead: true })),
      cancelled: undefined,
    };
    const started = await this.#reconciler.activity.during(async () => {
      this.#assertOpen();
      const record = await this.#reconciler.records.reopen(stored, again);
      return record && { answer: this.#start(record, wait) };
    });
    return started ? started.answer : this.follow(request, depth);
  }

  /** The key's record. Throws `NOT_FOUND` unless this account has one. */
  async find(request: SendSettings): Promise<{ name: RecordName; stored: StoredRecord; saved: Saved<T> }> {
    const name = this.#nameOf(request);
    const account = await this.#account(name);
    const stored = await this.#settings.ledger.use(({ records }) => records.read(name.id));
    const saved = stored && (notesOf(stored).saved as Saved<T> | undefined);
    if (stored && saved && (await this.#reconciler.owns(saved))) return { name, stored, saved };
    throw new RetrysafeError('NOT_FOUND', `${describe(name)} has no record on ${account}.`, {
      operationId: name.id,
    });
  }

  /** Starts the operation, or joins the one in its way. The answer is wrapped so that `close` does not wait for it. */
  async #claim(name: RecordName, saved: Saved<T>, wait: SendWait): Promise<{ answer: T['result'] }> {
    this.#assertOpen();
    const matches = (stored: StoredRecord): boolean =>
      this.#isRetry(saved, notesOf(stored).saved as Saved<T> | undefined);
    const claim = await this.#reconciler.records.claim(name, this.#settings.windowMs, saved, matches);
    // Bytes that were stored with the claim are sent even while closing, since nobody else ever sends them.
    if (claim.type !== 'claimed' || saved.signed.length === 0) this.#assertOpen();
    if (claim.type === 'claimed') return { answer: this.#start(claim.record, wait) };
    if (claim.type === 'joined')
      return { answer: this.#join(this.#reconciler.add(claim.record, false), wait) };
    return { answer: replayOrRefuse(name, claim) };
  }

  /** Whether a call is a retry although its fingerprint differs, as it does with a fresh priority fee. */
  #isRetry(saved: Saved<T>, first: Saved<T> | undefined): boolean {
    if (first?.account !== saved.account || first.replaces !== saved.replaces) return false;
    const { essenceOf = (intent) => intent } = this.#venue;
    const isSame = fingerprintOf(essenceOf(first.intent)) === fingerprintOf(essenceOf(saved.intent));
    return isSame && this.#reconciler.isOnOurNetwork(first);
  }

  #start(record: SendRecord<T>, wait: SendWait): Promise<T['result']> {
    const op = this.#reconciler.add(record, true);
    const answer = op.wait(wait);
    void this.#reconciler.advance(op, async (handle) => {
      await handle.begin().catch((error: unknown) => {
        op.fail(op.unknown(messageOf(error), error));
        throw error;
      });
      if (wait.depth > SUBMITTED) this.#reconciler.wake();
    });
    return answer;
  }

  #join(op: PendingSend<T>, wait: SendWait): Promise<T['result']> {
    const answer = op.wait(wait);
    if (!op.conclude()) this.#reconciler.wake();
    return answer;
  }

  #waitOf({ timeout = this.#settings.timeoutMs, signal }: SendSettings, depth: number): SendWait {
    return { depth, timeoutMs: timeout, signal };
  }

  #nameOf(request: SendSettings): RecordName {
    this.#assertOpen();
    return readName({ ...request, kind: this.#settings.kind });
  }

  async #account(name: RecordName): Promise<string> {
    try {
      return await this.#reconciler.account();
    } catch (error) {
      if (hasCode(error, 'INVALID_ARGUMENT')) throw error;
      // The record has not been read, so an earlier call may have sent it.
      throw outcomeUnknown(name, `this call sent nothing: ${messageOf(error)}`, error);
    }
  }

  #assertOpen(): void {
    if (this.#reconciler.closed)
      throw new RetrysafeError('LEDGER_CLOSED', 'The sender or its ledger is closed.');
  }
}

/** Keeps a `NotAppliedError` of a signer's or a venue's from freeing the key of an effect that called the sender. */
export function rethrowAsOurs(error: unknown): never {
  throw attributeError(randomUUID(), error);
}
