// For Vitest: an operation and a flow under every fault, and a ledger whose clock the test moves.
import { openFlows } from 'retrysafe/flows';
import { forEachFault, openTestLedger } from 'retrysafe/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createShop, defineSubscription, FakeBank } from './shop.js';

vi.setConfig({ testTimeout: 60_000 });

const order = { no: 'A-1', cents: 4200 };

test('an order is charged once', async () => {
  await forEachFault(async (trial) => {
    const bank = new FakeBank();
    const shop = await trial.start(({ ledger, remote }) => createShop(ledger, remote('bank', bank)));

    const charge = await shop.call((app) => app.pay(order));

    expect(bank.charges).toEqual([charge]);
  });
});

test('a subscription is charged once, after its free trial', async () => {
  await forEachFault(async (trial) => {
    const bank = new FakeBank();
    const shop = await trial.start(async ({ ledger, remote }) => {
      const subscription = defineSubscription(remote('bank', bank));
      return { subscription, flows: await openFlows({ ledger, flows: [subscription] }) };
    });

    await shop.call((app) => app.flows.start(app.subscription, { key: order.no, input: order }));

    await trial.advance('13d');
    expect(bank.charges).toHaveLength(0);
    await trial.advance('2d');
    expect(bank.charges).toHaveLength(1);
  });
});

test('a key is free again after its window', async () => {
  const { ledger, advance, close } = await openTestLedger({ window: '1h' });
  onTestFinished(close);
  const bank = new FakeBank();
  const shop = createShop(ledger, bank);

  await shop.pay(order);
  await advance('59m');
  await shop.pay(order);
  expect(bank.charges).toHaveLength(1);

  await advance('1m');
  await shop.pay(order);
  expect(bank.charges).toHaveLength(2);
});
