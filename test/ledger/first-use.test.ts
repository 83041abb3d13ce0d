import { existsSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { defineFlow, openFlows } from '../../src/flows/index.js';
import { idempotency } from '../../src/frameworks/web/index.js';
import { createLedger } from '../../src/index.js';
import { createInbox } from '../../src/messaging/inbox/index.js';
import { openOutbox } from '../../src/messaging/outbox/index.js';
import { memoryStore } from '../../src/stores/memory/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { describeOn } from '../support/databases.js';
import { gate } from '../support/gate.js';
import { all, charge, testLedger } from '../support/ledger.js';
import { scratch } from '../support/scratch.js';

function lazily(store, options = {}) {
  const ledger = createLedger({ store, ...options });
  onTestFinished(() => ledger.close({ timeout: 1000 }));
  return ledger;
}

test('no front touches the store, or starts a timer, until the first call', async () => {
  const path = scratch('app.db');
  const timers = [];
  const clock = {
    now: Date.now,
    random: Math.random,
    after: (ms) => timers.push(ms),
    soon: () => timers.push(0),
  };
  const ledger = createLedger({ store: sqliteStore(path), clock, reconcileEvery: '1s' });
  idempotency({ ledger, scope: 'shop', transaction: true }, () => new Response());
  createInbox({ ledger, consumer: 'mail' });
  await openOutbox({ ledger });
  await openFlows({ ledger, flows: [defineFlow('checkout', async () => {})] });
  expect([existsSync(path), timers]).toEqual([false, []]);
});

test('first calls share one opening, and one that fails is tried again', async () => {
  const store = memoryStore();
  let openings = 0;
  const open = async () => (++openings === 1 ? Promise.reject(new Error('refused')) : undefined);
  const ledger = lazily({ ...store, open });
  let charges = 0;
  const call = () => ledger.run({ ...charge, wait: '10s' }, () => ++charges);
  for (const { reason } of await Promise.allSettled([call(), all(ledger.list())]))
    expect(reason).toMatchObject({ code: 'STORE_UNAVAILABLE' });
  await Promise.all([call(), call(), call()]);
  expect({ openings, charges }).toEqual({ openings: 2, charges: 1 });
});

test('a call that is refused while the store is silent never starts, and the store is closed once it opens', async () => {
  const [opened, closed] = [gate(), gate()];
  const store = { ...memoryStore(), open: () => opened.opened, close: async () => closed.open() };
  const ledger = lazily(store, { storeTimeout: 20 });
  let charges = 0;
  await expect(ledger.run(charge, () => ++charges)).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
  await ledger.close();
  opened.open();
  await closed.opened;
  expect(charges).toBe(0);
});

test('its first call sets the flows of earlier processes going', async () => {
  const { ledger: earlier, store } = await testLedger();
  let shipped = 0;
  const checkout = defineFlow('checkout', (flow) => flow.step('ship', () => ++shipped));
  const starter = await openFlows({ ledger: earlier, flows: [checkout], pollEvery: 'never' });
  await starter.start(checkout, { key: 'order-1' });
  const ledger = lazily(store);
  const flows = await openFlows({ ledger, flows: [checkout] });
  onTestFinished(() => flows.close());
  await ledger.ping();
  await expect.poll(() => shipped).toBe(1);
});

describeOn(['SQLite', 'Postgres', 'MySQL'], ({ fresh, dialect }) => {
  const event = { topic: 'orders', payload: 1 };

  test("a transaction as the first call finds the outbox's tables", async () => {
    const db = await fresh();
    const ledger = lazily(db.store());
    const outbox = await openOutbox({ ledger });
    await ledger.transaction(charge, (tx) => outbox.enqueue(tx, event));
    expect(await db.count('retrysafe_outbox')).toBe(1);
  });

  test("an event in the app's own transaction opens the ledger, or on SQLite says how to", async () => {
    const db = await fresh();
    const outbox = await openOutbox({ ledger: lazily(db.store()) });
    const client = await db.take();
    await db.adapt(client).run('BEGIN');
    if (dialect === 'sqlite') expect(() => outbox.enqueue(client, event)).toThrow('ledger.ping()');
    else await outbox.enqueue(client, event);
    await db.adapt(client).run('COMMIT');
    client.release();
    if (dialect !== 'sqlite') expect(await db.count('retrysafe_outbox')).toBe(1);
  });
});
