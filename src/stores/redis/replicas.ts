/**
 * Redis replicates after it has answered, and a former primary goes on taking writes until it is told. Healing cannot
 * undo one key that was claimed on two primaries, so a claim counts only once every replica has it.
 */
import { RetrysafeError } from '../../base/errors.js';
import type { Write } from '../../ledger/front.js';
import type { Scripts } from './client.js';
import type { Found } from './encoding.js';
import type { Shard } from './layout.js';
import { MISSING_REPLICA, type Node } from './servers.js';

/** The writes of one batch that go to one shard. */
export interface ShardWrites {
  shard: Shard;
  node: Node;
  writes: readonly Write[];
}

/**
 * Throws, before anything is written, if a claim would go to a server that lacks a replica. The ledger then splits the
 * batch, so results and replays still get through.
 */
export async function assertConfirmable(
  groups: ShardWrites[],
  read: (ids: string[]) => Promise<Found>,
): Promise<void> {
  const short = groups.filter(({ node }) => node.replicasOnline < node.replicasWanted);
  const claims = short.flatMap(({ writes }) => writes.filter(isClaim));
  if (claims.length === 0) return;
  const found = await read(claims.map(({ id }) => id));
  if (claims.some((claim) => claim.type !== 'insert' || !found.get(claim.id)))
    throw new Error(MISSING_REPLICA);
}

/** Throws unless every replica has the claims that were won. */
export async function confirmClaims(
  scripts: Scripts,
  groups: ShardWrites[],
  refusals: Found,
  timeoutMs: number,
): Promise<void> {
  // A claim that is sent again is refused by its own first copy, and is won all the same.
  const isWon = (write: Write): boolean =>
    isClaim(write) &&
    (!refusals.has(write.id) || (refusals.get(write.id) || undefined)?.token === write.token);
  const won = groups.filter(({ node, writes }) => node.replicasWanted > 0 && writes.some(isWon));
  const confirming = [...new Map(won.map((group) => [group.node.id, group])).values()].map(
    async ({ shard, node }) => {
      const count = await scripts.awaitReplicas(`${shard[0]}:confirmed`, node.replicasWanted, timeoutMs);
      if (count >= node.replicasWanted) return;
      const message = `only ${count} of the ${node.replicasWanted} replicas of this Redis confirmed a claim.`;
      throw new RetrysafeError('STORE_UNAVAILABLE', message);
    },
  );
  await Promise.all(confirming);
}

/** An insert, or a takeover. */
function isClaim(write: Write): write is Exclude<Write, { type: 'remove' }> {
  return (
    write.type === 'insert' ||
    (write.type === 'update' && write.state === 'running' && write.token !== write.ifToken)
  );
}
