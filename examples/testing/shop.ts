// The code that shop.test.ts puts through faults, and a bank to stand in for the real one.
import { applied, type Ledger, notApplied, type Verdict } from 'retrysafe';
import { defineFlow, type FlowDefinition } from 'retrysafe/flows';

export interface Order {
  no: string;
  cents: number;
}

interface Charge {
  reference: string;
  cents: number;
}

export class FakeBank {
  readonly charges: Charge[] = [];
  readonly #voided = new Set<string>();

  async charge(cents: number, reference: string): Promise<Charge> {
    if (this.#voided.has(reference)) throw new Error('This reference is void.');
    this.charges.push({ reference, cents });
    return { reference, cents };
  }

  /** If there is no such charge, there never will be. */
  async findOrVoid(reference: string): Promise<Charge | undefined> {
    this.#voided.add(reference);
    return this.charges.find((charge) => charge.reference === reference);
  }
}

async function checkCharge(bank: FakeBank, reference: string): Promise<Verdict<Charge>> {
  const charge = await bank.findOrVoid(reference);
  return charge ? applied(charge) : notApplied();
}

export function createShop(ledger: Ledger, bank: FakeBank): { pay(order: Order): Promise<Charge> } {
  ledger.check('charge', (op) => checkCharge(bank, op.attemptId));
  return {
    async pay(order) {
      const request = { kind: 'charge', key: order.no, input: order };
      const { value } = await ledger.run(request, (op) => bank.charge(order.cents, op.attemptId));
      return value;
    },
  };
}

/** Charges when a free trial of two weeks has ended. */
export function defineSubscription(bank: FakeBank): FlowDefinition<Order, void> {
  return defineFlow('subscription', async (flow, order: Order) => {
    await flow.sleep('free trial', '14d');
    await flow.step('charge', (op) => bank.charge(order.cents, op.attemptId), {
      check: (op) => checkCharge(bank, op.attemptId),
    });
  });
}
