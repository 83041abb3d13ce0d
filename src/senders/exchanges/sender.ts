import { hasCode, invalid, messageOf, RetrysafeError } from '../../base/errors.js';
import { anObject, anyText, matching, type OptionValues, readOptions, required } from '../../base/options.js';
import { decodeValue, encodeValue } from '../../base/value-codec.js';
import {
  DEADLINE_OPTION,
  type DeadlineOption,
  SEND_OPTIONS,
  SENDER_OPTIONS,
  type SenderOptions,
  type SendOptions,
  type SendSettings,
  senderSettings,
} from '../options.js';
import { FINAL } from '../pending-send.js';
import type { Saved } from '../saved.js';
import { rethrowAsOurs, Sender, type SenderControls } from '../sender.js';
import { CANCEL_HINTS, orderRules } from './order-rules.js';
import type { CancelRules, ExchangeVenue } from './venue.js';

export interface ExchangeSenderOptions<Order, Result> extends SenderOptions {
  venue: ExchangeVenue<Order, Result>;
}

export interface ExchangeCancelRequest extends SendOptions {
  /** The key that placed the order, in the same scope. */
  orderKey: string;
}

export interface Replacement<Result> {
  /** The old order, which is no longer open. Part of it may have been filled. */
  previous: Result;
  /** The new order. Absent if none was placed, and `reason` then says why. */
  order?: Result;
  reason?: string;
}

export interface ExchangeSender<Order, Result> extends SenderControls<Result> {
  /** Places the order at most once for this key. Resolves to the order as the venue first showed it. */
  send(request: SendOptions & DeadlineOption & { order: Order }): Promise<Result>;
  /** Resolves to the order once it is no longer open. Its status says whether a fill came first. */
  cancel(request: ExchangeCancelRequest): Promise<Result>;
  /** Cancels an order, and only if that ended it places this one, under `key`. An order is replaced at most once. */
  replace(request: ExchangeCancelRequest & DeadlineOption & { order: Order }): Promise<Replacement<Result>>;
}

const METHODS = ['account', 'clientOrderId', 'sign', 'send', 'find'] as const;
const exchangeVenue = matching(`a venue, with a name and ${METHODS.join(', ')}`, (value) => {
  const venue = Object(value) as Partial<ExchangeVenue<unknown, unknown>>;
  return venue.name && METHODS.every((method) => typeof venue[method] === 'function');
});
const EXCHANGE_OPTIONS = { ...SENDER_OPTIONS, venue: required(exchangeVenue) };
const SEND_REQUEST = { ...SEND_OPTIONS, ...DEADLINE_OPTION, order: required(anObject) };
const CANCEL_REQUEST = { ...SEND_OPTIONS, orderKey: required(anyText) };
const REPLACE_REQUEST = { ...SEND_REQUEST, ...CANCEL_REQUEST };

/** Also takes up whatever an earlier process left unfinished for this account. */
export function createExchangeSender<Order, Result>(
  given: ExchangeSenderOptions<Order, Result>,
): ExchangeSender<Order, Result> {
  const options = readOptions('createExchangeSender', given, EXCHANGE_OPTIONS);
  const { venue } = given;
  const settings = senderSettings(options, { kind: venue.name, timeoutMs: 60_000 });
  const sender = new Sender(settings, orderRules(venue as ExchangeVenue<unknown, unknown>, settings));
  const submit = (
    request: SendSettings,
    what: Pick<Saved, 'intent' | 'hints' | 'replaces'>,
  ): Promise<Result> => sender.submit(request, what, FINAL) as Promise<Result>;

  // It makes a copy, which later changes to the caller's object do not reach.
  const intentOf = (order: Order): Order => {
    try {
      return decodeValue(encodeValue(venue.normalize?.(order) ?? order)) as Order;
    } catch (error) {
      return rethrowAsOurs(error);
    }
  };

  function cancelRules(): CancelRules<Order, Result> {
    if (!venue.cancels) throw invalid(`The venue ${venue.name} has no rules for cancels.`);
    return venue.cancels;
  }

  /** What a cancel is about. If the order's own outcome is open, this waits for it. */
  async function targetOf(
    request: OptionValues<typeof CANCEL_REQUEST>,
  ): Promise<{ id: string; intent: unknown }> {
    const ofOrder = { ...request, key: request.orderKey };
    const { name, saved } = await sender.find(ofOrder);
    if (saved.hints?.action || request.key === request.orderKey)
      throw invalid('orderKey must be the key of an order, and key another one.');
    return { id: name.id, intent: { order: saved.intent, placed: await sender.follow(ofOrder, FINAL) } };
  }

  return {
    ...(sender.controls as SenderControls<Result>),
    send: async (call) => submit(readOptions('send', call, SEND_REQUEST), { intent: intentOf(call.order) }),
    async cancel(call) {
      const request = readOptions('cancel', call, CANCEL_REQUEST);
      cancelRules();
      return submit(request, { intent: (await targetOf(request)).intent, hints: CANCEL_HINTS });
    },
    async replace(call) {
      const request = readOptions('replace', call, REPLACE_REQUEST);
      const [rules, order] = [cancelRules(), intentOf(call.order)];
      const target = await targetOf(request);
      const placement = { intent: order, replaces: target.id };
      const place = (): Promise<Result> => submit(request, placement);
      // A key that stands for something else is refused before anything is cancelled.
      if (await sender.controls.status({ key: request.key, scope: request.scope ?? '' }))
        await place().catch(unlessNotApplied);

      // The cancel's key is made from the old order, and its input has the caller's key. So a second key is refused.
      const cancel = { intent: { ...(target.intent as object), by: request.key }, hints: CANCEL_HINTS };
      const previous = await submit({ ...request, key: `replace:${target.id}` }, cancel).catch(
        (cause: unknown) => {
          if (!hasCode(cause, 'KEY_REUSED')) throw cause;
          const message = `The order ${JSON.stringify(request.orderKey)} has been replaced under another key.`;
          throw new RetrysafeError('KEY_REUSED', message, { operationId: target.id, cause });
        },
      );
      if (!rules.wasCancelled(previous))
        return { previous, reason: 'The order had ended before the cancel.' };
      return place().then(
        (placed) => ({ previous, order: placed }),
        (error: unknown) => ({ previous, reason: unlessNotApplied(error) }),
      );
    },
  };
}

/** The message of a refusal. Any other error is thrown again. */
function unlessNotApplied(error: unknown): string {
  if (!hasCode(error, 'NOT_APPLIED')) throw error;
  return messageOf(error);
}
