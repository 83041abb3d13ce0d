// A shop that meets a double click, and a payment callback delivered three times. Run with: npx tsx examples/checkout.ts
import { createHmac, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { DatabaseSync } from '@photostructure/sqlite';
import express, { type RequestHandler } from 'express';
import { openLedger } from 'retrysafe';
import { idempotency, transactionOf } from 'retrysafe/express';
import { fromSqlite, transition } from 'retrysafe/sql';
import { type SqliteDatabase, sqliteStore } from 'retrysafe/sqlite';

const database: SqliteDatabase = new DatabaseSync(':memory:');
database.exec(`CREATE TABLE orders (id INTEGER PRIMARY KEY, cents INTEGER, status TEXT);
               CREATE TABLE shipments (order_id INTEGER)`);
const ledger = await openLedger({ store: sqliteStore(database) });
const app = express();

// The page makes one key for each checkout. With `wait`, the second click gets the first one's order, not a 409.
const oncePerCheckout = idempotency({
  ledger,
  scope: (req) => req.get('X-Customer'),
  transaction: true,
  wait: '5s',
});

app.post('/orders', oncePerCheckout, express.json(), (req, res) => {
  const insert = transactionOf(req, ledger).prepare(
    "INSERT INTO orders VALUES (NULL, ?, 'PENDING') RETURNING *",
  );
  const { cents } = req.body as { cents: number };
  res.status(201).json(insert.get(cents));
});

const sign = (body: string | Buffer): string =>
  createHmac('sha256', 'a sample secret').update(body).digest('hex');

const fromProvider: RequestHandler = (req, res, next) => {
  const [given, expected] = [Buffer.from(req.get('X-Signature') ?? ''), Buffer.from(sign(req.body ?? ''))];
  if (given.length === expected.length && timingSafeEqual(given, expected)) next();
  else res.sendStatus(401);
};
const oncePerEvent = idempotency({
  ledger,
  scope: 'provider',
  kind: 'payment',
  eventId: { field: 'id' },
  // `fromProvider` comes first, so only signed deliveries can get a replay.
  publicResponse: true,
  transaction: true,
});

app.post('/callbacks', express.raw({ type: '*/*' }), fromProvider, oncePerEvent, async (req, res) => {
  const { order } = JSON.parse(req.body);
  const tx = transactionOf(req, ledger);
  // The event's id stops a redelivery. The transition stops a second event about the same payment.
  const { type } = await transition(fromSqlite(tx), {
    table: 'orders',
    key: { id: order },
    from: 'PENDING',
    to: 'PAID',
  });
  if (type === 'advanced') tx.prepare('INSERT INTO shipments VALUES (?)').run(order);
  res.status(type === 'not-found' ? 404 : 200).json({ result: type });
});

const server = app.listen(0, '127.0.0.1');
await once(server, 'listening');

async function post(path: string, body: string, headers: Record<string, string>): Promise<string> {
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`;
  const response = await fetch(url, {
    method: 'POST',
    body,
    headers: { 'Content-Type': 'application/json', ...headers },
  });
  return `${response.status} ${await response.text()}${response.headers.has('Idempotent-Replayed') ? ', replayed' : ''}`;
}

const click = (): Promise<string> =>
  post('/orders', '{"cents":4200}', { 'X-Customer': '17', 'Idempotency-Key': 'checkout-1' });
for (const answer of (await Promise.all([click(), click()])).sort()) console.log(`Click: ${answer}`);

for (const delivery of [1, 2, 3]) {
  const event = JSON.stringify({ id: 'evt_1', order: 1, delivery });
  console.log(`Callback: ${await post('/callbacks', event, { 'X-Signature': sign(event) })}`);
}

for (const table of ['orders', 'shipments'])
  console.log(`${table}: ${JSON.stringify(database.prepare(`SELECT * FROM ${table}`).all())}`);
server.close();
await ledger.close();
