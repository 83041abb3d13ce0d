import { spawnSync } from 'node:child_process';
import { expect, onTestFinished } from 'vitest';
import { freePort } from '../servers/server.js';
import { cli } from '../support/cli.js';
import { send } from '../support/client.js';
import { launch } from '../support/processes.js';
import { describeUnless } from '../support/programs.js';

/** Debian's own, which is the one that sees Debian's packages. */
const PYTHON = '/usr/bin/python3';

const SHOPS = {
  Django: {
    packages: 'python3-django python3-psycopg2 gunicorn',
    probe: [PYTHON, '-c', 'import django, psycopg2, gunicorn'],
    command: (port: number) =>
      `${PYTHON} -B -m gunicorn --bind 127.0.0.1:${port} --workers 2 --preload --pythonpath examples/deploy,test/deploy shop`.split(
        ' ',
      ),
  },
  PHP: {
    packages: 'php-cli php-pgsql php-sqlite3',
    probe: ['php', '-r', 'exit(count(array_diff(["pgsql", "sqlite"], PDO::getAvailableDrivers())));'],
    // With errors on display, PHP does not turn a fatal error into a 500 by itself.
    command: (port: number) => [
      'php',
      '-d',
      'display_errors=1',
      '-S',
      `127.0.0.1:${port}`,
      'test/deploy/shop.php',
    ],
  },
  Node: { command: (port: number) => [process.execPath, 'test/deploy/shop.js', String(port)] },
};

export function describeShop(name: 'Django' | 'PHP', body: () => void) {
  const [program, ...args] = SHOPS[name].probe;
  const isMissing = spawnSync(program, args).status !== 0;
  describeUnless(isMissing && `${name} not found. Run: apt-get install ${SHOPS[name].packages}`, name, body);
}

/** The sample shop on an empty database, until the test ends. */
export async function startShop(name: keyof typeof SHOPS, db, env = {}) {
  await db.sql.run('CREATE TABLE orders (reference text)');
  expect(await cli('migrate', '--store', db.url, '--part', 'receipts')).toMatchObject({ code: 0 });
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  let server: ReturnType<typeof launch> | undefined;

  async function start() {
    // In a process group of its own, so that one signal can reach the workers too.
    server = launch('setsid', SHOPS[name].command(port), {
      env: { DATABASE_URL: db.url, ...env },
    });
    // This runs before the hook of `launch`, which would wait for the workers.
    onTestFinished(() => stop('SIGKILL'));
    await expect.poll(async () => (await send(url, { method: 'GET', path: '/health' })).status).toBe(200);
  }

  /** SIGTERM asks the master to stop gracefully. SIGKILL ends every process at once. */
  async function stop(signal: 'SIGTERM' | 'SIGKILL') {
    if (!server) return;
    const { child, exited } = server;
    server = undefined;
    process.kill(signal === 'SIGKILL' ? -Number(child.pid) : child.pid, signal);
    await exited;
  }

  await start();
  const orders = async (): Promise<string[]> =>
    (await db.sql.rows('SELECT reference FROM orders')).map(({ reference }) => reference).sort();
  return {
    url,
    port,
    start,
    stop,
    orders,
    reload: () => server.child.kill('SIGHUP'),
    log: () => server.output.stderr,
  };
}
