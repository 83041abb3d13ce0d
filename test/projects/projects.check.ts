// Installs the packed tarball in each of these small projects, outside the repository, and uses it as its users would.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { freePort, startApi } from '../support/api.js';
import { send } from '../support/client.js';
import { describeOn } from '../support/databases.js';
import { launch, ROOT } from '../support/processes.js';

const QUIET = {
  DO_NOT_TRACK: '1',
  NEXT_TELEMETRY_DISABLED: '1',
  NEXT_IGNORE_INCORRECT_LOCKFILE: '1',
  DENO_NO_UPDATE_CHECK: '1',
};
const folder = mkdtempSync(join(tmpdir(), 'retrysafe-projects-'));
let tarball: string;

const npm = (cwd, ...args) => execFileSync('npm', [...args, '--silent'], { cwd, encoding: 'utf8' }).trim();

beforeAll(() => void (tarball = join(folder, npm(ROOT, 'pack', '--pack-destination', folder))));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

/** Installs a project before the tests of this suite. `start` launches one of its programs, and `run` expects it to succeed. */
function project(name: string) {
  const cwd = join(folder, name);
  beforeAll(() => {
    cpSync(join(import.meta.dirname, name), cwd, { recursive: true });
    npm(cwd, 'install', '--no-save', '--no-audit', '--no-fund', tarball);
  });
  const start = ([program, ...args], env = {}) =>
    launch(join(cwd, 'node_modules/.bin', program), args, {
      cwd,
      env: { ...QUIET, ...env },
      endWith: 'SIGTERM',
    });
  const run = async (command, env?) => {
    const { code, stdout, stderr } = await start(command, env).exited;
    expect(code, stdout + stderr).toBe(0);
    return stdout;
  };
  return { cwd, start, run };
}

/** Launches a server on a free port, and resolves to a function that posts to it. */
async function serve(startOn: (port: number) => unknown) {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  startOn(port);
  await expect.poll(() => send(url, { method: 'GET', path: '/none' })).toMatchObject({ status: 404 });
  return Object.assign((path, key, body) => send(url, { path, key, body: JSON.stringify(body) }), { url });
}

describe('Jest, with the settings of a new NestJS project', () => {
  const { cwd, run } = project('jest');
  beforeAll(() => cpSync(join(ROOT, 'examples/testing/orders.spec.ts'), join(cwd, 'src/orders.spec.ts')));
  test('its types check', () => run(['tsc']));
  test('as CommonJS', () => run(['jest']));
  test('as ES modules', () =>
    run(['jest', '-c', 'jest.esm.json'], { NODE_OPTIONS: '--experimental-vm-modules' }));
});

describe('Vitest', () => {
  const { cwd, run } = project('vitest');
  beforeAll(() =>
    cpSync(join(ROOT, 'examples/testing'), cwd, {
      recursive: true,
      filter: (path) => !path.includes('orders'),
    }),
  );
  test("with msw, fake timers and the manual's example", () => run(['vitest', 'run']));
});

describeOn(['Postgres'], ({ fresh }) => {
  async function freshShop() {
    const db = await fresh();
    await db.sql.run('CREATE TABLE orders (id serial PRIMARY KEY, item text NOT NULL)');
    return db;
  }

  describe('Next.js, with Drizzle on postgres.js', () => {
    const { start, run } = project('next');

    test('builds with no database, and then answers each retry as it did the first request', async () => {
      await run(['next', 'build'], { DATABASE_URL: `postgres://nobody@127.0.0.1:${await freePort()}/none` });
      const db = await freshShop();
      const post = await serve((port) =>
        start(['next', 'start', '-H', '127.0.0.1', '-p', port], { DATABASE_URL: db.url }),
      );

      for (const replayed of [false, true]) {
        const order = (key, body) => post('/api/orders', key, body);
        expect(await order('a', { item: 'tea' })).toMatchObject({ status: 201, replayed });
        const thanks = { status: 307, headers: { location: '/thanks;order=2' }, replayed };
        expect(await order('b', { item: 'jam', thanks: true })).toMatchObject(thanks);
        // A refusal rolls its transaction back, and leaves the key free.
        expect(await order('c', { item: 'unicorn' })).toMatchObject({ status: 404, replayed: false });

        expect(await post('/api/checkout', 'd', { item: 'unicorn' })).toMatchObject({
          status: 404,
          replayed,
        });
        const checkout = await post('/api/checkout', 'e', { item: 'tea' });
        expect(checkout).toMatchObject({ status: 307, headers: { location: '/thanks' }, replayed });
        if (!replayed) expect(checkout.headers['set-cookie'].join()).toContain('cart=empty');
      }
      expect(await db.sql.rows('SELECT item FROM orders ORDER BY id')).toEqual([
        { item: 'tea' },
        { item: 'jam' },
      ]);

      const cron = async () => (await send(post.url, { method: 'GET', path: '/api/cron' })).text;
      expect([await cron(), await cron()]).toEqual(['["shipped"]', '[]']);
    });
  });

  describe('other runtimes', () => {
    const { cwd, start, run } = project('runtimes');

    async function expectOneEffectForEachKey(startOn: (port: number, env) => unknown) {
      const db = await freshShop();
      const keys = new Set();
      const bank = await startApi((response, count, { headers }) => {
        keys.add(headers['idempotency-key']);
        return count === 1 ? response.destroy() : response.end();
      });
      const post = await serve((port) =>
        startOn(port, { DATABASE_URL: db.url, BANK_URL: bank.url, PORT: port }),
      );
      const racing = await Promise.all(
        Array.from({ length: 8 }, () => post('/orders', 'a', { item: 'tea' })),
      );
      expect(racing.filter(({ status, replayed }) => status === 201 && !replayed)).toHaveLength(1);
      expect(await post('/orders', 'a', { item: 'tea' })).toMatchObject({ text: '{"id":1}', replayed: true });
      for (const replayed of [false, true])
        expect(await post('/charges', 'b', 5)).toMatchObject({ text: '{"outcome":"applied"}', replayed });
      expect([await db.count('orders'), bank.effects.length, keys.size]).toEqual([1, 2, 1]);
      return post;
    }

    describe.for([
      ['Bun', ['bun', '--no-install']],
      ['Deno', ['deno', 'run', '--allow-all', '--cached-only']],
    ])('%s', ([name, command]) => {
      test('Hono, Postgres and the client', () =>
        expectOneEffectForEachKey((_port, env) => start([...command, 'server.js'], env)).then(() => {}));

      test('SQLite', async () => {
        for (const replayed of [false, true])
          expect(JSON.parse(await run([...command, 'sqlite.js', `${name}.db`]))).toEqual({
            value: 'charged',
            replayed,
          });
      });
    });

    test.for(['2025-08-15', '2026-12-01'])('workerd, with the compatibility date %s', async (date) => {
      execFileSync(process.execPath, ['bundle.js'], { cwd });
      const config = readFileSync(join(cwd, 'workerd.capnp'), 'utf8');
      writeFileSync(join(cwd, 'dated.capnp'), config.replace('COMPATIBILITY_DATE', date));
      const { url } = await expectOneEffectForEachKey((port, env) =>
        start(['workerd', 'serve', 'dated.capnp', `--socket-addr=http=127.0.0.1:${port}`], env),
      );
      const share = async () => (await send(url, { headers: { 'x-share-ledger': '1' } })).text;
      expect(await share()).toBe('open');
      for (let tries = 0; tries < 2; tries++) expect(await share()).toContain('inside the handler');
    });
  });
});
