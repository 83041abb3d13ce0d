import { invalid } from '../../base/errors.js';
import { assertMembers } from '../../base/members.js';
import { matchesQuery } from '../../ledger/query.js';
import type { Store, StoredRecord, StoreSample } from '../../ledger/store.js';
import { type RedisClient, type Script, Scripts } from './client.js';
import { decodeReply, encodeIds, encodeWrites, type Found, type Reply } from './encoding.js';
import { READ, WRITE } from './record-scripts.js';
import { ALL, EXPIRED, SAMPLE, UNSETTLED } from './search-scripts.js';
import { groupByShard, openShards, type Shard } from './shards.js';

export type { RedisClient } from './client.js';

export interface RedisStoreOptions {
  /** What every key starts with. Default `retrysafe`. */
  prefix?: string;
  /** Open even if the server may evict or lose records. An operation whose record is lost can run again. */
  allowDataLoss?: boolean;
}

/** Records in Redis 6.2 or later, single or Cluster, through your connected client, which stays open after `close`. */
export function redisStore(client: RedisClient, options: RedisStoreOptions = {}): Store<never> {
  assertMembers('redisStore', options, ['prefix', 'allowDataLoss']);
  const { prefix = 'retrysafe' } = options;
  if (typeof prefix !== 'string' || !/^[^{}]+$/.test(prefix))
    throw invalid('The prefix must be text with no braces.');
  const scripts = new Scripts(client);
  /** With no listener, node-redis ends the process when its server restarts. It reconnects by itself. */
  const ignore = (): void => {};
  let shards: Shard[] = [];
  /** Where the last expired records were found. */
  let sweeping = 0;

  function onEachShard<Item extends { id: string }>(
    script: Script,
    all: readonly Item[],
    encode: (items: readonly Item[]) => Buffer,
  ): Promise<Found> {
    const run = (shard: Shard, items: readonly Item[]): Promise<Reply> =>
      scripts.run(script, shard, [String(items.length), encode(items)]);
    if (shards.length === 1 && all.length > 0) return run(shards[0] as Shard, all).then(decodeReply);
    return decodeAll(groupByShard(shards, all).map(([shard, items]) => run(shard, items)));
  }

  async function find(
    script: Script,
    shard: number,
    limit: number,
    ...args: string[]
  ): Promise<[StoredRecord[], string]> {
    const [reply, more] = await scripts.run<[Buffer, Buffer | number]>(script, shards[shard] as Shard, [
      String(limit),
      ...args,
    ]);
    return [[...decodeReply(reply).values()] as StoredRecord[], String(more)];
  }

  async function expiredIn(shard: number, limit: number): Promise<StoredRecord[]> {
    const [records, again] = await find(EXPIRED, shard, limit);
    return again === '1' ? expiredIn(shard, limit) : records;
  }

  return {
    async open() {
      shards = await openShards(scripts, prefix, options.allowDataLoss === true);
      client.on('error', ignore);
    },
    close: async () => void client.off('error', ignore),
    overlaps: true,

    async write(writes) {
      const refusals = await onEachShard(WRITE, writes, encodeWrites);
      return writes.map(({ id }) => refusals.size === 0 || (refusals.get(id) ?? true));
    },

    async read(ids) {
      const items = ids.map((id) => ({ id }));
      return [...(await onEachShard(READ, items, encodeIds)).values()] as StoredRecord[];
    },

    async list(query) {
      const [shard = '0', from, ...lastPage] = query.cursor?.split(' ') ?? [];
      const script = query.done === false ? UNSETTLED : ALL;
      const [records, next] = await find(script, Number(shard), query.limit, ...(from ? [from] : []));
      const nextShard = Number(shard) + 1 < shards.length ? String(Number(shard) + 1) : undefined;
      // When a hash has shrunk, a scan goes back a little.
      const seen = new Set(lastPage);
      const matches = records.filter((record) => matchesQuery(record, query));
      return {
        records: matches.filter(({ id }) => !seen.has(id)),
        cursor: next ? [shard, next, ...matches.map(({ id }) => id)].join(' ') : nextShard,
      };
    },

    async sample(limit) {
      const sample: StoreSample = { records: [], total: 0 };
      for (const shard of shards.keys()) {
        const [records, count] = await find(SAMPLE, shard, Math.ceil(limit / shards.length));
        sample.records.push(...records);
        sample.total += Number(count);
      }
      return sample;
    },

    async expired(limit) {
      const expired: StoredRecord[] = [];
      for (let tried = 0; tried < shards.length && expired.length < limit; tried++) {
        sweeping = (sweeping + 1) % shards.length;
        expired.push(...(await expiredIn(sweeping, limit - expired.length)));
      }
      return expired;
    },
  };
}

/** All must have ended before a failure is reported, or a write could land after the ledger has withdrawn it. */
async function decodeAll(replies: Promise<Reply>[]): Promise<Found> {
  const found: Found = new Map();
  for (const reply of await Promise.allSettled(replies)) {
    if (reply.status === 'rejected') throw reply.reason;
    decodeReply(reply.value, found);
  }
  return found;
}
