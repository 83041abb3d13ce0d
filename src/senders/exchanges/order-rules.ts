import { messageOf } from '../../base/errors.js';
import { NonceSlots } from '../nonce-slots.js';
import type { SenderSettings } from '../options.js';
import type { Saved, Signed } from '../saved.js';
import { each, MAX_SIGNED, type SendHandle, type Venue } from '../send-handle.js';
import { NonceWindow } from './nonce-window.js';
import type { ExchangeVenue, OrderAnswer, RequestRules, SignedOrder } from './venue.js';

/** Marks the record of a cancel. Its intent is a `PlacedOrder`. */
export const CANCEL_HINTS = { action: 'cancel' };

/** Orders and results only pass through these rules, so their types do not matter here. */
interface ExchangeTypes {
  intent: unknown;
  /** `hash` is the client order id, and `at` the signer's time. */
  signed: Signed & { at: number };
  result: unknown;
  memory: { sent: true; result: unknown };
}

type OrderOp = SendHandle<ExchangeTypes>;

/** Turns an exchange's rules into a `Venue`. */
export function orderRules(
  venue: ExchangeVenue<unknown, unknown>,
  settings: SenderSettings,
): Venue<ExchangeTypes> {
  const window = venue.noncesKept ? new NonceWindow(venue.noncesKept) : undefined;
  const timeoutMs = settings.requestTimeoutMs;
  let lastTime = 0;

  const isCancel = ({ hints }: Saved): boolean => hints?.action === CANCEL_HINTS.action;
  const rulesOf = (saved: Saved): RequestRules<unknown, unknown> =>
    (isCancel(saved) && venue.cancels) || venue;
  const expiryOf = ({ bytes }: Signed): number => venue.expiryOf?.(bytes) ?? 0;

  function signedOrder({ saved, newest }: OrderOp): SignedOrder<unknown> {
    return { order: saved.intent, clientOrderId: newest.hash, bytes: newest.bytes, timeoutMs };
  }

  async function uniqueTime(id: string, signer: string): Promise<number> {
    const slots = new NonceSlots(settings.ledger, `${venue.name}:${signer}`);
    for (;;) {
      const time = Math.max(Date.now(), lastTime + 1);
      lastTime = time;
      if (await slots.take(time, id)) return time;
    }
  }

  const sign: Venue<ExchangeTypes>['sign'] = async (id, saved) => {
    const clientOrderId = venue.clientOrderId(id);
    const bytes = await rulesOf(saved).sign(saved.intent, {
      clientOrderId,
      uniqueTime: (signer) => uniqueTime(id, signer),
    });
    return { hash: clientOrderId, bytes, at: Date.now() };
  };

  async function send(op: OrderOp): Promise<void> {
    let answer: OrderAnswer<unknown> = { outcome: 'not-applied', reason: 'its notAfter has passed.' };
    try {
      if (!op.overdue) answer = await rulesOf(op.saved).send(signedOrder(op));
    } catch (error) {
      answer = { outcome: 'unknown', reason: messageOf(error) };
    }
    const isFirst = !op.memory.sent && !op.saved.resent;
    op.memory.sent = true;
    if (answer?.outcome === 'applied') {
      op.tell('sent');
      op.memory.result = answer.value ?? null;
      return op.finish(op.memory.result);
    }
    const reason = answer?.reason ?? 'the venue gave no reason.';
    op.tell('send-failed', reason);
    // A process stores `resent` before it sends again. So either this frees the key or that one sends, never both.
    if (answer?.outcome === 'not-applied' && !op.saved.resent) await op.free(reason);
    // Look now, while the window holds later requests back. By the next poll, the venue may no longer accept this nonce.
    else if (window && isFirst) await each([op], look);
  }

  async function look(op: OrderOp): Promise<void> {
    const [rules, signed] = [rulesOf(op.saved), signedOrder(op)];
    let found = op.memory.result;
    let hasAnswered = true;
    try {
      if (found === undefined) found = (await rules.find(signed)) ?? undefined;
    } catch (error) {
      op.tell('error', messageOf(error));
      hasAnswered = false;
    }
    if (found !== undefined) return op.finish(found);
    // The process that signed it may still be waiting for its answer.
    if (!window && !op.memory.sent && Date.now() < op.newest.at + timeoutMs) return;
    if (isCancel(op.saved)) return repeatCancel(op);

    const isFresh = rules.mayResend?.(signed) ?? false;
    if (isFresh && !op.overdue) await resend(op);
    // An old nonce may have been pruned, so only a venue that also answers that it lacks the order is asked to revoke it.
    const mayRevoke = isFresh ? window || op.overdue : hasAnswered;
    if (op.current && mayRevoke && (await rules.revoke?.(signed)))
      await op.free('the venue has proved that it never ran.');
    if (op.current) await op.doubt('The venue has neither shown the order nor proved that it never ran.');
  }

  async function resend(op: OrderOp): Promise<void> {
    if (op.saved.resent || (await op.note({ resent: true }))) await op.send();
  }

  /** An order can be cancelled only once, so a cancel is sent again, and signed again, until the order has ended. */
  async function repeatCancel(op: OrderOp): Promise<void> {
    const hasExpired = Date.now() > Math.max(expiryOf(op.newest), op.newest.at + settings.pollMs);
    if (!hasExpired) await resend(op);
    else if (
      !op.overdue &&
      op.saved.signed.length < MAX_SIGNED &&
      (op.saved.resent || (await op.note({ resent: true })))
    ) {
      await op.replace(await sign(op.id, op.saved));
    }
    if (op.current && hasExpired) await op.doubt('The venue has not shown that the order has ended.');
  }

  return {
    account: async () => `${venue.name}:${await venue.account()}`,
    network: venue.network,
    expiryOf,
    pace: window && ((work) => window.run(work)),
    sign,
    signAhead: async (id, saved) =>
      venue.signsLocally && !venue.mayResend && !isCancel(saved) ? sign(id, saved) : undefined,
    send,
    watch(ops) {
      const due = ops.filter((op) => !op.sending && op.mayLook());
      // An order left by a dead process takes a place in the nonce window, so that a burst of new orders does not overtake it.
      return each(due, (op) =>
        window && !op.memory.sent && !op.saved.resent ? window.run(() => look(op)) : look(op),
      );
    },
    close: async () => venue.close?.(),
  };
}
