/** What is done for operations whose nonces are unused and which the pool may have dropped. */
import type { EvmAccount } from './account.js';
import { isHeld } from './broadcast-result.js';
import type { ChainView } from './chain-view.js';
import type { EvmOp } from './types.js';

/**
 * Sends the same bytes again where the node may lack them. The pending count says where its pool breaks off, so a
 * pool that is whole costs one call. `ops` are in order of nonce.
 */
export async function resend(
  account: EvmAccount,
  view: ChainView,
  ops: EvmOp[],
  height: number,
): Promise<void> {
  const settledBy = account.settings.clock.now() - account.settings.pollMs / 2;
  const idle = ops.filter((op) => !op.sending && (op.memory.sent?.at ?? -Infinity) < settledBy);
  const send = async (op: EvmOp): Promise<boolean> => {
    await op.send(op.newest, view.node);
    // The account may still afford an older, cheaper one.
    const [older] = op.live;
    if (op.memory.sent?.result === 'no-funds' && older && older !== op.newest && !op.saved.cancelled) {
      await op.send(older, view.node);
    }
    if (op.memory.sent?.result !== 'accepted') return false;
    op.memory.waitingSince = height;
    await op.doubt(null);
    return true;
  };

  let pendingCount = await view.pendingCount();
  const unsure = idle.filter((op) => op.newest.nonce < pendingCount && !isKnownHeld(op));
  await Promise.all(unsure.map(send));

  let missing = idle.filter((op) => op.newest.nonce >= pendingCount);
  for (let size = 1; missing.length > 0; size *= 4) {
    const [window, before] = [missing.splice(0, size), pendingCount];
    const accepted = await Promise.all(window.map(send));
    pendingCount = await view.pendingCount();
    missing = missing.filter((op) => op.newest.nonce >= pendingCount);
    if (pendingCount > before || accepted.includes(true)) continue;
    // The rest wait behind a gap, or the node hides its pool. Pools evict the highest nonces first, so sending the
    // last one shows whether any were evicted.
    const last = missing.pop();
    const evicted = last !== undefined && (await send(last));
    await Promise.all(missing.filter((op) => evicted || !isKnownHeld(op)).map(send));
    break;
  }
}

function isKnownHeld(op: EvmOp): boolean {
  const { sent } = op.memory;
  if (sent) return sent.hash === op.newest.hash && isHeld(sent.result);
  // Another process sent it. It may have died between storing a replacement and sending that.
  return !op.hasCaller && op.live.length === 1;
}
