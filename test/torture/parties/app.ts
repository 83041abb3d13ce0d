// An Express app whose route writes an order, its events and its flow in one transaction.
import express from 'express';
import { idempotency, transactionOf } from 'retrysafe/express';
import { openFlows } from 'retrysafe/flows';
import { openOutbox } from 'retrysafe/outbox';
import { fromPg } from 'retrysafe/sql';
import { hasCheckout } from '../checkouts.js';
import { checkout } from './checkout.js';
import { plainTransaction } from './database.js';
import { ledger } from './ledger.js';
import { withMischief } from './mischief.js';
import { ready, settings } from './settings.js';

const PLACE = 'INSERT INTO orders (no, call, account, cents) VALUES ($1, $2, $3, $4) RETURNING id';
const outbox = await openOutbox({ ledger });
const flows = await openFlows({ ledger, flows: [] });

const place = (tx, request) =>
  withMischief(request, async () => {
    const { no, account, cents, payee } = request.body;
    const { rows } = await tx.query(PLACE, [no, request.get('x-call'), account, cents]);
    const topics = payee ? ['credits', 'payouts'] : ['credits'];
    await outbox.enqueue(
      tx,
      topics.map((topic) => ({ topic, key: `account-${account}`, payload: request.body })),
    );
    if (hasCheckout(no)) await flows.start(checkout, { key: String(no), input: no, within: fromPg(tx) });
    return rows[0];
  });

const app = express().use(express.json());
if (settings.unprotected) {
  app.post('/orders', async (request, response) => {
    response.json(await plainTransaction((tx) => place(tx, request)));
  });
} else {
  app.post(
    '/orders',
    idempotency({ ledger, scope: 'shop', transaction: true }),
    async (request, response) => {
      response.json(await place(transactionOf(request, ledger), request));
    },
  );
}
app.use((_error, _request, response, _next) => response.status(500).end());
app.listen(settings.port, '127.0.0.1', (error) => {
  if (error) throw error;
  ready();
});
