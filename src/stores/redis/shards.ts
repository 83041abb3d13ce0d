import { assertKnownVersion } from '../../ledger/front.js';
import { errorCodeOf, type Scripts, script } from './client.js';
import { SHARD_KEYS, type Shard } from './layout.js';
import { readNode, type Tolerance, unfit } from './servers.js';

const FORMAT_VERSION = 1;
/** Follows the version and the number of shards, in a store that was made by a release that heeds `keyPrefix`. */
const HEEDS_PREFIX = 'heeds-prefix';
/** Enough to spread over a cluster's nodes, and few enough that a search can visit them all. */
const CLUSTER_SHARDS = 32;

/** Sets a key unless it has a value, and replies with the value that it then has. */
const SET_ONCE = script(`
local value = redis.call('GET', KEYS[1])
if not value then redis.call('SET', KEYS[1], ARGV[1]) end
return value or ARGV[1]`);

/**
 * The keys of a store, on servers that are fit to hold them. The number of shards is fixed when the store is first
 * opened, so that it finds its records after a move from one server to a cluster.
 */
export async function openShards(scripts: Scripts, prefix: string, tolerance: Tolerance): Promise<Shard[]> {
  // The braces put the keys of a shard in one slot.
  const shards = (length: number): Shard[] =>
    Array.from({ length }, (_, at) => SHARD_KEYS.map((key) => `${prefix}:{${at}}:${key}`));
  // Nothing is written to a server that is unfit.
  await readNode(scripts, scripts.clustered ? `${prefix}:{0}:records:replicas` : undefined, tolerance);
  if (scripts.keyPrefix.length > 0) await assertNoUnprefixedStore(scripts, prefix, formatKeyOf(prefix));
  return shards(await fixFormat(scripts, prefix, scripts.clustered ? CLUSTER_SHARDS : 1));
}

/** Notes the format on a server that has none, and resolves to the number of shards that it then has. */
export async function fixFormat(scripts: Scripts, prefix: string, shards: number): Promise<number> {
  const format = await scripts.run(
    SET_ONCE,
    [formatKeyOf(prefix)],
    [`${FORMAT_VERSION} ${shards} ${HEEDS_PREFIX}`],
  );
  const [version, count] = String(format).split(' ');
  assertKnownVersion(prefix, Number(version), FORMAT_VERSION);
  return Number(count);
}

function formatKeyOf(prefix: string): string {
  return `${prefix}:{0}:format`;
}

export function groupByShard<Item extends { id: string }>(
  shards: Shard[],
  items: readonly Item[],
): [Shard, readonly Item[]][] {
  const groups = shards.map((shard): [Shard, Item[]] => [shard, []]);
  for (const item of items) groups[Number.parseInt(item.id.slice(-2), 16) % shards.length]?.[1].push(item);
  return groups.filter(([, own]) => own.length > 0);
}

/**
 * Format 1 ignored the `keyPrefix` of some clients. A store that it made with no prefix may therefore hold this app's
 * records, another's, or both. To use it could replay another's result, and to pass it over could run ours again.
 */
async function assertNoUnprefixedStore(scripts: Scripts, prefix: string, formatKey: string): Promise<void> {
  const format = await scripts.getUnprefixed(formatKey).catch((error: unknown) => {
    // A user who may not read those keys cannot have written them.
    if (errorCodeOf(error) !== 'NOPERM') throw error;
  });
  if (!format || format.toString().endsWith(HEEDS_PREFIX)) return;
  const whole = `${scripts.keyPrefix.toString()}${prefix}`;
  throw unfit(
    `has records under "${prefix}" from retrysafe 0.1, which ignored the keyPrefix of some clients, so they may be this app's. ` +
      `Give the store a client with no keyPrefix. Then set prefix to "${prefix}" to keep those records, or to "${whole}" if they are not this app's.`,
  );
}
