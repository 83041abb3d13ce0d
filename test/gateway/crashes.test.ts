import { Agent } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { created, startApi } from '../support/api.js';
import { listOps, startGateway } from '../support/cli.js';
import { send } from '../support/client.js';
import { seededRandom } from '../support/random.js';
import { scratch } from '../support/scratch.js';

const KILLS = Number(process.env.KILLS ?? 12);
const CLIENTS = 24;
const MAX_ORDERS = KILLS * 2000;

test('two gateways on one file, killed under load, give no duplicate, lose no result and leave nothing in progress', {
  timeout: KILLS * 20_000,
}, async () => {
  const random = seededRandom(1);
  const orders = new Map();
  const voided = new Set();
  const byAttempt = new Map();
  const api = await startApi((response, order, { url, headers, body }) => {
    if (url === '/check') {
      const { attemptId } = JSON.parse(body);
      voided.add(attemptId);
      const found = byAttempt.get(attemptId);
      const applied = { outcome: 'applied', response: { status: 201, body: { order: found } } };
      return response.end(JSON.stringify(found ? applied : { outcome: 'not-applied', voided: true }));
    }
    const { 'idempotency-key': key, 'retrysafe-attempt-id': attemptId } = headers;
    // A gateway that has stalled past its lease hears this, and would record a bare 403 as the order's result.
    if (voided.has(attemptId)) return response.writeHead(403, { 'idempotency-outcome': 'not-applied' }).end();
    orders.set(key, [...(orders.get(key) ?? []), order]);
    byAttempt.set(attemptId, order);
    return setTimeout(created, random() * 20, response, order);
  });

  const store = scratch('ops.db');
  const start = (flags) => startGateway(api.url, ['--lease', '500ms', ...flags], { store });
  const check = ['--check-url', `${api.url}/check`];
  const gateways = await Promise.all([start(check), start(check)]);
  const agent = new Agent({ keepAlive: true });
  const acknowledged = new Map();
  const firstHand = new Set();
  let killing = true;
  let placed = 0;

  // Each order is sent to both gateways at once, and retried until it is answered.
  async function insist(key, side) {
    for (let tries = 0; tries < 1000; tries++) {
      const response = await send(gateways[(side + tries) % 2].url, { key, agent }).catch(() => {});
      if (response?.status === 201 && !response.replayed) firstHand.add(key);
      if (response?.status === 201) return response.text;
      await sleep(20);
    }
    throw new Error(`${key} was never answered.`);
  }
  const load = Array.from({ length: CLIENTS }, async () => {
    while (killing && placed < MAX_ORDERS) {
      const key = `order-${placed++}`;
      acknowledged.set(key, await Promise.all([insist(key, 0), insist(key, 1)]));
    }
  });
  for (let kills = 0; kills < KILLS; kills++) {
    await sleep(200 + random() * 500);
    const victim = Math.floor(random() * 2);
    await gateways[victim].kill('SIGKILL');
    gateways[victim] = await start(check);
  }
  killing = false;
  await Promise.all(load);
  await Promise.all(gateways.map((gateway) => gateway.kill('SIGKILL')));

  expect([...orders].filter(([, effects]) => effects.length > 1)).toEqual([]);
  const records = await listOps(store);
  expect(records.filter(({ state }) => state !== 'done')).toEqual([]);
  expect([records.length, orders.size]).toEqual([placed, placed]);
  expect(
    records.some(({ settled }) => settled),
    'no kill caught a request under way',
  ).toBe(true);
  // Had an acknowledged result been lost, the check would have had to find it again.
  expect(records.filter(({ key, settled }) => settled && firstHand.has(key))).toEqual([]);

  // With no check to fall back on, every answer that a client had must come from the file.
  const { url } = await start([]);
  for (const [key, answers] of acknowledged) {
    const { text, replayed } = await send(url, { key, agent });
    const truth = `{"order":${orders.get(key)[0]}}`;
    expect([replayed, text, ...answers]).toEqual([true, truth, truth, truth]);
  }
  console.log(
    `${placed} orders, ${KILLS} kills, ${records.filter(({ settled }) => settled).length} settled by the check`,
  );
});
