import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { startApi } from '../support/api.js';
import { startGateway } from '../support/cli.js';
import { send } from '../support/client.js';
import { describeOn } from '../support/databases.js';
import { startNginx } from '../support/nginx.js';
import { ROOT } from '../support/processes.js';
import { describeWith } from '../support/programs.js';

describeOn(['Postgres'], (kind) =>
  describeWith(['nginx'], "the manual's nginx set-up", () => {
    test('two gateways run each order once, while one is stopped for an upgrade', async () => {
      const [api, store] = [await startApi(), await kind.server.createDatabase()];
      const gateways = await Promise.all([1, 2].map(() => startGateway(api.url, [], { store })));
      const [first, second] = gateways.map((gateway) => new URL(gateway.url).port);
      const url = await startNginx((port) =>
        readFileSync(`${ROOT}/examples/nginx.conf`, 'utf8').replace(
          /808\d/g,
          (example) => ({ 8080: port, 8081: first, 8082: second })[example],
        ),
      );

      let stopped: Promise<{ code: number }>;
      async function client() {
        for (let order = 0; order < 100; order++) {
          if (order === 50) stopped ??= gateways[0].kill('SIGTERM');
          await expect.poll(async () => (await send(url, { key: `order-${order}` })).status).toBe(201);
        }
      }
      await Promise.all([client(), client(), client()]);
      const keys = api.effects
        .filter(({ method }) => method === 'POST')
        .map(({ headers }) => headers['idempotency-key']);
      expect([keys.length, new Set(keys).size, (await stopped).code]).toEqual([100, 100, 0]);
    });
  }),
);
