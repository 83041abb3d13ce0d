import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { gunzipSync } from 'node:zlib';
import axios from 'axios';
import compression from 'compression';
import cors from 'cors';
import express5 from 'express';
import express4 from 'express4';
import multer from 'multer';
import { describe, expect, test } from 'vitest';
import { createFetch, outcomeOf } from '../../src/fetch/index.js';
import { idempotency, operationOf, transactionOf } from '../../src/frameworks/express/index.js';
import { listen, startApi } from '../support/api.js';
import { hangUpDuring, testOptions } from '../support/apps.js';
import { expectProblem, send } from '../support/client.js';
import { gate } from '../support/gate.js';
import { expectLayersToHold, expectUploadToReplay, REPORT } from '../support/layers.js';
import { all, testLedger } from '../support/ledger.js';
import { scratch } from '../support/scratch.js';

describe.for([
  ['Express 5', express5],
  ['Express 4', express4],
])('%s', ([, express]) => {
  /** `stack` gives the middleware in its order, given ours. */
  async function start(stack = (ours) => [ours], own = {}) {
    const { options, ...rest } = await testOptions(own);
    const app = { ...rest, runs: 0, handle: ({ response }) => response.json(REPORT) };
    const handler = (request, response, next) => {
      app.runs++;
      void Promise.resolve(app.handle({ request, response })).catch(next);
    };
    app.server = createServer(
      express()
        .set('env', 'test')
        .use(stack(idempotency(options)))
        .post('/orders', handler),
    );
    return Object.assign(app, { url: await listen(app.server) });
  }

  function fileOf(bytes) {
    const path = scratch('receipt.pdf');
    writeFileSync(path, bytes);
    return path;
  }

  test.for([
    ['before', (ours) => [ours, compression(), cors({ origin: true }), express.json()]],
    ['after', (ours) => [compression(), cors({ origin: true }), express.json(), ours]],
  ])('works %s compression, CORS and the parser', async ([place, stack]) => {
    const app = await start(stack);
    await expectLayersToHold(app.url, { corsIsOuter: place === 'after' });
    expect(app.runs).toBe(1);
  });

  test.for(['before', 'after'])('works %s an upload is moved to disk', async (place) => {
    const upload = multer({ dest: scratch() }).single('file');
    const app = await start((ours) => (place === 'before' ? [ours, upload] : [upload, ours]));
    app.handle = ({ request, response }) => response.end(readFileSync(request.file.path));
    await expectUploadToReplay(app.url);
    expect(app.runs).toBe(1);
  });

  test('every way to answer gives what it gives without the middleware, twice', async () => {
    const file = fileOf(randomBytes(400_000));
    const ways = [
      (response) => response.status(201).json({ name: 'é' }),
      (response) => response.sendStatus(204),
      (response) => response.redirect(303, '/orders/1'),
      (response) => response.sendFile(file),
      (response) => response.download(file, 'reçu.pdf'),
      (response) => response.end('e9', 'hex'),
      (response) => response.end(new Uint8Array([1, 2, 3]).subarray(1), () => {}),
      (response) => response.writeHead(202, 'Taken', ['Link', '</a>']).end(),
      (response) => (
        response.flushHeaders(), response.write('a'), response.end(String(response.headersSent))
      ),
      (response) => void Readable.from(['a', 'b']).pipe(response),
      (response) => pipeline(Readable.from(['a', 'b']), response),
      (response) => {
        const buffer = Buffer.from('a');
        response.write(buffer, () => response.end(buffer.fill('b')));
      },
    ];
    const app = await start();
    const seen = ({ status, bytes, headers }) => ({
      status,
      body: bytes.toString('base64'),
      headers: ['content-type', 'location', 'link', 'etag'].map((name) => headers[name]),
      isAttachment: headers['content-disposition']?.startsWith('attachment'),
    });
    for (const [key, way] of ways.entries()) {
      app.handle = ({ response }) => way(response);
      const bare = seen(await send(app.url));
      for (let tries = 0; tries < 2; tries++) expect(seen(await send(app.url, { key }))).toEqual(bare);
    }
    expect(app.runs).toBe(2 * ways.length);
  });

  test('a file that is sent after the client has gone is recorded', async () => {
    const bytes = randomBytes(400_000);
    const file = fileOf(bytes);
    const app = await start();
    await hangUpDuring(app, ({ response }) => response.sendFile(file));
    await expect.poll(async () => (await send(app.url, { key: 'k' })).bytes.equals(bytes)).toBe(true);
    expect(app.runs).toBe(1);
  });

  test('a body that is parsed after the client has gone is still there', async () => {
    const slow = { url: '', handle: undefined };
    const wait = (_request, _response, next) => slow.handle().then(() => next());
    const app = await start((ours) => [ours, wait, express.json()]);
    app.handle = ({ request, response }) => response.json(request.body);
    await hangUpDuring(Object.assign(slow, { url: app.url, server: app.server }), () => {});
    await expect
      .poll(() => send(app.url, { key: 'k' }))
      .toMatchObject({ text: '{"amount":100}', replayed: true });
  });

  test('a client that goes while its key is being claimed leaves the key free', async () => {
    const { ledger, link, store, batches } = await testLedger();
    const app = await start((ours) => [ours, express.json()], { ledger });
    const claiming = { url: app.url, server: app.server, handle: undefined };
    link.write = (writes) => (batches.length === 1 ? claiming.handle(writes) : store.write(writes));
    await hangUpDuring(claiming, (writes) => store.write(writes));
    await expect.poll(() => batches.flat().map(({ type }) => type)).toContain('remove');
    expect([app.runs, await all(ledger.list())]).toEqual([0, []]);
  });

  test('a throw in the middle of an answer is unknown at once', async () => {
    const app = await start();
    app.handle = ({ response }) => {
      response.write('half');
      throw new Error('mailer down');
    };
    await send(app.url, { key: 'k' }).catch(() => {});
    await expect.poll(() => send(app.url, { key: 'k' })).toMatchObject({ status: 500, outcome: 'unknown' });
    expect(app.runs).toBe(1);
  });

  test('a large answer that an inner layer compresses streams through whole', async () => {
    const chunks = Array.from({ length: 12 }, () => randomBytes(2 ** 20));
    const app = await start((ours) => [ours, compression({ level: 1, filter: () => true })]);
    const finished = gate();
    app.handle = ({ response }) => pipeline(Readable.from(chunks), response).then(finished.open);
    const { bytes } = await send(app.url, { key: 'k', headers: { 'accept-encoding': 'gzip' } });
    expect(gunzipSync(bytes).equals(Buffer.concat(chunks))).toBe(true);
    await finished.opened;
  });

  test('used twice on one request, it says so and leaves the key free', async () => {
    const app = await start((ours) => [ours, ours]);
    expectProblem(await send(app.url, { key: 'k' }), 500, 'misconfigured', 'not-applied');
    expect([app.runs, await all(app.ledger.list())]).toEqual([0, []]);
    expect(app.errors[0].message).toContain('met this request twice');
  });

  test('a request with no key has no operation, and a plain route no transaction', async () => {
    const app = await start();
    app.handle = ({ request, response }) => {
      expect(() => transactionOf(request, app.ledger)).toThrow('has no transaction');
      response.send(operationOf(request)?.key ?? 'none');
    };
    expect([(await send(app.url)).text, (await send(app.url, { key: 'k' })).text]).toEqual(['none', 'k']);
  });

  test("on a router's route, it sees the whole path and the route's parameters", async () => {
    const { options, ledger } = await testOptions({ kind: 'refund', key: { param: 'id' } });
    const router = express
      .Router()
      .post('/:id', idempotency(options), (_request, response) => response.end());
    const url = await listen(createServer(express().use(['/eu', '/us'], router)));
    await send(url, { path: '/eu/7' });
    expectProblem(await send(url, { path: '/us/7' }), 422, 'key-reused', 'unknown');
    expect(await all(ledger.list())).toMatchObject([{ key: '7', front: { http: { path: '/eu/7' } } }]);
  });
});

test.for(['a route', 'app.use'])(
  "another service's refusal, thrown from %s after the write, never frees the key",
  async (place) => {
    const marks = { 'retry-after': '1', 'www-authenticate': 'Bearer', 'idempotency-outcome': 'not-applied' };
    const other = await startApi((response, _order, { url }) =>
      response.writeHead(Number(url.slice(1)), marks).end(),
    );
    const app = express5()
      .set('env', 'test')
      .use(idempotency((await testOptions()).options));
    const handler = async (request) => {
      // Express answers with an error's `status` and `headers`, and the errors of SDKs have both.
      await axios.post(`${other.url}${request.path}`, {}, { proxy: false }).catch((error) => {
        throw Object.assign(error, { headers: marks });
      });
    };
    const url = await listen(
      createServer(place === 'a route' ? app.post('/:status', handler) : app.use(handler)),
    );
    for (const status of [401, 429]) {
      const response = await createFetch({ idempotencyKeys: true })(`${url}/${status}`, { method: 'POST' });
      expect([response.status, outcomeOf(response)]).toEqual([status, 'unknown']);
    }
    expect(other.effects).toHaveLength(2);
  },
);

test.for([
  ['Express 5', express5],
  ['Express 4', express4],
])(
  "%s: an error handler that passes on another service's refusal frees no key, wherever it stands",
  async ([, express]) => {
    const runs = [];
    const handler = (request) => {
      runs.push(request.originalUrl);
      throw Object.assign(new Error('slow down'), {
        response: { status: 429, headers: { 'retry-after': '1' } },
      });
    };
    const relay = ({ response: { status, headers } }, _request, response, _next) =>
      response.status(status).set(headers).end();
    const app = express()
      .use(idempotency((await testOptions()).options))
      .post('/route', handler, relay)
      .use('/router', express.Router().use(handler, relay))
      .use('/mounted', express().post('/', handler).use(relay))
      .use('/app', handler)
      .use(relay);
    const url = await listen(createServer(app));
    const paths = ['/route', '/router', '/mounted', '/app'];
    for (const path of [...paths, ...paths])
      expect(await send(url, { key: path, path })).toMatchObject({ status: 429, outcome: 'unknown' });
    expect(runs).toEqual(paths);
  },
);
