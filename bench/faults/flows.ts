/** A checkout is killed just after its charge, and its process is started again. No caller comes back. */
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import type { FlowContender } from '../flows/contenders.js';
import { startWorker } from '../flows/start-worker.js';

/** Longer than any library's default lease. */
const PATIENCE_MS = 45_000;

/** `url` is that of an empty database. Resolves to what happened to the order. */
export async function killAfterCharge(name: FlowContender, url: string): Promise<string> {
  const pool = new pg.Pool({ connectionString: url });
  const countOf = async (step: string): Promise<number> =>
    (await pool.query('SELECT FROM effects WHERE step = $1', [step])).rows.length;
  await pool.query('CREATE TABLE effects (reference uuid PRIMARY KEY, step text)');

  const first = await startWorker(name, url, 'dying');
  const hasDied = await first.run(1, 1).then(
    () => false,
    () => true,
  );
  await first.kill();
  if (!hasDied || (await countOf('charge')) !== 1)
    throw new Error(`${name} was not killed after one charge.`);

  const second = await startWorker(name, url, 'recording');
  const endAt = performance.now() + PATIENCE_MS;
  while ((await countOf('ship')) === 0 && performance.now() < endAt) await sleep(250);
  await second.kill();
  const [charges, shipments] = [await countOf('charge'), await countOf('ship')];
  await pool.end();
  return `**${charges}** (${shipments > 0 ? 'shipped' : 'not shipped'})`;
}
