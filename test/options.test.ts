import { expect, test } from 'vitest';
import { createConsole } from '../src/console/index.js';
import { createFetch } from '../src/fetch/index.js';
import { openLedger } from '../src/index.js';
import { createMetrics } from '../src/signals/index.js';
import { insertOnce, transition } from '../src/sql/index.js';
import { redisStore } from '../src/stores/redis/index.js';
import { sqliteStore } from '../src/stores/sqlite/index.js';
import { all, testLedger } from './support/ledger.js';

const session = { isTransaction: () => false };

test.for(
  Object.entries({
    windw: ({ store }) => openLedger({ store, windw: 'forever' }),
    wiat: ({ store }) => openLedger({ store, kinds: { charge: { wiat: '1s' } } }),
    status: ({ ledger }) => all(ledger.list({ status: 'unknown' })),
    tableName: () => sqliteStore(':memory:', { tableName: 'operations' }),
    keyPrefix: () => redisStore({}, { keyPrefix: 'shop' }),
    verison: () =>
      transition(session, { table: 'a', key: { id: 1 }, from: 1, to: 2, verison: { expected: 3 } }),
    value: () => insertOnce(session, { table: 'a', key: { id: 1 }, value: { amount: 1 } }),
    retries: () => createFetch({ retries: 0 }),
    origin: () => createFetch({ idempotencyKeys: { origin: 'http://127.0.0.1' } }),
    frist: () => createFetch({ backoff: { frist: '1s' } }),
    registery: () => createMetrics({ registery: {} }),
    operater: ({ ledger }) => createConsole({ ledger, operater: () => 'a' }),
  }),
)('the misspelt option %s is refused by name', async ([name, use]) => {
  await expect(testLedger().then(use)).rejects.toMatchObject({
    code: 'INVALID_ARGUMENT',
    message: expect.stringContaining(`has no option "${name}"`),
  });
});
