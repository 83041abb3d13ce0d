/** The actions that the console's page can request, each with the reader of its input. */
import { invalid } from '../base/errors.js';
import {
  anyText,
  duration,
  flag,
  listOf,
  members,
  type OptionReader,
  oneOf,
  or,
  required,
  wholeNumber,
} from '../base/options.js';
import type { Ledger } from '../ledger/front.js';
import { listDiscards } from '../messaging/discards.js';
import type { HeldMessage, Messages } from '../messaging/held-messages.js';
import { groupsOf } from './groups.js';
import type { DuplicateCounter, LiveTimeline } from './live.js';
import { type Overview, overviewOf } from './overview.js';
import { readable } from './readable.js';
import { showRecord, viewOf } from './records.js';
import { assertFits, consequenceOf, resolveAll, review, targetOf, verdictOf } from './resolving.js';
import { MAX_UNSETTLED, search } from './search.js';

const PAGE_SIZE = 50;
const MAX_GROUPS = 100;
const MAX_DISCARDS = 200;

export interface ActionContext {
  ledger: Ledger;
  messages: Messages;
  live: DuplicateCounter | undefined;
  /** Who is asking, if the app knows. */
  operator: string | undefined;
}

const typedDuration: OptionReader<number> = (value) => duration(value, 'A time to filter on');
const filter = members({
  state: oneOf('running', 'unknown', 'done'),
  kind: anyText,
  scope: anyText,
  key: anyText,
  path: anyText,
  status: anyText,
  route: anyText,
  cause: anyText,
  newerThan: typedDuration,
  olderThan: typedDuration,
  archived: flag,
});
const answer = members({
  outcome: required(oneOf('applied', 'not-applied')),
  result: anyText,
  response: members({
    status: required(wholeNumber(200, 599)),
    headers: required(listOf(anyText)),
    body: required(anyText),
  }),
});
const id = required(anyText);
const targets = required((value, name) => {
  const list = listOf(members({ id, attemptId: or(null, anyText) }))(value, name);
  if (list.length > MAX_UNSETTLED) throw invalid(`At most ${MAX_UNSETTLED} records can be resolved at once.`);
  return list;
});
const page = wholeNumber(1);

type Action<Input, Output> = (context: ActionContext, input: Input) => Promise<Output>;

/** Makes `run` check its input with `read` first, since that comes from the network. */
function action<Input, Output>(read: OptionReader<Input>, run: Action<Input, Output>): Action<Input, Output> {
  return (context, input) => run(context, read(input, 'input'));
}

function authorIn({ operator }: ActionContext, typed: string | undefined): string {
  const name = operator ?? typed?.trim();
  if (!name) throw invalid('Give your name, for the history.');
  return name;
}

const ACTIONS = {
  /** Shows that the server answers, and takes the token. */
  ping: action(members({}), async () => true),

  overview: action(
    members({ spanMs: wholeNumber(1000, 1e12) }),
    async ({ ledger, messages, live }, { spanMs }): Promise<Overview & { live?: LiveTimeline }> => ({
      ...(await overviewOf(ledger, messages, spanMs)),
      live: live?.read(),
    }),
  ),

  /** For the unknown queue, `targets` names every match as it is now, so that a decision covers just what was shown. */
  search: action(members({ filter: required(filter), thorough: flag, page }), async ({ ledger }, input) => {
    const { records, gone, more, byName } = await search(ledger, input.filter, input.thorough);
    const unknown = input.filter.state === 'unknown' ? records : [];
    const pages = Math.ceil(records.length / PAGE_SIZE) || 1;
    const shown = Math.min(input.page ?? 1, pages);
    return {
      records: records.slice((shown - 1) * PAGE_SIZE, shown * PAGE_SIZE).map(viewOf),
      gone,
      count: records.length,
      more,
      byName,
      page: shown,
      pages,
      groups: groupsOf(unknown).slice(0, MAX_GROUPS),
      targets: unknown.map(targetOf),
    };
  }),

  show: action(members({ id, archived: flag, bodies: flag }), ({ ledger }, input) =>
    showRecord(ledger, input.id, input),
  ),

  /** Says which of the targets a decision would still cover, and what it would do. */
  preview: action(members({ targets, answer: required(answer) }), async ({ ledger, operator }, input) => {
    const verdict = verdictOf(input.answer);
    const { records, skipped } = await review(ledger, input.targets);
    for (const record of records) assertFits(record, verdict);
    return {
      targets: records.map(targetOf),
      skipped,
      groups: groupsOf(records).slice(0, MAX_GROUPS),
      consequence: consequenceOf(verdict),
      result: 'value' in verdict ? readable(verdict.value) : undefined,
      operator,
    };
  }),

  resolve: action(
    members({ targets, answer: required(answer), by: anyText, note: anyText, again: flag }),
    (context, { targets: chosen, answer: given, by, note, again }) =>
      resolveAll(context.ledger, chosen, verdictOf(given), {
        by: authorIn(context, by),
        note: note || undefined,
        again,
      }),
  ),

  /** One page, in the store's own order, so that a long list is not read whole. */
  messages: action(
    members({ state: required(oneOf('parked', 'stuck')), search: anyText, page, reveal: anyText }),
    async ({ messages, operator }, { page: number = 1, reveal, ...wanted }) => {
      const held: (HeldMessage & { body?: string })[] = [];
      let toSkip = (number - 1) * PAGE_SIZE;
      for await (const { body, ...message } of messages.held(wanted, (each) => each === reveal)) {
        if (held.length === PAGE_SIZE) return { held, more: true, operator };
        if (toSkip-- <= 0) held.push({ ...message, body: body === undefined ? body : readable(body) });
      }
      return { held, more: false, operator };
    },
  ),

  replay: action(members({ id }), ({ messages }, input) => messages.replay(input.id)),

  discard: action(members({ id, reason: required(anyText), by: anyText }), async (context, input) => {
    await context.messages.discard(input.id, { by: authorIn(context, input.by), reason: input.reason });
    return true;
  }),

  discarded: action(members({}), async ({ ledger }) => (await listDiscards(ledger)).slice(0, MAX_DISCARDS)),
};

export type Actions = typeof ACTIONS;

export async function perform(context: ActionContext, request: unknown): Promise<unknown> {
  const { action: name, input } = Object(request) as { action: keyof Actions; input: never };
  if (!Object.hasOwn(ACTIONS, name)) throw invalid('There is no such action. Reload the page.');
  return ACTIONS[name](context, input);
}
