import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { startRedis } from '../servers/redis.js';
import { describeOn } from '../support/databases.js';
import { launchScript } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { seededRandom } from '../support/random.js';
import { scratch } from '../support/scratch.js';

const ORDERS = Array.from({ length: 2000 }, (_, at) => at);
const TIMEOUT = { timeout: 240_000 };
const linesOf = (text) => text.split('\n').slice(0, -1);

/**
 * Three workers each place every order. Each is killed after a random number of answers, and its successor retries
 * those that it had not heard. With a `server`, that is killed twice instead, and the workers must carry on unaided.
 */
async function placeUnderFire(options, server) {
  const heard = new Set<string>();
  let kills = 0;
  const crashes = [500, 1200];
  let restarted = Promise.resolve();
  async function lane(seed) {
    const random = seededRandom(seed);
    let left = ORDERS.map((no) => [no + random() * 50, no])
      .sort(([a], [b]) => b - a)
      .map(([, no]) => no);
    while (left.length > 0) {
      const worker = launchScript('test/transactions/order-worker.ts', [
        JSON.stringify({ ...options, orders: left }),
      ]);
      const lifespan = 100 + random() * 600;
      worker.child.stdout.on('data', () => {
        const answers = linesOf(worker.output.stdout).length;
        if (!server && answers > lifespan) worker.child.kill('SIGKILL');
        if (server && seed === 1 && answers > crashes[0] && crashes.shift()) {
          restarted = restarted.then(() => server.kill()).then(() => (kills++, server.start()));
        }
      });
      const { code, stdout, stderr } = await worker.exited;
      expect([code ?? 0, stderr.replace(/.*(?:Experimental|trace-warn).*\n/g, '')]).toEqual([0, '']);
      if (code === null) kills++;
      for (const line of linesOf(stdout)) heard.add(line);
      const answered = new Set(linesOf(stdout).map((line) => Number.parseInt(line, 10)));
      left = left.filter((no) => !answered.has(no));
    }
  }
  await Promise.all([1, 2, 3].map(lane));
  await restarted;
  expect(kills).toBeGreaterThanOrEqual(server ? 2 : 6);
  return [...heard].sort();
}

describeOn(['SQLite', 'Postgres', 'postgres.js', 'postgres.js 3', 'MySQL'], (kind) => {
  const victims = kind.dialect === 'sqlite' ? ['workers are'] : ['workers are', 'the database is'];
  // A worker's death is the same to every driver.
  if (kind.name.startsWith('postgres.js')) victims.shift();
  test.for(victims)(
    '2,000 orders leave 2,000 rows, each as it was acknowledged, when %s killed',
    TIMEOUT,
    async (victim) => {
      const { sql, url } = await kind.fresh();
      await sql.run('CREATE TABLE orders (no VARCHAR(9), receipt VARCHAR(36))');
      const heard = await placeUnderFire({ url }, victim === 'workers are' ? undefined : kind.server);
      const rows = (await sql.rows('SELECT * FROM orders')).map(({ no, receipt }) => `${no} ${receipt}`);
      expect(rows).toHaveLength(2000);
      expect(heard).toEqual(rows.sort());
    },
  );
});

describeWith(['redis-server'], 'Redis', () => {
  test.for(['workers are', 'the database is'])(
    'no order runs twice, and no result is lost, when %s killed',
    TIMEOUT,
    async (victim) => {
      const server = await startRedis();
      onTestFinished(() => server.stop());
      const effectsPath = scratch('effects');
      const heard = await placeUnderFire(
        { url: server.url, effectsPath },
        victim === 'workers are' ? undefined : server,
      );
      const effects = linesOf(readFileSync(effectsPath, 'utf8'));
      const results = heard.filter((line) => !line.endsWith('unknown'));
      expect(new Set(effects.map((line) => line.split(' ')[0])).size).toBe(effects.length);
      expect(new Set(effects).size).toBe(new Set([...effects, ...results]).size);
      expect(results.length).toBeGreaterThan(victim === 'workers are' ? 1700 : 1999);

      const again = launchScript('test/transactions/order-worker.ts', [
        JSON.stringify({ url: server.url, effectsPath, orders: ORDERS }),
      ]);
      const replayed = new Set(linesOf((await again.exited).stdout));
      expect(results.filter((line) => !replayed.has(line))).toEqual([]);
    },
  );
});
