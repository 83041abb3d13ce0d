import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, get, request } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { connect } from 'node:net';
import { buffer, text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { created, listen, serve, startApi } from '../support/api.js';
import { certificate } from '../support/certificate.js';
import { listOps, startGateway } from '../support/cli.js';
import { expectProblem, send } from '../support/client.js';
import { gate } from '../support/gate.js';

test.for([undefined, 'k'])(
  'with key %s, end-to-end headers pass and those of the hop do not',
  async (key) => {
    const disposition = 'attachment; filename="caf\xe9.pdf"';
    const api = await startApi((response) => {
      const head = `X-Mixed-Case: 1\r\nConnection: X-Hop\r\nX-Hop: 1\r\nContent-Length: 2\r\nContent-Disposition: ${disposition}`;
      response.socket.end(
        `HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\n${head}\r\n\r\nok`,
        'latin1',
      );
    });
    const { url } = await startGateway(`${api.url}/v1/`);
    const headers = {
      Host: 'shop.test',
      'X-Twice': ['1', '2'],
      Connection: 'close, X-Hop',
      'X-Hop': '1',
      TE: 'trailers',
      Expect: '100-continue',
      'X-Forwarded-For': '192.0.2.1',
      'Retrysafe-Attempt-Id': 'chosen by the client',
    };
    const response = await send(url, { key, headers, path: '/a%2Fb/../c?x=%20+', chunked: true });

    const [seen] = api.effects;
    expect([seen.url, seen.body.toString()]).toEqual(['/v1/a%2Fb/../c?x=%20+', '{"amount":100}']);
    expect(seen.headers).toMatchObject({
      host: 'shop.test',
      'x-twice': '1, 2',
      'x-forwarded-for': '192.0.2.1, 127.0.0.1',
      'x-forwarded-host': 'shop.test',
      'x-forwarded-proto': 'http',
      via: '1.1 retrysafe',
    });
    expect(seen.rawHeaders.join()).not.toMatch(/x-hop|trailers|100-continue|chosen by/i);
    expect(response).toMatchObject({
      status: 200,
      text: 'ok',
      headers: { 'content-disposition': disposition },
    });
    expect(response.rawHeaders).toContain('X-Mixed-Case');
    expect(response.rawHeaders).not.toContain('X-Hop');
  },
);

test('an upload with no key reaches the upstream while it is still being sent, at any size', async () => {
  const begun = gate();
  const upstream = await serve((incoming, response) => {
    incoming.once('data', begun.open);
    let bytes = 0;
    incoming.on('data', (chunk) => (bytes += chunk.length)).on('end', () => response.end(String(bytes)));
  });
  const upload = request((await startGateway(upstream)).url, { method: 'POST' });
  upload.write('x');
  await begun.opened;
  const [response] = await once(upload.end(Buffer.alloc(50 * 2 ** 20)), 'response');
  expect(await text(response)).toBe(String(50 * 2 ** 20 + 1));
});

test.for([undefined, 'k'])(
  'with key %s, a slow client gets all of a large answer that ends in a close',
  async (key) => {
    const bytes = randomBytes(24 * 2 ** 20);
    const api = await startApi((response) =>
      response.writeHead(200, { connection: 'close', 'content-length': bytes.length }).end(bytes),
    );
    const { url } = await startGateway(api.url);
    const [response] = await once(
      request(url, { method: 'POST', headers: key ? { 'idempotency-key': key } : {} }).end(),
      'response',
    );
    await sleep(300);
    expect((await buffer(response)).equals(bytes)).toBe(true);
  },
);

test('events stream as they come, a hang-up reaches the upstream, and a shutdown does not wait for them', async () => {
  const streams = [];
  const upstream = await serve((_request, response) => {
    streams.push(response);
    response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
  });
  const gateway = await startGateway(upstream, ['--upstream-timeout', '5m']);
  const [first] = await once(get(gateway.url), 'response');
  streams[0].write('data: 1\n\n');
  expect(String(await once(first, 'data'))).toBe('data: 1\n\n');
  first.destroy();
  await once(streams[0], 'close');

  const [second] = await once(get(gateway.url), 'response');
  second.on('error', () => {});
  expect(await gateway.kill('SIGTERM')).toMatchObject({ code: 0 });
});

test('an answer that breaks off is not passed on as whole', async () => {
  const api = await startApi((response) => response.write('half', () => response.destroy()));
  await expect(send((await startGateway(api.url)).url, { method: 'GET' })).rejects.toThrow(/aborted|hang up/);
});

test('a WebSocket is tunnelled, and a refused handshake is passed on', async () => {
  const server = createServer();
  new WebSocketServer({ server, path: '/live' }).on('connection', (socket) => {
    socket.on('message', (message) => socket.send(`echo ${message}`)).send('hello');
  });
  const gateway = await startGateway(await listen(server), ['--upstream-timeout', '5m']);
  const socket = new WebSocket(`${gateway.url}/live`);
  expect(String((await once(socket, 'message'))[0])).toBe('hello');
  socket.send('order');
  expect(String((await once(socket, 'message'))[0])).toBe('echo order');
  await expect(once(new WebSocket(`${gateway.url}/other`), 'open')).rejects.toThrow('400');
  expect(await gateway.kill('SIGTERM')).toMatchObject({ code: 0 });
});

test('a POST that offers an upgrade to h2c is protected like any other', async () => {
  const api = await startApi();
  const { url } = await startGateway(api.url);
  const headers = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': 'AAMAAABk' };
  await send(url, { key: 'k', headers });
  expect(await send(url, { key: 'k', headers })).toMatchObject({ status: 201, replayed: true });
  expect(api.effects.map(({ body }) => String(body))).toEqual(['{"amount":100}']);
});

test('an HTTPS upstream gets its own Host, and an untrusted one gets nothing', async () => {
  const tls = certificate();
  const hosts = [];
  const server = createHttpsServer(tls, (incoming, response) =>
    response.end(String(hosts.push(incoming.headers.host))),
  );
  const upstream = (await listen(server)).replace('http:', 'https:');
  const order = { key: 'k', headers: { host: 'shop.test' } };
  expectProblem(await send((await startGateway(upstream)).url, order), 502, 'unavailable', 'not-applied');
  for (const flags of [[], ['--host-header', 'client']]) {
    const { url } = await startGateway(upstream, flags, { env: { NODE_EXTRA_CA_CERTS: tls.path } });
    expect(await send(url, order)).toMatchObject({ status: 200 });
  }
  expect(hosts).toEqual([new URL(upstream).host, 'shop.test']);
});

test('a target that names another server still goes to the upstream', async () => {
  const [api, other] = [await startApi(), await startApi()];
  await send((await startGateway(api.url)).url, { path: `${other.url}/orders?a=1` });
  expect([api.effects.map(({ url }) => url), other.effects]).toEqual([['/orders?a=1'], []]);
});

test('a body that does not parse, or nests too deep, is compared as bytes and left to the upstream', async () => {
  const api = await startApi();
  const { url } = await startGateway(api.url);
  const bodies = ['{"a":', '{"a":1,"a":2}', `${'['.repeat(200_000)}${']'.repeat(200_000)}`];
  for (const [key, body] of bodies.entries()) {
    await send(url, { key, body });
    expect(await send(url, { key, body })).toMatchObject({ replayed: true });
    expectProblem(await send(url, { key, body: `${body} ` }), 422, 'key-reused', 'unknown');
  }
  expect(api.effects.map(({ body }) => String(body))).toEqual(bodies);
});

test('a keyed request that is cut off claims nothing and sends nothing', async () => {
  const api = await startApi();
  const { url, store } = await startGateway(api.url);
  const socket = connect(new URL(url).port, '127.0.0.1').resume();
  await once(
    socket.end('POST /orders HTTP/1.1\r\nHost: a\r\nIdempotency-Key: cut\r\nContent-Length: 9\r\n\r\n{'),
    'close',
  );
  await send(url, { key: 'whole' });
  expect([await listOps(store), api.effects.length]).toMatchObject([[{ key: 'whole' }], 1]);
});

test('the upstream is offered only the encodings that a replay could undo', async () => {
  const api = await startApi();
  await send((await startGateway(api.url)).url, {
    key: 'k',
    headers: { 'accept-encoding': 'zstd, gzip;q=0.8, br' },
  });
  expect(api.effects[0].headers['accept-encoding']).toBe('gzip;q=0.8, br');
});

test('a 304 that states a length passes through, and its connection lives on', async () => {
  const api = await startApi((response) =>
    response.writeHead(304, { 'content-length': 12, etag: '"1"' }).end(),
  );
  const { url } = await startGateway(api.url);
  expect(await send(url, { method: 'GET' })).toMatchObject({ status: 304, headers: { etag: '"1"' } });
});

test.for([
  ['at once', (text) => [text]],
  ['a byte at a time', (text) => [...text]],
])('an unasked 100 Continue that comes %s is passed over', async ([, split]) => {
  const body = 'HTTP/1.1 100 Continue\r\n\r\n';
  const interim = `${body}HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n${body}`;
  const api = await startApi(async ({ socket }) => {
    for (const piece of split(`${interim}HTTP/1.1 201 Created\r\nConnection: close\r\n\r\n${body}`)) {
      socket.write(piece);
      await sleep(1);
    }
    socket.end();
  });
  const { url } = await startGateway(api.url);
  for (const key of ['k', 'k', undefined])
    expect(await send(url, { key })).toMatchObject({ status: 201, text: body });
  expect(api.effects).toHaveLength(2);
});

test('an unasked 100 Continue is passed over on a reused connection too', async () => {
  const api = await startApi((response, order) => (response.writeContinue(), created(response, order)));
  let connections = 0;
  api.server.on('connection', () => connections++);
  const { url } = await startGateway(api.url);
  for (const key of [1, 2, 3]) expect((await send(url, { key })).text).toBe(`{"order":${key}}`);
  expect(connections).toBeLessThan(3);
});
