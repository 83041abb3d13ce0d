/** A call is one signed webhook. It ends when that is both acknowledged and handled, so no side can leave a backlog. */
import { createHmac, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import type pg from 'pg';
import Stripe from 'stripe';
import { Pool } from 'undici';
import { openLedger } from '../dist/index.js';
import { createWebhooks } from '../dist/messaging/webhooks/index.js';
import { postgresStore } from '../dist/stores/postgres/index.js';
import { postgresPool } from './databases.js';
import { type Call, type Comparison, type Defer, type Side, scratchPath } from './harness.js';
import { startServer } from './http-load.js';
import { orderOf } from './payloads.js';

const CLI = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const verify = { scheme: 'stripe', secret: 'whsec_benchmark' } as const;
const PAYMENTS = 'CREATE TABLE payments (event text NOT NULL)';
const PAY = 'INSERT INTO payments VALUES ($1)';
/** Half of the pool, so that arrivals always find a connection. */
const WORKERS = 5;

/** By event id: what ends the wait for its handler. */
const awaited = new Map<string, () => void>();

function markHandled(id: string): void {
  awaited.get(id)?.();
  awaited.delete(id);
}

async function serve(
  defer: Defer,
  handler: (request: IncomingMessage, response: ServerResponse) => Promise<unknown>,
): Promise<string> {
  const server = createServer((request, response) => void handler(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

function sendEvents(defer: Defer, url: string, bytes: number): Call {
  const pool = new Pool(url);
  defer(() => pool.destroy());
  const data = JSON.stringify(orderOf(bytes));
  return async () => {
    const id = randomUUID();
    const handled = new Promise<void>((resolve) => awaited.set(id, resolve));
    const body = `{"id":"${id}","data":${data}}`;
    const time = Math.floor(Date.now() / 1000);
    const signature = createHmac('sha256', verify.secret).update(`${time}.${body}`).digest('hex');
    const headers = {
      'content-type': 'application/json',
      'stripe-signature': `t=${time},v1=${signature}`,
      'x-id': id,
    };
    const answer = await pool.request({ method: 'POST', path: '/hook', headers, body });
    await answer.body.dump();
    if (answer.statusCode !== 200) throw new Error(`${url} said ${answer.statusCode}.`);
    await handled;
  };
}

function intake(bytes: number): Side {
  return async (defer) => {
    const pool = await postgresPool(defer);
    await pool.query(PAYMENTS);
    const ledger = await openLedger({ store: postgresStore(pool) });
    defer(() => ledger.close());
    const webhooks = createWebhooks({
      ledger,
      consumer: 'payments',
      verify,
      onEvent: (event) => event.type === 'handled' && markHandled(event.messageId as string),
    });
    const consumer = await webhooks.consume((tx, { id }) => tx.query(PAY, [id]));
    defer(() => consumer.stop());
    return sendEvents(defer, await serve(defer, webhooks.handler), bytes);
  };
}

/** Stripe's SDK verifies, one INSERT stores, and a worker handles the event in a transaction of its own. */
function byHand(bytes: number): Side {
  return async (defer) => {
    const pool = await postgresPool(defer);
    await pool.query(`${PAYMENTS}; CREATE TABLE events (id text PRIMARY KEY, body bytea)`);
    const due: string[] = [];
    let working = 0;
    const work = async (): Promise<void> => {
      working++;
      const client = await pool.connect();
      for (let id = due.shift(); id; id = due.shift()) await handle(client, id);
      client.release();
      working--;
    };
    const url = await serve(defer, async (request, response) => {
      const body = await buffer(request);
      const { id } = Stripe.webhooks.constructEvent(
        body,
        String(request.headers['stripe-signature']),
        verify.secret,
      );
      await pool.query('INSERT INTO events VALUES ($1, $2) ON CONFLICT DO NOTHING', [id, body]);
      response.end();
      due.push(id);
      if (working < WORKERS) await work();
    });
    return sendEvents(defer, url, bytes);
  };
}

async function handle(client: pg.PoolClient, id: string): Promise<void> {
  await client.query('BEGIN');
  const { rowCount } = await client.query(
    'UPDATE events SET body = NULL WHERE id = $1 AND body IS NOT NULL',
    [id],
  );
  if (rowCount) await client.query(PAY, [id]);
  await client.query('COMMIT');
  markHandled(id);
}

function gateway(queue: false | { concurrency: number }, bytes: number): Side {
  return async (defer) => {
    const api = await serve(defer, async (request, response) => {
      await once(request.resume(), 'end');
      response.end();
      markHandled(String(request.headers['x-id']));
    });
    const config = scratchPath(defer, 'routes.json');
    writeFileSync(config, JSON.stringify({ routes: [{ path: '/hook', verify, onUnknown: 'hold', queue }] }));
    const flags = [
      '--upstream',
      api,
      '--port',
      '0',
      '--store',
      scratchPath(defer, 'gateway.db'),
      '--config',
      config,
    ];
    return sendEvents(defer, await startServer(defer, CLI, 'gateway', ...flags), bytes);
  };
}

const SHAPES = [
  { label: '', bytes: 200 },
  { label: ', 20 kB', bytes: 20_000 },
  { label: ', one caller', bytes: 200, callers: 1 },
];

export const webhookComparisons: Comparison[] = [
  ...SHAPES.map(({ label, bytes, callers }) => ({
    name: `Webhook intake, Node app on Postgres${label}`,
    ours: intake(bytes),
    peer: byHand(bytes),
    peerName: 'by hand',
    callers,
  })),
  ...SHAPES.map(({ label, bytes, callers }) => ({
    name: `Webhook intake, gateway on SQLite${label}`,
    // With no queue, the upstream gets as many requests at once as there are callers.
    ours: gateway({ concurrency: 64 }, bytes),
    peer: gateway(false, bytes),
    peerName: 'the same with no queue',
    callers,
  })),
];
