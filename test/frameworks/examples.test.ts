import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { send } from '../support/client.js';
import { describeOn } from '../support/databases.js';
import { launch, launchScript, ROOT } from '../support/processes.js';
import { scratch } from '../support/scratch.js';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');

async function start(name, ...args) {
  const env = { TSX_TSCONFIG_PATH: 'examples/tsconfig.json', LEDGER_FILE: scratch('ledger.db') };
  const [, url] = await launchScript(`examples/middleware/${name}.ts`, args, { env }).printed(
    /POST to (\S+)\/orders/,
  );
  return (token, more = {}) => send(url, { key: 'k', headers: { authorization: token }, ...more });
}

test("each paragraph of the manual's snippets is from an example", () => {
  const examples = readdirSync(join(ROOT, 'examples/middleware')).map((file) =>
    read(`examples/middleware/${file}`),
  );
  const snippets = [...read('docs/middleware.md').matchAll(/```ts\n(.*?)```/gs)].map(([, code]) =>
    code.split('\n\n'),
  );
  expect(snippets.length).toBeGreaterThanOrEqual(10);
  const strays = snippets.filter(
    (parts) => !examples.some((code) => parts.every((part) => code.includes(part))),
  );
  expect(strays).toEqual([]);
});

test.for(['express', 'fastify', 'hono', 'koa', 'nestjs', 'node', 'web', 'routes'])(
  'the %s example places one order for each account',
  async (name) => {
    const post = await start(name);
    const responses = [await post('first'), await post('first'), await post('second')];
    expect(responses.map(({ status, text }) => [status, JSON.parse(text)])).toEqual(
      [1, 1, 2].map((id) => [201, { id, order: { amount: 100 } }]),
    );
  },
);

describeOn(['Postgres'], (kind) => {
  test('the transactions example commits one order, and one declined payment', async () => {
    const db = await kind.fresh();
    const post = await start('transactions', db.url);
    for (const replayed of [false, true]) {
      expect(await post('first')).toMatchObject({ status: 201, replayed });
      expect(await post('first', { key: 'l', path: '/payments' })).toMatchObject({ status: 402, replayed });
    }
    expect([await db.count('orders'), await db.count('payments')]).toEqual([1, 1]);
  });
});

test('the checkout example places one order, and pays and ships it once', async () => {
  const { stdout, code } = await launchScript('examples/checkout.ts').exited;
  expect([code, ...stdout.trim().split('\n')]).toEqual([
    0,
    'Click: 201 {"id":1,"cents":4200,"status":"PENDING"}',
    'Click: 201 {"id":1,"cents":4200,"status":"PENDING"}, replayed',
    'Callback: 200 {"result":"advanced"}',
    'Callback: 200 {"result":"advanced"}, replayed',
    'Callback: 200 {"result":"advanced"}, replayed',
    'orders: [{"id":1,"cents":4200,"status":"PAID"}]',
    'shipments: [{"order_id":1}]',
  ]);
});

test('only the adapter for NestJS loads its framework', async () => {
  const hook = `export function resolve(name, context, next) {
    if (/^(express|fastify|hono|koa|rxjs|@nestjs)\\b/.test(name)) throw new Error('loads ' + name);
    return next(name, context);
  }`;
  const script = `(await import('node:module')).register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hook)}`)});
    for (const path of ['', '/express', '/fastify', '/hono', '/koa', '/node', '/web', '/nestjs'])
      await import('retrysafe' + path).catch(() => console.log(path));`;
  const { stdout } = await launch(process.execPath, ['--input-type=module', '-e', script]).exited;
  expect(stdout).toBe('/nestjs\n');
});
