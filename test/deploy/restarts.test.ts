import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { listOps, startGateway } from '../support/cli.js';
import { send } from '../support/client.js';
import { describeOn } from '../support/databases.js';
import { describeWith } from '../support/programs.js';
import { PROXY_NAMES, startProxy } from './proxies.js';
import { describeShop, startShop } from './shops.js';

const MAX_ORDERS = 50_000;

/** Clients that each place one order after another, until `stop` or the test's end. */
function startLoad(clients: number, place: (key: string, signal: AbortSignal) => Promise<void>) {
  const ended = new AbortController();
  setMaxListeners(0, ended.signal);
  const keys: string[] = [];
  let isStopped = false;
  const finished = Promise.all(
    Array.from({ length: clients }, async () => {
      while (!isStopped && keys.length < MAX_ORDERS) {
        const key = `order-${keys.length}`;
        keys.push(key);
        await place(key, ended.signal);
      }
    }),
  );
  finished.catch(() => {});
  onTestFinished(() => ended.abort());
  return {
    keys,
    /** Resolves once this many further orders have been started. */
    async advance(count: number) {
      const goal = keys.length + count;
      await expect.poll(() => keys.length).toBeGreaterThanOrEqual(goal);
    },
    async stop() {
      isStopped = true;
      await finished;
    },
  };
}

describeOn(['Postgres'], (kind) => {
  /** A shop behind a proxy and a gateway that reads no receipts. */
  async function open(shopName, proxyName, flags: string[]) {
    const shop = await startShop(shopName, await kind.fresh());
    const gateway = await startGateway(await startProxy(proxyName, [shop.port]), flags);
    const order = (key, signal?) => send(gateway.url, { key, path: '/on-arrival', body: key, signal });
    return { shop, gateway, order };
  }

  /** Four clients that send each order once. The gateway holds none, so each that meets a restart fails and is counted. */
  async function openUnderLoad(shopName, proxyName) {
    const { shop, order } = await open(shopName, proxyName, ['--upstream-wait', '0']);
    const keys = { placed: [], 'not-applied': [], unknown: [] };
    const load = startLoad(4, async (key, signal) => {
      const { status, outcome } = await order(key, signal);
      keys[status === 201 ? 'placed' : outcome].push(key);
    });
    return { shop, keys, load };
  }

  describeShop('Django', () => {
    describeWith(['nginx'], 'behind nginx', () => {
      test('with receipts, every order lands once through 10 graceful restarts and 10 kills', {
        timeout: 180_000,
      }, async () => {
        const db = await kind.fresh();
        const shop = await startShop('Django', db);
        const store = await kind.server.createDatabase();
        const gateway = await startGateway(await startProxy('nginx', [shop.port]), ['--receipts', db.url], {
          store,
        });

        const failures = { 'not-applied': 0, unknown: 0 };
        const load = startLoad(8, async (key, signal) => {
          for (let attempt = 0; attempt < 200; attempt++) {
            // One attempt in ten fails before its commit, and one in ten after it.
            const answer = await send(gateway.url, { key, path: '/in-commit?then=any', body: key, signal });
            if (answer.status === 201) return expect(JSON.parse(answer.text)).toEqual({ order: key });
            failures[answer.outcome]++;
            await sleep(50);
          }
          throw new Error(`${key} is stuck.`);
        });
        for (let round = 0; round < 10; round++)
          for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
            await load.advance(40);
            await shop.stop(signal);
            await shop.start();
          }
        await load.advance(40);
        await load.stop();

        expect(await shop.orders()).toEqual(load.keys.toSorted());
        expect(await listOps(store, '--state', 'unknown')).toEqual([]);
        expect(gateway.logs().filter(({ alarm }) => alarm)).toEqual([]);
        expect(failures['not-applied']).toBeGreaterThan(20);
      });

      test('with no receipts, a reload of gunicorn fails no request', async () => {
        const { shop, keys, load } = await openUnderLoad('Django', 'nginx');
        for (let reload = 1; reload <= 3; reload++) {
          await load.advance(40);
          shop.reload();
          await expect.poll(() => shop.log().match(/Worker exiting/g)).toHaveLength(2 * reload);
        }
        await load.stop();
        expect([keys.placed.length, await shop.orders()]).toEqual([load.keys.length, load.keys.toSorted()]);
      });
    });
  });

  for (const name of PROXY_NAMES)
    describeWith([name], `behind ${name}, with no receipts`, () => {
      test('graceful restarts leave under 1% of the failed requests unknown', async () => {
        const { shop, keys, load } = await openUnderLoad('Node', name);
        for (let restart = 0; restart < 3; restart++) {
          await load.advance(40);
          await shop.stop('SIGTERM');
          await load.advance(200);
          await shop.start();
        }
        await load.stop();

        expect(keys.placed.length).toBeGreaterThan(50);
        const landed = (await shop.orders()).filter((key) => !keys.unknown.includes(key));
        expect(landed).toEqual(keys.placed.sort());
        expect(keys.unknown.length / (keys.unknown.length + keys['not-applied'].length)).toBeLessThan(0.01);
      });

      test('a request that arrives during a restart is held, and then runs once', async () => {
        const { shop, gateway, order } = await open('Node', name, ['--upstream-wait', '30s']);
        await shop.stop('SIGTERM');
        const held = order('k1');
        await expect.poll(() => listOps(gateway.store, '--state', 'running')).toHaveLength(1);
        await shop.start();
        expect([(await held).status, await shop.orders()]).toEqual([201, ['k1']]);
      });
    });
});
