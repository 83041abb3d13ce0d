/** The client of a trial's app. It retries as a real one does, but skips the time between its tries. */
import { inspect } from 'node:util';
import { sleep } from '../../base/clock.js';
import { hasCode, messageOf } from '../../base/errors.js';
import { systemClock } from '../../base/system-clock.js';
import type { Instance } from './instance.js';
import type { TrialRun } from './trial-run.js';

/** The pauses between tries. They soon outlast a lease, or a lock that a crash has left. */
const PAUSES_MS = [0, 1000, 10_000, 60_000];
const LAST_PAUSE_MS = 600_000;
/** How long, in real time, an overtaken request is held back. The retry may be blocked by a lock of that request's. */
const OVERTAKE_MS = 500;
/** A try that has waited this long on the ledger's clock, or has seen flows report trouble this often, will not end. */
const MAX_WAIT_MS = 366 * 86_400_000;
const MAX_FLOW_TROUBLES = 5;
/** Besides 5xx, the statuses that tell a client to come back. */
const RETRIED_STATUSES = [408, 409, 425, 429];
/** The ledger's errors that every retry would get again. */
const FINAL_CODES = ['FLOW_FAILED', 'KEY_REUSED', 'RESULT_NOT_KEPT'] as const;

/** How a try ended. Unless that `isFinal`, the caller retries. */
type CallEnding<T> =
  | { type: 'returned'; value: T; isFinal: boolean }
  | { type: 'threw'; error: unknown; isFinal: boolean }
  | { type: 'silent'; reason: string; isFinal?: boolean };

export class TrialCaller<App, T> {
  readonly #run: TrialRun;
  readonly #instances: Instance<App>[];
  readonly #send: (app: App) => T | PromiseLike<T>;
  /** Tries that were overtaken. The caller has stopped waiting for them, but they go on. */
  readonly #abandoned: Promise<unknown>[] = [];
  /** Lets the overtaken request go on. */
  #resume: (() => void) | undefined;

  constructor(run: TrialRun, instances: Instance<App>[], send: (app: App) => T | PromiseLike<T>) {
    this.#run = run;
    this.#instances = instances;
    this.#send = send;
  }

  /** Gives the final answer, or else what the last try gave or threw. */
  async call(): Promise<T> {
    const ending = await this.#retry();
    await this.#windDown();
    if (ending.type === 'returned') return ending.value;
    throw ending.type === 'threw' ? ending.error : new Error(`The call got no answer: ${ending.reason}.`);
  }

  async #retry(): Promise<CallEnding<T>> {
    const { pending } = this.#run.cluster.script;
    // The count starts again at each fault. Otherwise one in the last try would leave a correct app no way to recover.
    for (let tries = 1, sinceFault = 1; ; tries++, sinceFault++) {
      const faultsLeft = pending.length;
      const ending = await this.#try(tries);
      if (pending.length < faultsLeft) sinceFault = 1;
      if (ending.isFinal || sinceFault === this.#run.settings.tries) return ending;
      if (!this.#resume) await this.#run.fastForward().by(PAUSES_MS[sinceFault - 1] ?? LAST_PAUSE_MS);
    }
  }

  /** Lets the abandoned tries end, and the ledgers send again the writes that got no answer, before the test asserts. */
  async #windDown(): Promise<void> {
    this.#resume?.();
    await this.#waitFor(Promise.all(this.#abandoned));
    await this.#run.fastForward().settle();
    const backlogs = [...this.#run.cluster.ledgers].map(([process, { engine }]) =>
      Promise.race([engine.backlog.drained(), process.ended]),
    );
    await this.#waitFor(Promise.all(backlogs));
  }

  async #try(tries: number): Promise<CallEnding<T>> {
    const run = this.#run;
    const { cluster } = run;
    // Each retry reaches the other instance, as it may behind a load balancer.
    const instance = this.#instances[(tries - 1) % this.#instances.length] as Instance<App>;
    const { app, process } = await instance.running;
    run.tell(`Try ${tries}`);
    const timersBefore = cluster.clock.awaitedTimers;
    const resumeEarlier = this.#resume;
    this.#resume = undefined;

    const overtaken = new Promise<CallEnding<T>>((resolve) => {
      cluster.overtake = () => {
        resolve(silent('the caller timed out'));
        return new Promise((resume) => {
          this.#resume = () => {
            run.tell('The overtaken request goes on.');
            resume();
          };
        });
      };
    });
    const own = Promise.race([this.#sendTo(app), process.ended.then(() => silent('the process crashed'))]);
    const ended = Promise.race([own, overtaken]).then((ending) => {
      if (this.#resume) this.#abandoned.push(own);
      return this.#receive(ending);
    });
    if (resumeEarlier) {
      await this.#runAhead(ended, timersBefore);
      resumeEarlier();
    }
    const endless = { ...silent('it was waiting for a flow that does not end'), isFinal: true };
    return (await this.#waitFor(ended)) ?? this.#receive(endless);
  }

  /** The way back to the caller, on which an answer may be lost. */
  #receive(sent: CallEnding<T>): CallEnding<T> {
    const { cluster } = this.#run;
    cluster.overtake = undefined;
    const isLost = sent.type !== 'silent' && sent.isFinal && cluster.script.reach('app', ['lost-answer']);
    const ending = isLost ? silent('it was lost') : sent;
    this.#run.tell(`  => ${describeEnding(ending)}`);
    return ending;
  }

  async #sendTo(app: App): Promise<CallEnding<T>> {
    try {
      const value = await this.#send(app);
      const status = statusOf(value) ?? 200;
      return { type: 'returned', value, isFinal: status < 500 && !RETRIED_STATUSES.includes(status) };
    } catch (error) {
      return { type: 'threw', error, isFinal: FINAL_CODES.some((code) => hasCode(error, code)) };
    }
  }

  /** Waits until the retry has ended, or can get no further while the overtaken request is held back. */
  async #runAhead(retry: Promise<unknown>, timersBefore: number): Promise<void> {
    const hasEnded = watchEnd(retry);
    const until = systemClock.now() + OVERTAKE_MS;
    const { clock, store } = this.#run.cluster;
    const isPolling = (): boolean =>
      clock.awaitedTimers > timersBefore &&
      !clock.hasQueuedTasks &&
      store.calls.count === 0 &&
      !this.#run.isBusy();
    do await sleep(systemClock, 1);
    while (!hasEnded() && !isPolling() && systemClock.now() < until);
  }

  /** Skips time whenever the app is only waiting for it. Gives undefined if `work` will never end. */
  async #waitFor<Result>(work: Promise<Result>): Promise<Result | undefined> {
    const run = this.#run;
    const hasEnded = watchEnd(work);
    const fastForward = run.fastForward();
    const maxTroubles = run.flowTroubles + MAX_FLOW_TROUBLES;
    for (let leftMs = MAX_WAIT_MS; leftMs > 0 && run.flowTroubles < maxTroubles; ) {
      await fastForward.settle(hasEnded);
      if (hasEnded()) return work;
      if (run.cluster.clock.awaitedTimers > 0) leftMs -= fastForward.jump(leftMs);
      else await sleep(systemClock, 1);
    }
    return undefined;
  }
}

function silent(reason: string): CallEnding<never> {
  return { type: 'silent', reason };
}

function watchEnd(work: Promise<unknown>): () => boolean {
  let hasEnded = false;
  void work.then(() => (hasEnded = true));
  return () => hasEnded;
}

/** The status of a response of fetch, axios, supertest or Fastify's `inject`. Undefined for any other value. */
function statusOf(value: unknown): number | undefined {
  const { status, statusCode, headers } = Object(value);
  return headers ? [status, statusCode].find(Number.isInteger) : undefined;
}

function describeEnding(ending: CallEnding<unknown>): string {
  if (ending.type === 'silent') return `no answer: ${ending.reason}`;
  if (ending.type === 'threw') return `threw: ${messageOf(ending.error)}`;
  const status = statusOf(ending.value);
  if (status) return `HTTP ${status}`;
  return `returned ${inspect(ending.value, { depth: 1, breakLength: Number.POSITIVE_INFINITY, compact: true })}`;
}
