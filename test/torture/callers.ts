// Places orders through the retrying client, and writes down what each call was told.
import { setTimeout as sleep } from 'node:timers/promises';
import { createFetch, FetchError, outcomeOf } from '../../src/fetch/index.js';
import { seededRandom } from '../support/random.js';
import type { Call } from './check.js';
import { draw, type Front, type Order } from './plan.js';

/** An order that so many calls have not placed waits until the faults have stopped. */
const CALLS_IN_A_ROW = 3;
const MISCHIEF = { 'throw-before': 0.005, 'throw-after': 0.01, dawdle: 0.002 };

export class Callers {
  readonly calls: Call[] = [];
  /** Their callers have yet to hear "applied", and will come back. */
  readonly waiting = new Set<Order>();
  /** By number: when each order was last called for. */
  readonly calledAt: number[] = [];
  attempts = 0;
  healed = false;
  readonly #seed: number;
  readonly #fronts: Record<Front, { url: string; busy: number }[]>;
  readonly #fetch = createFetch({
    idempotencyKeys: true,
    timeout: '2s',
    backoff: { first: '50ms', max: '500ms' },
    // The run wants every retry that it can get.
    budget: false,
    onEvent: ({ type }) => type === 'attempt' && this.attempts++,
  });

  constructor(seed: number, { gateway, app }: Record<Front, string[]>) {
    const unused = (url: string) => ({ url, busy: 0 });
    this.#seed = seed;
    this.#fronts = { gateway: gateway.map(unused), app: app.map(unused) };
  }

  async place(order: Order): Promise<void> {
    const random = seededRandom(this.#seed + order.no / 2 ** 24);
    const call = (cents = order.cents) => this.#call(order, cents, random);
    if (order.habit === 'leaves') {
      await call();
      return;
    }

    this.waiting.add(order);
    for (let round = 0; round < CALLS_IN_A_ROW; round++) {
      const told = await Promise.all(order.habit === 'doubles' ? [call(), call()] : [call()]);
      if (!told.includes('applied')) {
        await sleep(200);
        continue;
      }
      this.waiting.delete(order);
      if (order.habit === 'repeats') await call();
      if (order.habit === 'reuses') await call(order.cents + 1);
      return;
    }
  }

  async #call({ no, front, account, payee }: Order, cents: number, random: () => number) {
    const call: Call = { no, cents, told: 'unknown' };
    const number = this.calls.push(call) - 1;
    this.calledAt[no] = performance.now();
    const mischief = draw(MISCHIEF, random());
    // As a load balancer would. It also sends the two calls of a pair to two processes.
    const [first, second] = this.#fronts[front];
    const server = first.busy + random() < second.busy + 0.5 ? first : second;
    server.busy++;
    try {
      const response = await this.#fetch(`${server.url}/orders`, {
        method: 'POST',
        // The row keeps the call's number. Being a header, that does not make a retry another request.
        headers: {
          'content-type': 'application/json',
          'x-call': String(number),
          'x-mischief': (!this.healed && mischief) || 'none',
        },
        body: JSON.stringify({ no, account, cents, payee }),
        idempotencyKey: `order-${no}`,
        // A retry would hide a first answer that was false.
        attempts: random() < 0.4 ? 1 : 3,
        timeout: this.healed ? '20s' : undefined,
      });
      call.told = outcomeOf(response);
      // A body that the client did not hold back may still be cut.
      const body = await response.text().catch(() => undefined);
      if (response.ok && body !== undefined) call.id = JSON.parse(body).id ?? null;
    } catch (error) {
      if (!(error instanceof FetchError)) throw error;
      call.told = error.outcome;
    } finally {
      server.busy--;
    }
    return call.told;
  }
}
