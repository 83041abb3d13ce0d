/** Which servers hold a store's shards, whether they are fit to, and how many replicas must confirm a claim. */
import { setImmediate } from 'node:timers/promises';
import { TIMED_OUT, within } from '../../base/clock.js';
import { hasCode, RetrysafeError } from '../../base/errors.js';
import { systemClock } from '../../base/system-clock.js';
import { dataLossError, ServerChangedError, type ServerIdentity } from '../../ledger/front.js';
import { errorCodeOf, type Scripts, script } from './client.js';
import type { Shard } from './layout.js';

/** Longer than Sentinel or a cluster takes to demote a former primary, with their default settings. */
const MISSING_REPLICA_MS = 30_000;
/** A replica reports once a second. One that has not for this many is missing. */
const MAX_LAG_S = 5;

/**
 * In a script, so that it reaches the node that holds the key. `CONFIG` is often disabled where `INFO` is not.
 *
 * To INFO's text it adds how many replicas are in step, and how many there should be. A replica that has left may have
 * been promoted, and be taking the same claims. So it counts for a while longer, in a key that all processes share.
 */
const INFO = script(`
local text = ''
for _, section in ipairs({ 'memory', 'persistence', 'replication', 'cluster' }) do
  local part = redis.pcall('INFO', section)
  if type(part) == 'string' then text = text .. part end
end
local id, online = string.match(text, 'master_replid:(%x+)'), 0
for lag in string.gmatch(text, 'state=online,offset=%d+,lag=(%d+)') do
  if tonumber(lag) <= ${MAX_LAG_S} then online = online + 1 end
end
local wanted = online
if id and KEYS[1] then
  local before, now, missingSince = redis.call('GET', KEYS[1]), tonumber(redis.call('TIME')[1]), 0
  local had, since = string.match(before or '', '^' .. id .. ' (%d+) (%d+)$')
  if had and tonumber(had) > online and (since == '0' or math.abs(now - since) < ${MISSING_REPLICA_MS / 1000}) then
    wanted, missingSince = had, since == '0' and now or since
  end
  local after = id .. ' ' .. wanted .. ' ' .. missingSince
  if after ~= before and (before or online > 0) then redis.pcall('SET', KEYS[1], after) end
end
return text .. '\\nreplicas_online:' .. online .. '\\nreplicas_wanted:' .. wanted`);

export interface Tolerance {
  allowDataLoss: boolean;
  allowNoAof: boolean;
}

/** The server of one shard. */
export interface Node {
  /** Its replication id, which a restart and a promotion both change. Empty if it does not say. */
  id: string;
  wasPromoted: boolean;
  replicasOnline: number;
  replicasWanted: number;
}

/** Throws if the server of `key` could forget a record, which would let its operation run again. */
export async function readNode(
  scripts: Scripts,
  key: string | undefined,
  tolerance: Tolerance,
): Promise<Node> {
  const info = String(await scripts.run(INFO, key === undefined ? [] : [key]));
  const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S*)`, 'm').exec(info)?.[1];
  if (field('role') === 'slave') throw new ReplicaError();
  if (field('cluster_enabled') === '1' && !scripts.clustered)
    throw unfit('is a node of a cluster. Use a cluster client.');
  const faults = tolerance.allowDataLoss ? [] : waysToLose(field, tolerance.allowNoAof);
  if (faults.length > 0) throw dataLossError('Redis', faults.join('. It also '));
  return {
    id: field('master_replid') ?? '',
    wasPromoted: /[^0]/.test(field('master_replid2') ?? ''),
    replicasOnline: Number(field('replicas_online')),
    replicasWanted: tolerance.allowDataLoss ? 0 : Number(field('replicas_wanted')),
  };
}

export class Servers {
  haveReplicas = false;
  readonly #scripts: Scripts;
  readonly #shards: Shard[];
  readonly #tolerance: Tolerance;
  readonly #timeoutMs: number;
  readonly #onChanged: () => Promise<unknown>;
  #instance: string | undefined;
  #answeredAt = systemClock.now();
  #nodes = new Map<Shard, Node>();

  /** `onChanged` prepares a new server before it is used. */
  constructor(
    scripts: Scripts,
    shards: Shard[],
    tolerance: Tolerance,
    timeoutMs: number,
    onChanged: () => Promise<unknown>,
  ) {
    this.#scripts = scripts;
    this.#shards = shards;
    this.#tolerance = tolerance;
    this.#timeoutMs = timeoutMs;
    this.#onChanged = onChanged;
  }

  /** It also reconnects a client that is silent, or that stays with a primary which has become a replica. */
  async identify(): Promise<ServerIdentity> {
    this.#scripts.connection.reopen();
    const nodes = await this.#readNodes().catch((error: unknown) => {
      const isUnanswered = hasCode(error, 'STORE_UNAVAILABLE') && !errorCodeOf(error);
      if (error instanceof ReplicaError) this.#scripts.connection.reset();
      // A client whose greeting gets no answer waits for ever, and may refuse each command at once meanwhile.
      else if (isUnanswered && systemClock.now() - this.#answeredAt >= this.#timeoutMs)
        this.#scripts.connection.reset(this.#timeoutMs);
      throw error;
    });
    this.#answeredAt = systemClock.now();
    const instance = nodes.map(({ id }) => id).join();
    if (this.#instance !== undefined && instance !== this.#instance) await this.#onChanged();
    this.#instance = instance;
    this.#nodes = new Map(this.#shards.map((shard, at) => [shard, nodes[at] as Node]));
    this.haveReplicas = nodes.some((node) => node.replicasWanted > 0);
    const isShort = nodes.some((node) => node.replicasOnline < node.replicasWanted);
    return {
      instance,
      history: [...new Set(nodes.map(({ id, wasPromoted }) => (wasPromoted ? id : 'first')))].join(),
      losesOnRestart: true,
      partitions: nodes.length,
      warning: isShort ? `Claims are refused: ${MISSING_REPLICA}` : undefined,
    };
  }

  /** Undefined for a caller who names no `instance`, and so takes any server. */
  nodeOf(shard: Shard, instance: string | undefined): Node | undefined {
    if (instance === undefined) return undefined;
    if (instance !== this.#instance) throw new ServerChangedError();
    return this.#nodes.get(shard);
  }

  async #readNodes(): Promise<Node[]> {
    const reading = Promise.all(
      this.#shards.map((shard) => readNode(this.#scripts, `${shard[0]}:replicas`, this.#tolerance)),
    );
    let nodes = await within(systemClock, this.#timeoutMs, reading);
    // After a stall of this process, the answer may have arrived and not been read yet.
    if (nodes === TIMED_OUT) nodes = await Promise.race([reading, setImmediate<typeof TIMED_OUT>(TIMED_OUT)]);
    if (nodes !== TIMED_OUT) return nodes;
    throw new RetrysafeError('STORE_UNAVAILABLE', `Redis did not answer within ${this.#timeoutMs} ms.`);
  }
}

export const MISSING_REPLICA = `a replica of this Redis is missing, and may have been promoted. Nothing new starts until it is back, or has been away for ${MISSING_REPLICA_MS / 1000} s.`;

class ReplicaError extends RetrysafeError {
  constructor() {
    super('STORE_INCOMPATIBLE', 'This Redis is a replica, which may lack records. Use the primary.');
  }
}

function waysToLose(field: (name: string) => string | undefined, allowNoAof: boolean): string[] {
  const [limit, policy, appendOnly] = ['maxmemory', 'maxmemory_policy', 'aof_enabled'].map(field);
  const faults: string[] = [];
  if (!limit || !policy || (!appendOnly && !allowNoAof))
    faults.push('does not say whether it evicts keys or keeps an append-only file: allow this user INFO');
  // The `volatile-` policies evict only keys with a TTL, and ours have none.
  if (limit !== '0' && policy?.startsWith('allkeys'))
    faults.push(`can evict records (${policy}): set maxmemory-policy to noeviction`);
  if (appendOnly === '0' && !allowNoAof) {
    faults.push(
      'keeps no append-only file, so a crash loses records: set appendonly to yes, or where it has replicas instead, allowNoAof (--allow-no-aof)',
    );
  }
  return faults;
}

export function unfit(reason: string): RetrysafeError {
  return new RetrysafeError('STORE_INCOMPATIBLE', `This Redis ${reason}`);
}
