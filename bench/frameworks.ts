import { postgresUrl } from './databases.js';
import type { Comparison, Side } from './harness.js';
import { postOrders, startServer } from './http-load.js';

const FRAMEWORKS = ['Express', 'Fastify', 'Hono', 'Koa', 'NestJS', 'node:http', 'Fetch handler'];

function onPostgres(name: string, rest: Partial<Comparison>): Comparison {
  const side =
    (library: string): Side =>
    async (defer) => {
      const url = await startServer(defer, 'servers/express-postgres.ts', library, await postgresUrl(defer));
      return postOrders(defer, url, 200);
    };
  return { name, ours: side('retrysafe'), peer: side('steadykey'), peerName: 'steadykey', ...rest };
}

function againstBare(framework: string, size: string, bytes: number, callers: number): Comparison {
  const side =
    (which: string): Side =>
    async (defer) =>
      postOrders(defer, await startServer(defer, 'servers/framework-app.ts', framework, which), bytes);
  const name = `Middleware: ${framework}, ${size}`;
  return { name, ours: side('protected'), peer: side('bare'), peerName: 'the same app, bare', callers };
}

export const frameworkComparisons = [
  onPostgres('Express on Postgres', {}),
  onPostgres('Express on Postgres, one caller', { callers: 1 }),
  ...FRAMEWORKS.flatMap((framework) => [
    againstBare(framework, '200 bytes', 200, 64),
    againstBare(framework, '1 MB', 1_000_000, 4),
  ]),
];
