// This runs twice: as CommonJS, and in Jest's mode for ES modules.
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterEach, expect, jest, test } from '@jest/globals';
import { openLedger } from 'retrysafe';
import { createFetch, outcomeOf } from 'retrysafe/fetch';
import { defineFlow, openFlows } from 'retrysafe/flows';
import { sqliteStore } from 'retrysafe/sqlite';

const open = () => openLedger({ store: sqliteStore(`${mkdtempSync('run-')}/new.db`) });

afterEach(() => void jest.useRealTimers());

test('the client retries a lost answer under one key, and knows a request that was never sent', async () => {
  const keys: unknown[] = [];
  const server = createServer((request, response) => {
    if (keys.push(request.headers['idempotency-key']) === 1) request.socket.destroy();
    else response.writeHead(201, { Connection: 'close' }).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const form = new FormData();
  form.set('amount', '5');

  const init = { method: 'POST', body: form, idempotencyKey: 'k' };
  expect(outcomeOf(await createFetch({ idempotencyKeys: true })(url, init))).toBe('applied');
  expect(keys).toEqual(['k', 'k']);

  await once(server.close(), 'close');
  await expect(createFetch({ attempts: 1 })(url, { method: 'POST' })).rejects.toMatchObject({
    code: 'NOT_APPLIED',
    message: expect.stringContaining('ECONNREFUSED'),
  });
  await expect(createFetch()(url, { body: 'a GET has none' })).rejects.toMatchObject({ name: 'TypeError' });
});

test("values that Node made are the same input as the test's own", async () => {
  const ledger = await open();
  const input = { at: new Date(5), options: {}, tags: new Set(['a']) };
  await ledger.run({ kind: 'charge', key: 'k', input: structuredClone(input) }, () => structuredClone(input));
  expect(await ledger.run({ kind: 'charge', key: 'k', input }, () => input)).toEqual({
    value: input,
    replayed: true,
  });
  await ledger.close();
});

test('runs, transactions and flows go on under fake timers', async () => {
  jest.useFakeTimers();
  const ledger = await open();
  const charge = jest.fn(() => 'charged');
  const checkout = defineFlow('checkout', (flow) => flow.step('charge', charge));
  const flows = await openFlows({ ledger, flows: [checkout] });
  for (let tries = 0; tries < 3; tries++) {
    await ledger.run({ kind: 'run', key: 'k' }, charge);
    await ledger.transaction({ kind: 'transaction', key: 'k' }, charge);
    await flows.run(checkout, { key: 'k' });
  }
  expect(charge).toHaveBeenCalledTimes(3);
  await flows.close();
  await ledger.close();
});
