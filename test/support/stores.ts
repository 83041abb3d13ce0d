import { randomUUID } from 'node:crypto';
import { createClient } from 'redis';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { redisStore } from '../../src/stores/redis/index.js';
import { startRedis } from '../servers/redis.js';
import { describeOn } from './databases.js';
import { describeWith } from './programs.js';

/** A suite for each of the four databases. `fresh` gives a test empty storage: its `pool`, and a `store` on that. */
export function describeOnStores(body: (kind) => void) {
  describeOn(['SQLite', 'Postgres', 'MySQL'], body);
  describeWith(['redis-server'], 'Redis', () => {
    let server;
    beforeAll(async () => void (server = await startRedis()));
    afterAll(() => server?.stop());
    async function fresh() {
      const pool = await createClient({ url: server.url }).connect();
      onTestFinished(() => pool.destroy());
      const options = { prefix: randomUUID() };
      return { pool, options, url: server.url, store: () => redisStore(pool, options) };
    }
    body({ name: 'Redis', dialect: 'redis', fresh });
  });
}
