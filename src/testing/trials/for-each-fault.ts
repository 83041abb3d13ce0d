import { type Duration, parseDuration } from '../../base/duration.js';
import { invalid, messageOf } from '../../base/errors.js';
import { callback, delay, readOptions, wholeNumber } from '../../base/options.js';
import type { SqliteDatabase } from '../../sql/drivers.js';
import { TrialCaller } from './caller.js';
import type { TestLedgerOptions } from './cluster.js';
import { describeFaults, FAULT_TYPES, type FaultPlan, type TrialFault } from './faults.js';
import { Instance, type StartApp } from './instance.js';
import { type TestBed, testLedgerOptions } from './test-ledger.js';
import { TrialRun, type TrialSettings } from './trial-run.js';

const MAX_STORY_LINES = 60;
const MAX_LINE_LENGTH = 200;

export interface ForEachFaultOptions<Client = SqliteDatabase> {
  /** The options of each process's ledger. */
  ledger?: TestLedgerOptions<Client>;
  /** The most faults in one trial. With 2, the recovery from each fault gets every fault in turn. Default 1. */
  depth?: number;
  /** How often `call` tries, counted from the last fault. Default 6. */
  tries?: number;
  /** Leaves out the faults for which it returns true. */
  skip?: (fault: TrialFault) => boolean;
  /** How long one trial may take, in real time. Default 10 s. */
  timeout?: Duration;
}

/** One run of the test, on an empty database. */
export interface Trial<Client = SqliteDatabase> extends TestBed {
  /** What this trial is to suffer. The first trial has none. */
  faults: readonly TrialFault[];
  /** Starts two processes of your app, each by a call of `startApp`. One that crashes is started again. */
  start: <App>(startApp: StartApp<App, Client>) => Promise<Service<App>>;
}

export interface Service<App> {
  /**
   * Calls `send` with one of the processes, and again after a crash, a lost answer, a throw or an HTTP response that
   * asks for a retry. Resolves to the answer. With no tries left, it gives or throws what the last one did.
   */
  call: <T>(send: (app: App) => T | PromiseLike<T>) => Promise<T>;
}

const OPTIONS = {
  ledger: testLedgerOptions,
  depth: wholeNumber(1),
  tries: wholeNumber(2),
  skip: callback<(fault: TrialFault) => boolean>(),
  timeout: delay,
};

/**
 * Runs `test` with no fault, and then once for each fault at each point that it reached. It rejects at the first trial
 * that throws, and names its fault. Resolves to a description of each trial.
 */
export async function forEachFault<Client = SqliteDatabase>(
  test: (trial: Trial<NoInfer<Client>>) => unknown,
  options: ForEachFaultOptions<Client> = {},
): Promise<string[]> {
  callback()(test, 'The first argument of forEachFault');
  const read = readOptions('forEachFault', options, OPTIONS);
  const { ledger = {}, depth = 1, tries = 6, skip, timeout = 10_000 } = read;
  const passed: string[] = [];
  // The list grows as it is walked, so a failure is reported with the fewest faults that cause it.
  const plans: TrialFault[][] = [[]];
  for (const faults of plans) {
    const { pending, possible } = await runTrial(test, faults, { ledger, tries, timeoutMs: timeout });
    if (pending.length > 0) continue;
    if (faults.length === 0 && possible.length === 0)
      throw invalid(
        'The test reached no point for a fault. Start the app with trial.start, and await its call.',
      );
    passed.push(describeFaults(faults));
    if (faults.length === depth) continue;
    const next = FAULT_TYPES.flatMap((type) =>
      possible.filter((each) => each.type === type && !skip?.(each)),
    );
    plans.push(...next.map((fault) => [...faults, fault]));
  }
  return passed;
}

async function runTrial<Client>(
  test: (trial: Trial<Client>) => unknown,
  faults: readonly TrialFault[],
  settings: TrialSettings,
): Promise<FaultPlan> {
  const run = new TrialRun(faults, settings);
  const { script } = run.cluster;
  const endWatch = run.watchForHang();
  try {
    await Promise.race([run.aborted, test(trialOf(run, faults) as Trial<Client>)]);
    if (run.openCalls > 0) throw invalid('The test ended too early. Await each call and each advance.');
    assertReached(script);
    return script;
  } catch (cause) {
    throw new Error(report(faults, script, cause), { cause });
  } finally {
    endWatch();
    await run.cluster.close();
  }
}

function trialOf(run: TrialRun, faults: readonly TrialFault[]): Trial<unknown> {
  return {
    faults,
    database: run.cluster.database,
    now: run.cluster.clock.now,
    async advance(duration) {
      const ms = parseDuration('advance', duration);
      run.tell(`The clock advances by ${duration}.`);
      await run.finishing(() => run.fastForward().by(ms));
    },
    async start(startApp) {
      callback()(startApp, 'The argument of start');
      const first = new Instance(run, startApp);
      await first.running;
      const second = new Instance(run, startApp);
      await second.running;
      return {
        async call(send) {
          callback()(send, 'The argument of call');
          return run.finishing(() => new TrialCaller(run, [first, second], send).call());
        },
      };
    },
  };
}

/**
 * A remote call that is made in one trial and not in the next means that state has leaked between them, and the trials
 * prove nothing. The ledger's own writes may differ a little, as they depend on which of two calls is quicker.
 */
function assertReached({ pending: [missed] }: FaultPlan): void {
  if (!missed || missed.point.startsWith('ledger.') || missed.type === 'overlap') return;
  throw invalid(
    `An earlier trial reached ${missed.point}, and this one did not. Create all of the test's state inside its function, so that each trial starts the same.`,
  );
}

function report(faults: readonly TrialFault[], { pending, story }: FaultPlan, cause: unknown): string {
  const happened = faults.slice(0, faults.length - pending.length);
  const lines = story.slice(0, MAX_STORY_LINES).map((line) => `  ${line.slice(0, MAX_LINE_LENGTH)}`);
  if (story.length > MAX_STORY_LINES) lines.push(`  ... and ${story.length - MAX_STORY_LINES} more lines`);
  return [`The test failed with ${describeFaults(happened)}.`, '', messageOf(cause), '', ...lines].join('\n');
}
