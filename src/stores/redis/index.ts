import { flag, matching, readOptions } from '../../base/options.js';
import {
  matchesQuery,
  type Store,
  type StoredRecord,
  type StorePage,
  type StoreQuery,
  type StoreSample,
  type Write,
} from '../../ledger/front.js';
import { type RedisClient, type Script, Scripts } from './client.js';
import {
  decodeReply,
  encodeIds,
  encodePostponements,
  encodeWrites,
  type Found,
  type Reply,
} from './encoding.js';
import type { Shard } from './layout.js';
import { POSTPONE, READ, WRITE } from './record-scripts.js';
import { assertConfirmable, confirmClaims } from './replicas.js';
import { ALL, AWAKE, EXPIRED, SAMPLE, UNSETTLED } from './search-scripts.js';
import { type Node, Servers } from './servers.js';
import { fixFormat, groupByShard, openShards } from './shards.js';

export type { RedisClient } from './client.js';

export interface RedisStoreOptions {
  /** What every key starts with, after the client's own `keyPrefix`. Default `retrysafe`. */
  prefix?: string;
  /** Open even if the server may evict or lose records. An operation whose record is lost can run again. */
  allowDataLoss?: boolean;
  /** Open on a server with no append-only file, such as one that a host keeps safe with replicas. It must still not evict. */
  allowNoAof?: boolean;
}

/** WAIT holds up every other command on its connection, so it gets only this share of the store's timeout. */
const REPLICA_WAIT_SHARE = 1 / 5;

/** Records in Redis 6.2 or later, single or Cluster, through your connected client, which stays open after `close`. */
export function redisStore(client: RedisClient, options: RedisStoreOptions = {}): Store<never> {
  const {
    prefix = 'retrysafe',
    allowDataLoss = false,
    allowNoAof = false,
  } = readOptions('redisStore', options, {
    prefix: matching<string>(
      'text with no braces',
      (value) => typeof value === 'string' && /^[^{}]+$/.test(value),
    ),
    allowDataLoss: flag,
    allowNoAof: flag,
  });
  const scripts = new Scripts(client);
  let servers: Servers;
  let replicaWaitMs = 0;
  let shards: Shard[] = [];
  /** The shard that the sweep looked at last. */
  let sweeping = 0;

  function onEachShard<Item extends { id: string }>(
    script: Script,
    all: readonly Item[],
    encode: (items: readonly Item[]) => Buffer,
    maxResultBytes?: number,
    instance?: string,
  ): Promise<Found> {
    const run = (shard: Shard, items: readonly Item[]): Promise<Reply> =>
      scripts.run(script, shard, [
        String(items.length),
        encode(items),
        String(maxResultBytes),
        servers.nodeOf(shard, instance)?.id ?? '',
      ]);
    if (shards.length === 1 && all.length > 0) return run(shards[0] as Shard, all).then(decodeReply);
    return decodeAll(groupByShard(shards, all).map(([shard, items]) => run(shard, items)));
  }

  function readOn(ids: readonly string[], maxResultBytes?: number, instance?: string): Promise<Found> {
    return onEachShard(
      READ,
      ids.map((id) => ({ id })),
      encodeIds,
      maxResultBytes,
      instance,
    );
  }

  async function writeReplicated(
    writes: readonly Write[],
    maxResultBytes: number | undefined,
    instance: string,
  ): Promise<Found> {
    const groups = groupByShard(shards, writes).map(([shard, own]) => ({
      shard,
      node: servers.nodeOf(shard, instance) as Node,
      writes: own,
    }));
    await assertConfirmable(groups, (ids) => readOn(ids, 0, instance));
    const refusals = await onEachShard(WRITE, writes, encodeWrites, maxResultBytes, instance);
    await confirmClaims(scripts, groups, refusals, replicaWaitMs);
    return refusals;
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

  /** Each page takes a share from every shard, so that the newest records come first on a cluster too. */
  async function listUnsettled(query: StoreQuery): Promise<StorePage> {
    // For each shard that may have more, its number and where its next page starts.
    const places = (query.cursor?.split(' ') ?? Object.keys(shards)).map((place) => place.split(':'));
    const share = Math.ceil(query.limit / places.length);
    const pages = await Promise.all(
      places.map(([shard, ...from]) =>
        find(query.due ? AWAKE : UNSETTLED, Number(shard), share, String(query.dueWithinMs ?? 0), ...from),
      ),
    );
    return {
      records: pages.flatMap(([records]) => records).filter((record) => matchesQuery(record, query)),
      cursor:
        pages.flatMap(([, next], at) => (next ? `${places[at]?.[0]}:${next}` : [])).join(' ') || undefined,
    };
  }

  async function expiredIn(shard: number, limit: number): Promise<StoredRecord[]> {
    const [records, again] = await find(EXPIRED, shard, limit);
    return again === '1' ? expiredIn(shard, limit) : records;
  }

  return {
    async open({ timeoutMs } = { timeoutMs: 5000, leaseMs: 0 }) {
      const tolerance = { allowDataLoss, allowNoAof };
      shards = await openShards(scripts, prefix, tolerance);
      servers = new Servers(scripts, shards, tolerance, timeoutMs, () =>
        fixFormat(scripts, prefix, shards.length),
      );
      replicaWaitMs = timeoutMs * REPLICA_WAIT_SHARE;
      await servers.identify();
      client.on('error', scripts.connection.onError);
    },
    identify: () => servers.identify(),
    close: async () => void client.off('error', scripts.connection.onError),
    overlaps: true,
    chainsWrites: true,

    async write(writes, maxResultBytes, instance) {
      const refusals = await (instance !== undefined && servers.haveReplicas
        ? writeReplicated(writes, maxResultBytes, instance)
        : onEachShard(WRITE, writes, encodeWrites, maxResultBytes, instance));
      return writes.map(({ id }) => refusals.size === 0 || (refusals.get(id) ?? true));
    },

    read: async (ids, maxResultBytes, instance) =>
      [...(await readOn(ids, maxResultBytes, instance)).values()] as StoredRecord[],

    async postpone(postponements, instance) {
      const refusals = await onEachShard(POSTPONE, postponements, encodePostponements, undefined, instance);
      return postponements.map(({ id }) => !refusals.has(id));
    },

    async list(query) {
      if (query.done === false) return listUnsettled(query);
      const [shard = '0', from, ...lastPage] = query.cursor?.split(' ') ?? [];
      const [records, next] = await find(ALL, Number(shard), query.limit, ...(from ? [from] : []));
      const nextShard = Number(shard) + 1 < shards.length ? String(Number(shard) + 1) : undefined;
      // After a hash has shrunk, a scan may repeat records of its last page.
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
