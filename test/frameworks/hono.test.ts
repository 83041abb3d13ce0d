import { Agent } from 'node:http';
import { createAdaptorServer } from '@hono/node-server';
import { Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { compress } from 'hono/compress';
import { cors } from 'hono/cors';
import { validator } from 'hono/validator';
import { expect, onTestFinished, test, vi } from 'vitest';
import { idempotency } from '../../src/frameworks/hono/index.js';
import { listen } from '../support/api.js';
import { testOptions } from '../support/apps.js';
import { expectProblem, send } from '../support/client.js';
import { expectLayersToHold, expectUploadToReplay, REPORT } from '../support/layers.js';

async function start(stack, handler) {
  const app = new Hono().post('/orders', ...stack(idempotency((await testOptions()).options)), handler);
  return listen(createAdaptorServer({ fetch: app.fetch }));
}

const layers = () => [cors({ origin: (origin) => origin }), compress(), validator('json', (value) => value)];

test.for(['before', 'after'])('works %s CORS, compression and a validator', async (place) => {
  const stack = (ours) => (place === 'before' ? [ours, ...layers()] : [...layers(), ours]);
  const url = await start(stack, (context) => context.json(REPORT));
  await expectLayersToHold(url, { corsIsOuter: place === 'after' });
});

test.for([
  ['before a form is read', (ours) => [ours]],
  ['after a form is validated', (ours) => [validator('form', (value) => value), ours]],
  ['after parseBody', (ours) => [(context, next) => context.req.parseBody().then(next), ours]],
  ['after formData', (ours) => [(context, next) => context.req.formData().then(next), ours]],
])('an upload is replayed %s', async ([, stack]) => {
  const echo = async (context) => context.text(await (await context.req.formData()).get('file').text());
  await expectUploadToReplay(await start(stack, echo));
});

test.for([
  ['as text', (raw) => raw.text()],
  ['as a stream', (raw) => new Response(raw.body).text()],
  ['through a clone', (raw) => raw.clone().text()],
  ['through a new request', (raw) => new Request(raw).text()],
])('the handler can still read the raw request %s, again and again on one connection', async ([, read]) => {
  const url = await start(
    (ours) => [ours],
    async (context) => context.text(await read(context.req.raw), 201),
  );
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  for (const [key, body] of ['é', 'x'.repeat(1e6), '', 'y'].entries())
    for (const replayed of [false, true])
      expect(await send(url, { key, body, agent, chunked: key === 3 })).toMatchObject({
        text: body,
        replayed,
      });
});

test('a request that an outer layer has replaced counts by its new body', async () => {
  let amount = 0;
  const rewrite = (context, next) => {
    context.req.raw = new Request(context.req.url, {
      method: 'POST',
      headers: context.req.raw.headers,
      body: `${++amount}`,
    });
    return next();
  };
  const url = await start(
    (ours) => [rewrite, ours],
    async (context) => context.text(await context.req.text()),
  );
  expect((await send(url, { key: 'k' })).text).toBe('1');
  expectProblem(await send(url, { key: 'k' }), 422, 'key-reused', 'unknown');
});

test.for([
  ['a limit on its size', bodyLimit({ maxSize: 1e6 })],
  ['a look at its stream', (context, next) => context.req.raw.body && next()],
])('a body is whole after %s', async ([, layer]) => {
  const url = await start(
    (ours) => [layer, ours],
    async (context) => context.text(await context.req.text()),
  );
  const body = 'x'.repeat(200_000);
  expect((await send(url, { key: 'k', body, chunked: true })).text).toBe(body);
  expectProblem(await send(url, { key: 'k', body: `y${body.slice(1)}` }), 422, 'key-reused', 'unknown');
});

test('an answer made from a string is replayed, and one over the limit is sent but not kept', async () => {
  const url = await start(
    (ours) => [ours],
    async (context) => context.text('é'.repeat(await context.req.json()), 201),
  );
  for (const replayed of [false, true]) {
    const answer = await send(url, { key: 'small', body: '2' });
    expect(answer).toMatchObject({ status: 201, text: 'éé', replayed });
    expect(answer.headers['content-type']).toMatch(/^text\/plain/);
  }
  const large = { key: 'large', body: '5300000' };
  expect((await send(url, large)).bytes.length).toBe(10_600_000);
  expectProblem(await send(url, large), 410, 'result-not-kept', 'applied');
});

test('a keyed JSON request builds no stream, which would take most of its time', async () => {
  const url = await start(
    (ours) => [ours],
    async (context) => context.json(await context.req.json(), 201),
  );
  const getReader = vi.spyOn(ReadableStream.prototype, 'getReader');
  onTestFinished(() => getReader.mockRestore());
  expect(await send(url, { key: 'k' })).toMatchObject({ status: 201, text: '{"amount":100}' });
  expect(getReader).not.toHaveBeenCalled();
});

test("a body that was read past Hono's cache is an error", async () => {
  const url = await start(
    (ours) => [(context, next) => context.req.raw.text().then(next), ours],
    (context) => context.text('ran'),
  );
  expectProblem(await send(url, { key: 'k' }), 500, 'misconfigured', 'unknown');
});
