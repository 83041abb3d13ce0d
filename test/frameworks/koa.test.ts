import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { bodyParser } from '@koa/bodyparser';
import cors from '@koa/cors';
import Koa from 'koa';
import compress from 'koa-compress';
import { expect, test } from 'vitest';
import { idempotency } from '../../src/frameworks/koa/index.js';
import { listen } from '../support/api.js';
import { testOptions } from '../support/apps.js';
import { send } from '../support/client.js';
import { expectLayersToHold, REPORT } from '../support/layers.js';
import { serverOf } from './apps/koa.js';

async function start(stack, handler) {
  const app = Object.assign(new Koa(), { silent: true });
  for (const layer of stack(idempotency((await testOptions()).options))) app.use(layer);
  return listen(serverOf(app.use(handler)));
}

async function envelope(context, next) {
  await next();
  context.body = { data: context.body };
}

test.for([
  [
    'before',
    (ours) => [
      ours,
      cors({ origin: (context) => context.get('origin') }),
      compress(),
      envelope,
      bodyParser(),
    ],
  ],
  [
    'after',
    (ours) => [
      cors({ origin: (context) => context.get('origin') }),
      compress(),
      envelope,
      bodyParser(),
      ours,
    ],
  ],
])('works %s CORS, compression, an envelope and the parser', async ([place, stack]) => {
  const url = await start(stack, (context) => void (context.body = REPORT));
  await expectLayersToHold(url, { corsIsOuter: place === 'after', expected: { data: REPORT } });
});

test("what Koa's own error handler answers is recorded, frees the key or is unknown, by its status", async () => {
  const runs = [];
  const url = await start(
    (ours) => [ours],
    (context) => {
      runs.push(context.get('idempotency-key'));
      context.throw(Number(runs.at(-1)));
    },
  );
  for (const key of [404, 404, 425, 425, 500, 500]) expect((await send(url, { key })).status).toBe(key);
  expect(runs).toEqual(['404', '425', '425', '500']);
});

test('a hang-up in the middle of a streamed answer does not lose it', async () => {
  const hangUp = new AbortController();
  async function* parts() {
    yield 'first ';
    hangUp.abort();
    await sleep(100);
    yield 'last';
  }
  const url = await start(
    (ours) => [ours],
    (context) => void (context.body = Readable.from(parts())),
  );
  await send(url, { key: 'k', signal: hangUp.signal }).catch(() => {});
  await expect.poll(() => send(url, { key: 'k' })).toMatchObject({ text: 'first last', replayed: true });
});
