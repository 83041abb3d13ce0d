import { Idempotency } from '@node-idempotency/core';
import { RedisStorageAdapter } from '@node-idempotency/storage-adapter-redis';
import { MySqlIdempotencyStore, PostgresIdempotencyStore } from 'steadykey';
import { mysqlStore } from '../dist/stores/mysql/index.js';
import { postgresStore } from '../dist/stores/postgres/index.js';
import { redisStore } from '../dist/stores/redis/index.js';
import { mysqlPool, postgresPool, redisClient, redisUrl } from './databases.js';
import { type Library, retrysafeOn, steadykeyOn, storeComparisons } from './library.js';

const nodeIdempotency: Library = async (defer) => {
  const storage = new RedisStorageAdapter({ url: await redisUrl(defer) });
  await storage.connect();
  defer(() => storage.disconnect());
  const idempotency = new Idempotency(storage);
  return async (key, input, effect) => {
    const request = {
      method: 'POST',
      path: '/orders',
      headers: { 'idempotency-key': key },
      body: input as never,
    };
    if (await idempotency.onRequest(request)) return true;
    await idempotency.onResponse(request, { body: await effect() });
    return false;
  };
};

export const serverStoreComparisons = [
  ...storeComparisons('Postgres', {
    ours: retrysafeOn(async (defer) => postgresStore(await postgresPool(defer))),
    peer: steadykeyOn(async (defer) => new PostgresIdempotencyStore((await postgresPool(defer)) as never)),
    peerName: 'steadykey',
  }),
  ...storeComparisons('MySQL', {
    ours: retrysafeOn(async (defer) => mysqlStore(await mysqlPool(defer))),
    peer: steadykeyOn(async (defer) => new MySqlIdempotencyStore((await mysqlPool(defer)) as never)),
    peerName: 'steadykey',
  }),
  ...storeComparisons('Redis', {
    ours: retrysafeOn(async (defer) => redisStore(await redisClient(defer))),
    peer: nodeIdempotency,
    peerName: '@node-idempotency/core',
  }),
];
