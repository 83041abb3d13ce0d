import { assertKnownVersion } from '../../ledger/versions.js';
import { type Scripts, script } from './client.js';
import { SHARD_KEYS } from './layout.js';
import { assertFitServer } from './server-check.js';

const FORMAT_VERSION = 1;
/** Enough to spread over a cluster, and few enough to walk. */
const CLUSTER_SHARDS = 32;

/** In a script, so that it reaches the node that holds the key. `CONFIG` is often disabled where `INFO` is not. */
const INFO = script(`
local text = ''
for _, section in ipairs({ 'memory', 'persistence', 'replication', 'cluster' }) do
  local part = redis.pcall('INFO', section)
  if type(part) == 'string' then text = text .. part end
end
return text`);

/** The value that was set first. */
const SET_ONCE = script(`
local value = redis.call('GET', KEYS[1])
if not value then redis.call('SET', KEYS[1], ARGV[1]) end
return value or ARGV[1]`);

/** Its keys. */
export type Shard = string[];

/**
 * The keys of a store, on servers that are fit to hold them. The number of shards is fixed when the store is first
 * opened, so that it finds its records after a move from one server to a cluster.
 */
export async function openShards(scripts: Scripts, prefix: string, allowDataLoss: boolean): Promise<Shard[]> {
  const { clustered } = scripts;
  // The braces put the keys of a shard in one slot.
  const shards = (length: number): Shard[] =>
    Array.from({ length }, (_, at) => SHARD_KEYS.map((key) => `${prefix}:{${at}}:${key}`));
  for (const keys of clustered ? shards(CLUSTER_SHARDS) : [[]]) {
    assertFitServer(String(await scripts.run(INFO, keys)), { clustered, allowDataLoss });
  }
  const format = await scripts.run(
    SET_ONCE,
    [`${prefix}:{0}:format`],
    [`${FORMAT_VERSION} ${clustered ? CLUSTER_SHARDS : 1}`],
  );
  const [version, count] = String(format).split(' ');
  assertKnownVersion(prefix, Number(version), FORMAT_VERSION);
  return shards(Number(count));
}

export function groupByShard<Item extends { id: string }>(
  shards: Shard[],
  items: readonly Item[],
): [Shard, readonly Item[]][] {
  const groups = shards.map((shard): [Shard, Item[]] => [shard, []]);
  for (const item of items) groups[Number.parseInt(item.id.slice(-2), 16) % shards.length]?.[1].push(item);
  return groups.filter(([, own]) => own.length > 0);
}
