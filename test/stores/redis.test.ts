import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster, Redis } from 'ioredis';
import RedisLowest from 'ioredis-lowest';
import { createClient, createCluster } from 'redis';
import { createClient as createLowestClient } from 'redis-lowest';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { storeContract } from '../../src/testing/index.js';
import { idsOf, insert, remove } from '../../src/testing/store-contract/samples.js';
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
    ['the lowest node-redis', () => createLowestClient({ url: single.url })],
    ['the lowest ioredis', () => new RedisLowest(single.url)],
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

  test.for([{ allowDataLoss: 'false' }, { prefix: '' }, { prefix: '{a}' }])(
    'the options %j are refused',
    (options) => {
      expect(() => redisStore(createClient({ url: single.url }), options)).toThrow(
        `${Object.keys(options)[0]} must be`,
      );
    },
  );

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

  test('a full server can be swept', async () => {
    const server = await redis();
    const ledger = await open(server);
    for (let key = 0; key < 100; key++)
      await ledger.run({ kind: 'k', key: String(key), window: key % 2 ? 1 : '1h' }, () => 1);
    await server.command('CONFIG', 'SET', 'maxmemory', '1');
    await expect(ledger.run(charge, () => 1)).rejects.toThrow('OOM');
    expect([await ledger.sweep(), await ledger.sweep()]).toEqual([{ removed: 50 }, { removed: 0 }]);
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

  describe('underneath', () => {
    async function openStore() {
      const prefix = randomUUID();
      const client = await connected(createClient({ url: single.url }));
      const store = redisStore(client, { prefix });
      await store.open();
      return { store, client, keyOf: (name) => `${prefix}:{0}:${name}` };
    }
    const doneRecords = (length, dueInMs) => Array.from({ length }, () => insert({ state: 'done', dueInMs }));

    test('records that finish one at a time share a member of the index, and leave no key once swept', async () => {
      const { store, client, keyOf } = await openStore();
      // With no `identify` the ledger keeps no records of its own.
      const ledger = await openLedger({ store: { ...store, identify: undefined }, sweepEvery: 'never' });
      onTestFinished(() => ledger.close());
      for (let key = 0; key < 200; key++)
        await ledger.run({ kind: 'k', key: String(key), window: 1 }, () => 1);
      expect(await client.zCard(keyOf('due'))).toBe(3);
      await sleep(5);
      expect([await ledger.sweep(), await ledger.sweep()]).toEqual([{ removed: 200 }, { removed: 0 }]);
      expect(await client.keys(keyOf('*'))).toEqual([keyOf('format')]);
    });

    // What users have stored: change the code back, not the test.
    test('a record and its entry in the first format are found', async () => {
      const { store, client, keyOf } = await openStore();
      const bytes = (hex, text = '') =>
        Buffer.concat([Buffer.from(hex.replaceAll(' ', ''), 'hex'), Buffer.from(text)]);
      const [id, token, dueAt] = ['11'.repeat(16), '22'.repeat(16), '00000000000009'];
      const name = bytes(`${token} 00000002 64 000000000008 ${dueAt} 000000000007 0007`, 'k\0s\0y\0f');
      await client.hSet(
        keyOf('records'),
        bytes(id),
        Buffer.concat([name, bytes('00000002', '{}\x01result')]),
      );
      await client.zAdd(keyOf('due'), { score: 9, value: bytes(id + dueAt) });
      const expired = await store.expired(5);
      expect(await store.read(idsOf(expired))).toMatchObject([
        {
          id: '11111111-1111-1111-1111-111111111111',
          token: '22222222-2222-2222-2222-222222222222',
          kind: 'k',
          scope: 's',
          key: 'y',
          fingerprint: 'f',
          revision: 2,
          state: 'done',
          createdAt: 7,
          updatedAt: 8,
          dueAt: 9,
          notes: Buffer.from('{}'),
          result: Buffer.from('result'),
        },
      ]);
    });

    test('a record that was written twice in a millisecond takes one place among the expired', async () => {
      const { store, client, keyOf } = await openStore();
      const due = doneRecords(2, 0);
      await store.write([due[0]]);
      await client.eval("redis.call('APPEND', KEYS[1], redis.call('GET', KEYS[1]))", {
        keys: [keyOf('filling')],
      });
      await store.write([due[1]]);
      expect(idsOf(await store.expired(2))).toEqual(idsOf(due));
    });

    test('expired records are found behind any number that were removed by other means', async () => {
      const { store } = await openStore();
      const gone = doneRecords(640, 1);
      for (let at = 0; at < gone.length; at += 64) await store.write(gone.slice(at, at + 64));
      await store.write(gone.map((record) => remove(record)));
      await sleep(5);
      const due = doneRecords(2, 1);
      await store.write(due);
      await sleep(5);
      expect(idsOf(await store.expired(3))).toEqual(idsOf(due));
    });

    test('a search lists no record twice when a sweep shrinks the hash under it', async () => {
      for (let round = 0; round < 40; round++) {
        const { store } = await openStore();
        const [staying, going] = [doneRecords(95, null), doneRecords(900, null)];
        await store.write([...staying, ...going]);
        let page = await store.list({ limit: 100 });
        const listed = idsOf(page.records);
        await store.write(going.map((record) => remove(record)));
        for (let reads = 0; reads < 3; reads++) await store.read(idsOf(staying));
        while (page.cursor)
          listed.push(...idsOf((page = await store.list({ limit: 100, cursor: page.cursor })).records));
        const wanted = new Set(idsOf(staying));
        expect(listed.filter((id) => wanted.has(id)).sort()).toEqual(idsOf(staying));
      }
    });
  });

  test('transactions and an archive are refused by name', async () => {
    await expect((await open(single)).transaction(charge, () => 1)).rejects.toThrow('use ledger.run');
    const store = redisStore(await connected(createClient({ url: single.url })));
    await expect(openLedger({ store, archive: true })).rejects.toThrow('has no archive');
  });
});
