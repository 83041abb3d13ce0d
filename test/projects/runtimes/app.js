import { Hono } from 'hono';
import { createFetch, outcomeOf } from 'retrysafe/fetch';
import { idempotency, transactionOf } from 'retrysafe/hono';

/** One app for every runtime. `bankUrl` is an API that honours keys. */
export function createApp(ledger, bankUrl) {
  const bank = createFetch({ idempotencyKeys: true });
  const protect = (options) => idempotency({ ledger, scope: 'shop', ...options });
  return new Hono()
    .post('/orders', protect({ transaction: true }), async (c) => {
      const { item } = await c.req.json();
      const { rows } = await transactionOf(c, ledger).query(
        'INSERT INTO orders (item) VALUES ($1) RETURNING id',
        [item],
      );
      return c.json(rows[0], 201);
    })
    .post('/charges', protect(), async (c) => {
      const response = await bank(bankUrl, { method: 'POST', body: await c.req.text() });
      return c.json({ outcome: outcomeOf(response) }, 201);
    });
}
