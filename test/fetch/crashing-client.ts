// Sends one order with a ledger, and is killed while it waits. Arguments: the URL, the ledger's path, and a key if any.
import { createFetch } from '../../src/fetch/index.js';
import { openLedger } from '../../src/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';

const [url, path, idempotencyKey] = process.argv.slice(2);
const ledger = await openLedger({ store: sqliteStore(path), lease: '3s' });
const headers = { Authorization: 'Bearer s3cret', 'Content-Type': 'application/json' };
await createFetch({ idempotencyKeys: true, ledger })(url, {
  method: 'POST',
  headers,
  body: '{"sku":"A1"}',
  idempotencyKey,
});
