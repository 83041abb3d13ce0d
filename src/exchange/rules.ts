import { messageOf } from '../base/errors.js';
import type { SenderSettings } from '../sending/options.js';
import type { Saved, Signed } from '../sending/saved.js';
import { Slots } from '../sending/slots.js';
import { each, type Steps } from '../sending/steps.js';
import type { Venue } from '../sending/venue.js';
import type { ExchangeVenue, OrderAnswer, SignedOrder } from './venue.js';

const NO_ANSWER = Symbol('no answer');

export interface ExchangeTerms<Order, Result> {
  intent: Order;
  /** `hash` is the client order id, and `at` the signer's time. */
  signed: Signed & { at: number };
  result: Result;
  memory: { sent: true; result: Result };
}

type OrderOp<Order, Result> = Steps<ExchangeTerms<Order, Result>>;

/** Turns an exchange's rules into the steps of the shared flow. */
export class ExchangeRules<Order, Result> implements Venue<ExchangeTerms<Order, Result>> {
  readonly #venue: ExchangeVenue<Order, Result>;
  readonly #settings: SenderSettings;
  readonly signAhead: ExchangeRules<Order, Result>['sign'] | undefined;
  #lastTime = 0;

  constructor(venue: ExchangeVenue<Order, Result>, settings: SenderSettings) {
    this.#venue = venue;
    this.#settings = settings;
    if (venue.signsLocally && !venue.mayResend) this.signAhead = (id, saved) => this.sign(id, saved);
  }

  async account(): Promise<string> {
    return `${this.#venue.name}:${await this.#venue.account()}`;
  }

  async sign(id: string, { intent }: Saved<ExchangeTerms<Order, Result>>): Promise<Signed & { at: number }> {
    const clientOrderId = this.#venue.clientOrderId(id);
    const bytes = await this.#venue.sign(intent, {
      clientOrderId,
      uniqueTime: (signer) => this.#time(id, signer),
    });
    return { hash: clientOrderId, bytes, at: Date.now() };
  }

  async send(op: OrderOp<Order, Result>): Promise<void> {
    let answer: OrderAnswer<Result>;
    try {
      answer = await this.#venue.send(this.#signedOrder(op));
    } catch (error) {
      answer = { outcome: 'unknown', reason: messageOf(error) };
    }
    op.memory.sent = true;
    if (answer?.outcome === 'applied') {
      op.tell('sent');
      op.memory.result = answer.value ?? (null as Result);
      return op.finish(op.memory.result);
    }
    const reason = answer?.reason ?? 'the venue gave no reason.';
    op.tell('send-failed', reason);
    // Whoever resends notes that first, so either this frees the key or they send, and never both.
    if (answer?.outcome === 'not-applied' && !op.saved.resent) await op.free(reason);
  }

  watch(ops: OrderOp<Order, Result>[]): Promise<void> {
    const due = ops.filter((op) => !op.sending && op.mayLook());
    return each(due, (op) => this.#look(op));
  }

  async close(): Promise<void> {
    await this.#venue.close?.();
  }

  async #look(op: OrderOp<Order, Result>): Promise<void> {
    const { memory } = op;
    const signed = this.#signedOrder(op);
    const found = memory.result === undefined ? await this.#find(op, signed) : memory.result;
    if (found !== undefined && found !== NO_ANSWER) return op.finish(found);
    // The process that signed it may still be waiting for its answer.
    if (!memory.sent && Date.now() < op.newest.at + signed.timeoutMs) return;

    if (this.#venue.mayResend?.(signed)) {
      if (op.saved.resent || (await op.note({ resent: true }))) await op.send();
    } else if (found !== NO_ANSWER && (await this.#venue.revoke?.(signed))) {
      await op.free('the venue has proved that it never ran.');
    }
    if (op.current) await op.doubt('The venue has neither shown the order nor proved that it never ran.');
  }

  async #find(
    op: OrderOp<Order, Result>,
    signed: SignedOrder<Order>,
  ): Promise<Result | undefined | typeof NO_ANSWER> {
    try {
      return (await this.#venue.find(signed)) ?? undefined;
    } catch (error) {
      op.tell('error', messageOf(error));
      return NO_ANSWER;
    }
  }

  #signedOrder({ saved, newest }: OrderOp<Order, Result>): SignedOrder<Order> {
    const timeoutMs = this.#settings.requestTimeoutMs;
    return { order: saved.intent, clientOrderId: newest.hash, bytes: newest.bytes, timeoutMs };
  }

  async #time(id: string, signer: string): Promise<number> {
    const slots = new Slots(this.#settings.ledger, `${this.#venue.name}:${signer}`);
    for (;;) {
      const time = Math.max(Date.now(), this.#lastTime + 1);
      this.#lastTime = time;
      if (await slots.take(time, id)) return time;
    }
  }
}
