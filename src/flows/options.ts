import type { Duration } from '../base/duration.js';
import { invalid } from '../base/errors.js';
import {
  callback,
  delay,
  duration,
  flag,
  listOf,
  matching,
  oneOrMore,
  openedLedger,
  or,
  readOptions,
  required,
  wholeNumber,
} from '../base/options.js';
import type { Check } from '../base/verdicts.js';
import { isInternalKind, type Ledger, validName } from '../ledger/front.js';
import type { FlowDefinition } from './definition.js';

export interface FlowsOptions<Client = unknown> {
  ledger: Ledger<Client>;
  flows: readonly FlowDefinition<never, unknown, NoInfer<Client>>[];
  /** The most due flows that this process works on at once. Calls of `run` are not counted. Default 64. */
  concurrency?: number;
  /** How often to look for due flows. With `'never'`, only `run` and `runDue` work on any. Default 1 s. */
  pollEvery?: Duration;
}

export interface FlowSettings {
  ledger: Ledger;
  definitions: Map<string, FlowDefinition>;
  concurrency: number;
  /** `Infinity` for never. */
  pollEveryMs: number;
}

const definition = matching<FlowDefinition>(
  'what defineFlow returns',
  (value) => typeof (value as Partial<FlowDefinition> | null)?.code === 'function',
);

const FLOWS_OPTIONS = {
  ledger: required(openedLedger),
  flows: required(listOf(definition)),
  concurrency: wholeNumber(1),
  pollEvery: or('never', delay),
};

export function readFlowSettings(options: unknown): FlowSettings {
  const {
    ledger,
    flows,
    concurrency = 64,
    pollEvery = 1000,
  } = readOptions('openFlows', options, FLOWS_OPTIONS);
  const definitions = new Map<string, FlowDefinition>();
  for (const flow of flows) {
    if (definitions.has(flow.name)) throw invalid(`openFlows: two flows are named "${flow.name}".`);
    definitions.set(flow.name, flow);
  }
  const pollEveryMs = pollEvery === 'never' ? Number.POSITIVE_INFINITY : pollEvery;
  return { ledger: ledger as Ledger, definitions, concurrency, pollEveryMs };
}

/** Reads the name of a step or an event. */
export function stepName(value: unknown, what: string): string {
  const name = validName(value, what);
  if (isInternalKind(name)) throw invalid(`${what} must not start with "retrysafe:".`);
  return name;
}

export const VERSION_OPTIONS = { added: flag, renamedFrom: oneOrMore(stepName) };
export const WAIT_OPTIONS = { ...VERSION_OPTIONS, timeout: or(0, duration) };
export const TRANSACTION_OPTIONS = {
  ...VERSION_OPTIONS,
  undo: callback<(result: unknown) => unknown>(),
  attempts: wholeNumber(1),
  backoff: duration,
  kind: validName,
};
export const STEP_OPTIONS = { ...TRANSACTION_OPTIONS, check: callback<Check>(), repeatable: flag };
