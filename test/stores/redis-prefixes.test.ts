// Each Redis client has its own way with `keyPrefix`. The store must name the same keys through all of them.
import { randomUUID } from 'node:crypto';
import { Cluster, Redis } from 'ioredis';
import Redis54 from 'ioredis-5-4';
import Redis511 from 'ioredis-5-11';
import RedisLowest from 'ioredis-lowest';
import { createClient, createClientPool, createCluster } from 'redis';
import { createClient as createLowestClient } from 'redis-lowest';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { startRedis, startRedisCluster } from '../servers/redis.js';
import { charge } from '../support/ledger.js';
import { describeWith } from '../support/programs.js';
import { importReleased } from '../support/released.js';

const SINGLE = {
  'ioredis 5.0': (url, keyPrefix) => new RedisLowest(url, { keyPrefix }),
  'ioredis 5.4': (url, keyPrefix) => new Redis54(url, { keyPrefix }),
  'ioredis 5.11': (url, keyPrefix) => new Redis511(url, { keyPrefix }),
  'ioredis 6': (url, keyPrefix) => new Redis(url, { keyPrefix }),
  'ioredis 6, pipelining': (url, keyPrefix) => new Redis(url, { keyPrefix, enableAutoPipelining: true }),
  'node-redis 5.0': (url, keyPrefix) => createLowestClient({ url, keyPrefix }),
  'node-redis 6': (url, keyPrefix) => createClient({ url, keyPrefix }),
  'a pool of node-redis 6': (url, keyPrefix) => createClientPool({ url, keyPrefix }),
};
const CLUSTERED = {
  'ioredis 5.4': (url, keyPrefix) => new Redis54.Cluster([url], { keyPrefix }),
  'ioredis 6': (url, keyPrefix) => new Cluster([url], { redisOptions: { keyPrefix } }),
  'node-redis 6': (url, keyPrefix) => createCluster({ rootNodes: [{ url }], keyPrefix }),
};

const current = { openLedger, redisStore };
const released = async () => ({
  ...(await importReleased()),
  ...(await importReleased('stores/redis/index.js')),
});

/** Opens a ledger, and runs the one charge with `result`. Resolves to the value that the caller gets. */
async function run(code, client, prefix, result) {
  client.on('error', () => {});
  if (client.destroy) await client.connect();
  onTestFinished(() => (client.destroy ? client.destroy() : client.disconnect()));
  const ledger = await code.openLedger({ store: code.redisStore(client, { prefix }) });
  try {
    return (await ledger.run(charge, () => result)).value;
  } finally {
    await ledger.close();
  }
}

describeWith(['redis-server'], 'Redis', () => {
  const servers = {};
  beforeAll(
    async () => void ([servers.single, servers.cluster] = [[await startRedis()], await startRedisCluster()]),
  );
  afterAll(() =>
    Promise.all(
      Object.values(servers)
        .flat()
        .map((server) => server.stop()),
    ),
  );

  describe.for([
    ['single', SINGLE],
    ['cluster', CLUSTERED],
  ])('%s', ([layout, clients]) => {
    const through = (name, keyPrefix) => clients[name](servers[layout][0].url, keyPrefix);
    const names = Object.keys(clients);

    test.for(names)(
      'shops that start on %s keep apart, and find their records through every client',
      async (first) => {
        const [prefix, shops] = [randomUUID(), [undefined, 'a:', 'b:', '{c}:']];
        for (const name of [first, ...names]) {
          for (const shop of shops)
            expect(await run(current, through(name, shop), prefix, `${shop} on ${name}`)).toBe(
              `${shop} on ${first}`,
            );
        }
      },
    );

    test.for(names)(
      'what the released code stored through %s is replayed, or the store is refused',
      async (name) => {
        const prefix = randomUUID();
        await run(await released(), through(name, 'a:'), prefix, 'first');
        const wasHeeded = /ioredis (5.11|6)/.test(name);
        for (const later of names) {
          const again = run(current, through(later, 'a:'), prefix, 'second');
          if (wasHeeded) expect(await again).toBe('first');
          else
            await expect(again).rejects.toMatchObject({
              code: 'STORE_INCOMPATIBLE',
              message: expect.stringContaining('no keyPrefix'),
            });
        }
        // As the refusal advises.
        expect(await run(current, through(name), wasHeeded ? `a:${prefix}` : prefix, 'second')).toBe('first');
      },
    );
  });

  test.for(['ioredis 6', 'node-redis 6'])(
    'a user who may touch only its own prefix opens through %s',
    async (name) => {
      const [server] = servers.single;
      await server.command('ACL', 'SETUSER', 'shop', 'on', '>dummy', '~shop:*', '+@all');
      const client = SINGLE[name](server.url.replace('//', '//shop:dummy@'), 'shop:');
      expect(await run(current, client, randomUUID(), 'first')).toBe('first');
    },
  );
});
