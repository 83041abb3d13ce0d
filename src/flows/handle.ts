/** The `flow` object that a flow's code gets. It checks each call, and passes it to the run. */
import { callback, duration, or, readOptions } from '../base/options.js';
import type { Call } from './call.js';
import type { Flow } from './definition.js';
import type { Journal } from './journal.js';
import { STEP_OPTIONS, stepName, TRANSACTION_OPTIONS, VERSION_OPTIONS, WAIT_OPTIONS } from './options.js';
import { StepCall } from './steps.js';
import { WaitCall } from './waits.js';

export interface CallRequest {
  call: Call;
  added?: boolean | undefined;
  undo?: ((result: unknown) => unknown) | undefined;
}

export interface FlowRunner {
  /** If `prepare` throws, the flow pauses. Its code must not be able to catch that and take another path. */
  request<T>(prepare: () => CallRequest): Promise<T>;
  markRemoved(name: string): void;
  fail(reason: string): never;
}

const sleepDuration = or(0, duration);

export function flowHandle(journal: Journal, runner: FlowRunner): Flow {
  const { id, scope, key } = journal.attempt.name;
  const recordedName = (name: string, { renamedFrom = [] }: { renamedFrom?: string[] }): string =>
    [stepName(name, "A step's name"), ...renamedFrom].find((each) => journal.earlier.has(each)) ?? name;

  return {
    id,
    scope,
    key,
    step: (name, effect, options = {}) =>
      runner.request(() => {
        const settings = readOptions('flow.step', options, STEP_OPTIONS);
        callback()(effect, 'The second argument of flow.step');
        const call = new StepCall(journal, recordedName(name, settings), { effect }, settings);
        return { call, added: settings.added, undo: settings.undo };
      }),
    transaction: (name, handler, options = {}) =>
      runner.request(() => {
        const settings = readOptions('flow.transaction', options, TRANSACTION_OPTIONS);
        callback()(handler, 'The second argument of flow.transaction');
        const call = new StepCall(journal, recordedName(name, settings), { handler }, settings);
        return { call, added: settings.added, undo: settings.undo };
      }),
    sleep: (name, forHowLong, options = {}) =>
      runner.request(() => {
        const settings = readOptions('flow.sleep', options, VERSION_OPTIONS);
        const forMs = sleepDuration(forHowLong, 'The second argument of flow.sleep');
        return { call: new WaitCall(recordedName(name, settings), forMs, []), added: settings.added };
      }),
    waitFor: (name, options = {}) =>
      runner.request(() => {
        const settings = readOptions('flow.waitFor', options, WAIT_OPTIONS);
        const events = [name, ...(settings.renamedFrom ?? [])];
        return {
          call: new WaitCall(recordedName(name, settings), settings.timeout, events),
          added: settings.added,
        };
      }),
    removed: (name) => runner.markRemoved(stepName(name, "A step's name")),
    fail: (reason) => runner.fail(String(reason)),
  };
}
