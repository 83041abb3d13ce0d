// Retries every order until it hears a result, and prints each one that it hears.
import { randomUUID } from 'node:crypto';
import { appendFileSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from 'redis';
import { openLedger } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { connect } from '../support/connect.js';

const { url, orders, effectsPath } = JSON.parse(process.argv[2]);
const redis =
  url.startsWith('redis:') && createClient({ url, socket: { reconnectStrategy: 50 } }).on('error', () => {});
// postgres.js 3 ends the process if its server dies while it fetches the array types.
const settings = url.includes('postgres.js-3') && { fetch_types: false };
const db = redis ? undefined : connect(url, { size: 5, ...settings });

async function retry(work) {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      // With no transaction, a kill between claim and result leaves an outcome that no retry can settle.
      if (redis && error.code === 'OUTCOME_UNKNOWN') return { value: 'unknown' };
      await sleep(20);
    }
  }
}

const store = redis ? redisStore(await redis.connect()) : db.store();
const ledger = await retry(() => openLedger({ store, lease: '2s', onAlarm() {} }));

async function effect(tx, { key }) {
  const receipt = randomUUID();
  if (redis) appendFileSync(effectsPath, `${key} ${receipt}\n`);
  else await db.adapt(tx).run('INSERT INTO orders VALUES (?, ?)', [key, receipt]);
  await sleep(1);
  return receipt;
}

const queue = orders.map(String);
async function caller() {
  for (let key = queue.pop(); key; key = queue.pop()) {
    const request = { kind: 'order', key };
    const place = () =>
      redis ? ledger.run(request, (op) => effect(undefined, op)) : ledger.transaction(request, effect);
    writeSync(1, `${key} ${(await retry(place)).value}\n`);
  }
}
await Promise.all(Array.from({ length: 8 }, caller));
await ledger.close();
process.exit(0);
