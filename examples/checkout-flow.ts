// Two checkouts, of which one must be refunded. Run with: npx tsx examples/checkout-flow.ts FOLDER
// Kill it at any point, even with `kill -9`, and run it again with the same folder. It goes on, and charges nobody twice.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DatabaseSync } from '@photostructure/sqlite';
import { applied, NotAppliedError, notApplied, openLedger } from 'retrysafe';
import { defineFlow, type Flow, FlowFailedError, openFlows } from 'retrysafe/flows';
import { type SqliteDatabase, sqliteStore } from 'retrysafe/sqlite';

type Order = { no: string; cents: number; inStock: boolean };

const folder = process.argv[2];
if (!folder) throw new Error('Name a folder for the databases, such as /tmp/shop.');
mkdirSync(folder, { recursive: true });

// The bank and the warehouse. They have a database of their own, take their time, and deduplicate nothing.
const outside: SqliteDatabase = new DatabaseSync(join(folder, 'outside.db'));
outside.exec('CREATE TABLE IF NOT EXISTS requests (reference TEXT PRIMARY KEY, order_no TEXT, action TEXT)');
const LATENCY_MS = 300;

async function send(action: string, order: Order, reference: string): Promise<void> {
  console.log(`${order.no}: ${action} sent`);
  await sleep(LATENCY_MS);
  if (action === 'ship' && !order.inStock) throw new NotAppliedError('It is out of stock.');
  outside.prepare('INSERT INTO requests VALUES (?, ?, ?)').run(reference, order.no, action);
  console.log(`${order.no}: ${action} taken`);
  await sleep(LATENCY_MS);
}

/** Voiding the reference makes sure that a request which is still on its way is refused. */
function findOrVoid(reference: string): boolean {
  outside.prepare('INSERT OR IGNORE INTO requests (reference) VALUES (?)').run(reference);
  return !!outside
    .prepare('SELECT 1 FROM requests WHERE reference = ? AND action IS NOT NULL')
    .get(reference);
}

// The shop.
const checkout = defineFlow('checkout', async (flow: Flow<SqliteDatabase>, order: Order) => {
  const mark = (status: string, undo?: () => unknown): Promise<void> =>
    flow.transaction(
      `mark ${status}`,
      (tx) => {
        tx.prepare('REPLACE INTO orders VALUES (?, ?)').run(order.no, status);
        console.log(`${order.no}: marking as ${status}`);
      },
      { undo },
    );
  const ask = (action: string, undo?: () => unknown): Promise<void> =>
    flow.step(action, (op) => send(action, order, op.attemptId), {
      check: (op) => (findOrVoid(op.attemptId) ? applied() : notApplied()),
      undo,
    });

  await mark('pending', () => mark('cancelled'));
  await ask('charge', () => ask('refund'));
  await ask('ship');
  await mark('shipped');
});

const shop: SqliteDatabase = new DatabaseSync(join(folder, 'shop.db'));
shop.exec('CREATE TABLE IF NOT EXISTS orders (no TEXT PRIMARY KEY, status TEXT)');
// A killed process's flows are taken over when its lease runs out. The default is longer than you would want to watch.
const ledger = await openLedger({ store: sqliteStore(shop), lease: '1s' });
const flows = await openFlows({ ledger, flows: [checkout] });

const orders = [
  { no: 'order-1', cents: 4200, inStock: true },
  { no: 'order-2', cents: 1700, inStock: false },
];
// `openFlows` alone finishes what an earlier process began. This starts what is new, and waits for all.
const endings = orders.map((order) =>
  flows.run(checkout, { key: order.no, input: order }).catch((error: unknown) => {
    if (!(error instanceof FlowFailedError)) throw error;
  }),
);
await Promise.all(endings);
await flows.close();

console.log();
for (const { no, status } of shop.prepare('SELECT * FROM orders ORDER BY no').all() as Record<
  string,
  string
>[]) {
  const rows = outside.prepare('SELECT action FROM requests WHERE order_no = ? ORDER BY rowid').all(no);
  console.log(
    `${no} is ${status}, after ${(rows as { action: string }[]).map(({ action }) => action).join(' and ')}.`,
  );
}
await ledger.close();
