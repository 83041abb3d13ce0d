import { expect, onTestFinished, test } from 'vitest';
import { defineFlow, openFlows } from '../src/flows/index.js';
import { applied, runDueWork } from '../src/index.js';
import { openOutbox } from '../src/messaging/outbox/index.js';
import { connectForTest } from './support/databases.js';
import { charge, testLedger, timeOut } from './support/ledger.js';
import { scratch } from './support/scratch.js';

test('one call checks and sweeps', async () => {
  const { ledger, clock } = await testLedger({ sweepEvery: 'never' });
  await ledger.run({ ...charge, key: 'old', window: '1h' }, () => 1);
  await ledger.run(charge, timeOut).catch(() => {});
  ledger.check('charge', () => applied('found'));
  clock.aheadMs = 7_200_000;
  expect(await runDueWork({ ledger })).toEqual({
    checks: { applied: 1, notApplied: 0, unknown: 0 },
    sweep: { removed: 1 },
  });
});

test("it publishes what its flows enqueue, although another part fails, and then throws that part's error", async () => {
  const ledger = await connectForTest(scratch('app.db')).open();
  const outbox = await openOutbox({ ledger });
  const ship = defineFlow('ship', (flow) =>
    flow.transaction('announce', (tx) => outbox.enqueue(tx, { topic: 'shipped', payload: 1 })),
  );
  const flows = await openFlows({ ledger, flows: [ship], pollEvery: 'never' });
  onTestFinished(() => flows.close());
  await flows.start(ship, { key: 'order-1' });
  const topics = [];
  const senders = [{ reconcile: () => Promise.reject(new Error('the node is down')) }];
  const publisher = async ({ topic }) => void topics.push(topic);
  await expect(runDueWork({ ledger, flows, outbox, publisher, senders })).rejects.toThrow('the node is down');
  expect(topics).toEqual(['shipped']);
  await expect(runDueWork({ ledger, outbox })).rejects.toThrow('both "outbox" and "publisher"');
});
