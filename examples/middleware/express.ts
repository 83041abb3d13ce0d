import { createServer } from 'node:http';
import express from 'express';
import { openLedger } from 'retrysafe';
import { idempotency } from 'retrysafe/express';
import { sqliteStore } from 'retrysafe/sqlite';
import { accountOf, listen, placeOrder } from './shop.js';

const ledger = await openLedger({ store: sqliteStore(process.env.LEDGER_FILE ?? 'ledger.db') });

const app = express();
app.use(express.json());
app.use(idempotency({ ledger, scope: (req) => accountOf(req.headers.authorization) }));

app.post('/orders', (req, res) => {
  res.status(201).json(placeOrder(req.body));
});

listen(createServer(app));
