import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createWebhooks } from '../../src/messaging/webhooks/index.js';
import { freePort } from '../support/api.js';
import { cli, launchCli, listOps, routes } from '../support/cli.js';
import { send } from '../support/client.js';
import { describeOn } from '../support/databases.js';
import { launchScript } from '../support/processes.js';
import { seededRandom } from '../support/random.js';
import { scratch } from '../support/scratch.js';
import { SECRET, signed } from './providers.js';

const COUNT = Number(process.env.WEBHOOKS ?? 70);
const SENDERS = 8;
/** On average, a process is killed after this many requests. Even a short run must have time to kill each. */
const REQUESTS_PER_KILL = Math.min(60, COUNT / 3);

/** A process that is started again whenever it has been killed. */
async function restarting(launch) {
  let running;
  const start = () => (running = launch()).printed(/listening/);
  const party = {
    kills: 0,
    isUp: true,
    ready: start(),
    kill() {
      if (!party.isUp) return;
      party.isUp = false;
      party.kills++;
      party.ready = running
        .kill()
        .then(start)
        .then(() => (party.isUp = true));
    },
  };
  await party.ready;
  return party;
}

/** Sends each event once or three times, and never again after a failure. Resolves to the ids that were acknowledged. */
async function sendWhileKilling(url, parties) {
  const random = seededRandom(COUNT);
  const copies = Array.from({ length: COUNT }, (_, n) =>
    (random() < 0.5 ? [0] : [0, 3, 100]).map((spread) => ({ id: `evt_${n}`, at: n + spread * random() })),
  );
  const requests = copies
    .flat()
    .sort((a, b) => a.at - b.at)
    .entries();
  const acknowledged = new Set();
  const kills = [];
  let [killAt, turn] = [SENDERS + REQUESTS_PER_KILL * random(), 0];
  const sender = async () => {
    for (const [at, { id }] of requests) {
      // Most requests would otherwise be spent on a closed port.
      await parties[0].ready;
      const victim = parties[turn % parties.length];
      if (at >= killAt) await victim.ready;
      if (at >= killAt) {
        [killAt, turn] = [at + REQUESTS_PER_KILL * (0.5 + random()), turn + 1];
        kills.push(sleep(30 * random()).then(victim.kill));
      }
      const response = await send(url, signed('stripe', id, { at: Date.now(), copy: at })).catch(
        () => undefined,
      );
      if (response?.status === 200) acknowledged.add(id);
      await sleep(30 * random());
    }
  };
  await Promise.all(Array.from({ length: SENDERS }, sender));
  // The last kill may come after the last request, and the test must not end while its victim is starting.
  await Promise.all(kills);
  await Promise.all(parties.map(({ ready }) => ready));
  return acknowledged;
}

describeOn(['Postgres'], (kind) => {
  test('a stored webhook that kills its app is parked, and the rest are handled', async () => {
    const db = await kind.fresh();
    await db.sql.run('CREATE TABLE payments (ref text)');
    const verify = { scheme: 'stripe', secret: SECRET };
    const receiver = createWebhooks({ ledger: await db.open(), consumer: 'payments', verify });
    for (const id of ['a', 'poison', 'b'])
      await receiver.fetch(
        new Request('http://127.0.0.1/hook', {
          method: 'POST',
          ...signed('stripe', id, { headers: { 'content-type': 'application/json' } }),
        }),
      );

    let app;
    const look = async () => {
      if (!app || app.child.signalCode)
        app = launchScript('test/webhooks/shop.ts', ['inbox', db.url, '0', '1']);
      return [await db.count('payments'), await receiver.parked.count()];
    };
    await expect.poll(look, { timeout: 50_000, interval: 100 }).toEqual([2, 1]);
  });

  test.for([
    { through: 'an inbox handler', style: 'inbox' },
    { through: 'the gateway and receipts', style: 'receipts', onUnknown: 'hold' },
    ...(process.env.WEBHOOKS
      ? [{ through: 'the gateway and an inbox', style: 'inbox', onUnknown: 'repeat' }]
      : []),
  ])(
    `each acknowledged webhook of ${COUNT} takes effect once through $through, whatever is killed`,
    { timeout: 60_000 + 200 * COUNT },
    async ({ through, style, onUnknown }, { annotate }) => {
      const db = await kind.fresh();
      await db.sql.run('CREATE TABLE payments (ref text)');
      await cli('migrate', '--store', db.url, '--part', 'receipts');
      const ports = [await freePort()];
      const parties = [
        await restarting(() => launchScript('test/webhooks/shop.ts', [style, db.url, ports.at(-1)])),
      ];
      const stores = style === 'inbox' ? [db.url] : [];
      if (onUnknown) {
        ports.unshift(await freePort());
        stores.unshift(scratch('gateway.db'));
        const queue = { backoff: { first: '50ms', max: '500ms' } };
        const flags = [
          ...routes({ path: '/hook', verify: { scheme: 'stripe', secret: SECRET }, onUnknown, queue }),
          '--upstream',
          `http://127.0.0.1:${ports[1]}`,
          '--port',
          ports[0],
          '--store',
          stores[0],
          '--lease',
          '1s',
          ...(style === 'receipts' ? ['--receipts', db.url] : []),
        ];
        parties.unshift(await restarting(() => launchCli(['gateway', ...flags])));
      }

      const acknowledged = await sendWhileKilling(`http://127.0.0.1:${ports[0]}`, parties);
      for (const store of stores)
        await expect
          .poll(() => listOps(store, '--state', 'running'), { timeout: 50_000, interval: 500 })
          .toEqual([]);

      const effects = (await db.sql.rows('SELECT ref FROM payments')).map(({ ref }) => ref);
      const applied = new Set(effects);
      const kills = parties.map((party) => party.kills);
      await annotate(
        `${through}: ${acknowledged.size} acknowledged, ${effects.length} effects, ${kills.join(' and ')} kills`,
      );
      expect({
        lost: [...acknowledged].filter((id) => !applied.has(id)),
        repeated: effects.length - applied.size,
      }).toEqual({ lost: [], repeated: 0 });
      expect(acknowledged.size).toBeGreaterThan(COUNT / 2);
      expect(Math.min(...kills)).toBeGreaterThan(0);
    },
  );
});
