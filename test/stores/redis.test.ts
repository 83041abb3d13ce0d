import { randomUUID } from 'node:crypto';
import { Cluster, Redis } from 'ioredis';
import { createClient, createCluster } from 'redis';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { storeContract } from '../../src/testing/index.js';
import { startRedis, startRedisCluster } from '../servers/redis.js';
import { charge, timeOut } from '../support/ledger.js';
import { describeWith } from '../support/programs.js';

async function connected(client) {
  onTestFinished(() => (client.destroy ? client.destroy() : client.disconnect()));
  return client.on('error', () => {}).destroy ? client.connect().then(() => client) : client;
}

async function open(server, options = {}, clientOptions = {}) {
  const client = await connected(createClient({ url: server.url, ...clientOptions }));
  const ledger = await openLedger({ store: redisStore(client, options), onAlarm() {} });
  onTestFinished(() => ledger.close({ timeout: 100 }));
  return ledger;
}

async function redis(...settings) {
  const server = await startRedis(...settings);
  onTestFinished(() => server.stop());
  return server;
}

describeWith(['redis-server'], 'Redis', () => {
  let single;
  let nodes;
  beforeAll(async () => void ([single, nodes] = await Promise.all([startRedis(), startRedisCluster()])));
  afterAll(() => Promise.all([single, ...nodes].map((server) => server.stop())));

  describe.for([
    ['node-redis', () => createClient({ url: single.url })],
    ['node-redis on RESP2', () => createClient({ url: single.url, RESP: 2 })],
    ['ioredis, with a prefix of its own', () => new Redis(single.url, { keyPrefix: 'app:' })],
    ['ioredis, with numbers as text', () => new Redis(single.url, { stringNumbers: true })],
    ['node-redis on a cluster', () => createCluster({ rootNodes: [{ url: nodes[0].url }] })],
    ['ioredis on a cluster', () => new Cluster([nodes[0].url])],
  ])('through %s', ([, create]) => {
    test.for(storeContract)('$name', async (contract) => {
      const clients = [await connected(create()), await connected(create())];
      const prefix = randomUUID();
      await contract.run(() => redisStore(clients.pop(), { prefix }));
    });
  });

  test.for([
    ['can evict', ['maxmemory 100mb', 'maxmemory-policy allkeys-lru'], 'set maxmemory-policy to noeviction'],
    ['keeps no append-only file', ['appendonly no'], 'set appendonly to yes'],
    ['hides INFO', ['user default on nopass ~* +@all -info'], 'allow this user INFO'],
  ])('a server that %s is refused with the fix, unless the loss is accepted', async ([, settings, fix]) => {
    const server = await redis(...settings);
    await expect(open(server)).rejects.toMatchObject({
      code: 'STORE_INCOMPATIBLE',
      message: expect.stringContaining(fix),
    });
    expect((await (await open(server, { allowDataLoss: true })).run(charge, () => 1)).value).toBe(1);
  });

  test('a full server that evicts only keys with a TTL refuses new calls, and forgets no record', async () => {
    const server = await redis('maxmemory 3mb', 'maxmemory-policy volatile-lru', 'rename-command CONFIG ');
    const ledger = await open(server);
    let effects = 0;
    const run = (key) => ledger.run({ kind: 'k', key: String(key) }, () => (++effects, 'x'.repeat(1000)));
    let done = 0;
    await expect(async () => {
      for (; done < 10_000; done++) await run(done);
    }).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE', message: expect.stringContaining('OOM') });
    for (let key = 0; key < done; key++) await run(key).catch(() => {});
    expect([effects, done > 100]).toEqual([done, true]);
  });

  test('a replica, a cluster node behind a plain client, and a newer format are refused', async () => {
    const replica = await redis(`replicaof 127.0.0.1 ${single.port}`);
    await expect(open(replica, { allowDataLoss: true })).rejects.toThrow('is a replica');
    for (const node of nodes) await expect(open(node)).rejects.toThrow('Use a cluster client');
    await single.command('SET', 'newer:{0}:format', '99 1');
    await expect(open(single, { prefix: 'newer' })).rejects.toThrow(/newer was written by a newer retrysafe/);
  });

  test('no key has a TTL, and scripts that the server has forgotten are sent again', async () => {
    const ledger = await open(single, { prefix: 'ttl' });
    await ledger.run(charge, timeOut).catch(() => {});
    await single.command('SCRIPT', 'FLUSH');
    await expect(ledger.run(charge, () => 1)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    expect(await single.command('INFO', 'keyspace')).toContain('expires=0');
  });

  test('transactions and an archive are refused by name', async () => {
    await expect((await open(single)).transaction(charge, () => 1)).rejects.toThrow('use ledger.run');
    const store = redisStore(await connected(createClient({ url: single.url })));
    await expect(openLedger({ store, archive: true })).rejects.toThrow('has no archive');
  });
});
