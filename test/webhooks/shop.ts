/** An app that the kill test starts again and again. Each event's effect is a row, and nothing else keeps a second out. */
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import Stripe from 'stripe';
import { openLedger } from '../../src/index.js';
import { createWebhooks } from '../../src/messaging/webhooks/index.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { SECRET } from './providers.js';

const [style, url, port, attempts = '1000'] = process.argv.slice(2);
const pool = new pg.Pool({ connectionString: url });
/** Widens the moments at which a kill does the most harm. */
const dawdle = () => sleep(Math.random() * 10);
const pay = (client, id) => client.query('INSERT INTO payments VALUES ($1)', [id]);

async function withInbox() {
  const ledger = await openLedger({ store: postgresStore(pool), lease: '1s' });
  const verify = { scheme: 'stripe', secret: SECRET };
  const webhooks = createWebhooks({
    ledger,
    consumer: 'payments',
    verify,
    attempts: Number(attempts),
    backoff: { max: 200 },
  });
  await webhooks.consume(async (tx, { id }) => {
    await pay(tx, id);
    if (id === 'poison') process.kill(process.pid, 'SIGKILL');
    await sleep(1);
  });
  return webhooks.handler;
}

async function withReceipts(request, response) {
  const client = await pool.connect();
  try {
    const event = Stripe.webhooks.constructEvent(
      await buffer(request),
      request.headers['stripe-signature'],
      SECRET,
    );
    await client.query('BEGIN');
    await client.query('INSERT INTO retrysafe_receipts (attempt_id, applied) VALUES ($1, true)', [
      request.headers['retrysafe-attempt-id'],
    ]);
    await pay(client, event.id);
    await dawdle();
    await client.query('COMMIT');
    await dawdle();
    response.end();
  } catch {
    await client.query('ROLLBACK');
    response.writeHead(500).end();
  } finally {
    client.release();
  }
}

const handler = style === 'inbox' ? await withInbox() : withReceipts;
createServer((request, response) => void handler(request, response)).listen(Number(port), '127.0.0.1', () =>
  console.log('listening'),
);
