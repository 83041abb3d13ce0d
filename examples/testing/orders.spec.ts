// For Jest: a transactional route under every fault.
import express, { type Express } from 'express';
import type { Ledger } from 'retrysafe';
import { idempotency, transactionOf } from 'retrysafe/express';
import type { SqliteDatabase } from 'retrysafe/sqlite';
import { forEachFault } from 'retrysafe/testing';

function createApp(ledger: Ledger<SqliteDatabase>): Express {
  const app = express();
  app.post('/orders', idempotency({ ledger, scope: 'shop', transaction: true }), (req, res) => {
    const order = transactionOf(req, ledger).prepare('INSERT INTO orders DEFAULT VALUES RETURNING id').get();
    res.status(201).json(order);
  });
  return app;
}

test('POST /orders places one order', async () => {
  await forEachFault(async (trial) => {
    trial.database.exec('CREATE TABLE orders (id INTEGER PRIMARY KEY)');
    const api = await trial.start(({ ledger, serve }) => serve(createApp(ledger)));

    const response = await api.call((url) =>
      fetch(`${url}/orders`, { method: 'POST', headers: { 'Idempotency-Key': 'A-1' } }),
    );

    expect(response.status).toBe(201);
    expect(trial.database.prepare('SELECT id FROM orders').all()).toEqual([await response.json()]);
  });
}, 60_000);
