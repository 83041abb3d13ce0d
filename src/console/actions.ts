/** All that the page can ask for. */
import { z } from 'zod';
import { invalid } from '../base/errors.js';
import type { Ledger } from '../ledger/ledger.js';
import type { HeldMessage, Messages } from '../messaging/held-messages.js';
import { findRecords, recordOf } from './find.js';
import type { Live, LiveTimeline } from './live.js';
import { type Overview, overviewOf } from './overview.js';
import { showRecord } from './records.js';
import { consequenceOf, resolveAll, type Target, targetOf, verdictOf } from './resolving.js';
import { search } from './search.js';

const MAX_TARGETS = 10_000;
const MAX_MESSAGES = 200;

export interface Desk {
  ledger: Ledger;
  messages: Messages;
  live: Live | undefined;
  /** Who is asking, if the app knows. */
  operator: string | undefined;
}

const text = z.string().optional();
const flag = z.boolean().optional();
const filter = z.strictObject({
  state: z.enum(['running', 'unknown', 'done']).optional(),
  kind: text,
  scope: text,
  key: text,
  archived: flag,
});
const answer = z.strictObject({
  outcome: z.enum(['applied', 'not-applied']),
  result: text,
  response: z.strictObject({ status: z.number(), headers: z.array(z.string()), body: z.string() }).optional(),
});
const target = z.strictObject({ id: z.string(), attemptId: text });

interface Action<Input, Output> {
  input: z.ZodType<Input>;
  run(desk: Desk, input: Input): Promise<Output>;
}

function action<Input, Output>(
  input: z.ZodType<Input>,
  run: Action<Input, Output>['run'],
): Action<Input, Output> {
  return { input, run };
}

const ACTIONS = {
  overview: action(
    z.object({ spanMs: z.number().min(1000).max(1e12).optional() }),
    async ({ ledger, messages, live }, { spanMs }): Promise<Overview & { live?: LiveTimeline }> => ({
      ...(await overviewOf(ledger, messages, spanMs)),
      live: live?.read(),
    }),
  ),

  search: action(z.object({ filter, thorough: flag }), ({ ledger }, input) =>
    search(ledger, input.filter, input.thorough),
  ),

  show: action(z.object({ id: z.string(), archived: flag, bodies: flag }), ({ ledger }, input) =>
    showRecord(ledger, input.id, input),
  ),

  /** What a decision would be about, and would do. Only these records are then resolved, whatever comes to match. */
  preview: action(
    z.object({ about: z.union([target, filter]), answer }),
    async ({ ledger, operator }, input) => {
      const { about } = input;
      const verdict = verdictOf(input.answer);
      const targets: Target[] = [];
      if ('id' in about) {
        targets.push({ ...targetOf(await recordOf(ledger, about.id), verdict), ...about });
      } else {
        for await (const record of findRecords(ledger, { ...about, state: 'unknown', archived: false })) {
          if (targets.push(targetOf(record, verdict)) === MAX_TARGETS) break;
        }
      }
      return { targets, consequence: consequenceOf(verdict), operator };
    },
  ),

  resolve: action(
    z.object({ targets: z.array(target).max(MAX_TARGETS), answer, by: text, note: text }),
    ({ ledger, operator }, input) => {
      const by = operator ?? input.by?.trim();
      if (!by) throw invalid('Give your name, for the history.');
      return resolveAll(ledger, input.targets, verdictOf(input.answer), {
        by,
        note: input.note || undefined,
      });
    },
  ),

  messages: action(z.object({ reveal: text }), async ({ messages }, { reveal }) => {
    const held: HeldMessage[] = [];
    for await (const message of messages.held((id) => id === reveal)) {
      if (held.length === MAX_MESSAGES) return { held, more: true };
      held.push(message);
    }
    return { held, more: false };
  }),

  replay: action(
    z.object({ box: z.enum(['inbox', 'outbox']), id: z.string() }),
    ({ messages }, { box, id }) => messages.replay(box, id),
  ),
};

export type Actions = {
  [Name in keyof typeof ACTIONS]: (typeof ACTIONS)[Name] extends Action<infer Input, infer Output>
    ? { input: Input; output: Output }
    : never;
};

export async function perform(desk: Desk, request: unknown): Promise<unknown> {
  const { action: name, input } = Object(request) as { action: keyof Actions; input: unknown };
  if (!Object.hasOwn(ACTIONS, name)) throw invalid('There is no such action. Reload the page.');
  const chosen = ACTIONS[name] as Action<unknown, unknown>;
  const parsed = chosen.input.safeParse(input);
  if (!parsed.success) throw invalid(z.prettifyError(parsed.error));
  return chosen.run(desk, parsed.data);
}
