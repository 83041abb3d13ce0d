import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { Agent } from 'node:http';
import { connect } from 'node:net';
import { brotliCompressSync, gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { created, startApi } from '../support/api.js';
import { listOps, startGateway } from '../support/cli.js';
import { expectProblem, send } from '../support/client.js';
import { peakMibOf } from '../support/processes.js';
import { describeWith } from '../support/programs.js';

const MIB = 2 ** 20;
const CAPPED = { env: { NODE_OPTIONS: '--max-old-space-size=96' } };
const BYTES = { 'content-type': 'application/octet-stream' };

/** A client that has sent `text`, and neither sends nor reads any more. */
async function stall(url, text) {
  const socket = connect(Number(new URL(url).port), '127.0.0.1').on('error', () => {});
  onTestFinished(() => void socket.destroy());
  await once(socket, 'connect');
  await new Promise((sent) => socket.write(text, sent));
  return socket;
}

const head = (key, length) =>
  `POST /orders HTTP/1.1\r\nHost: a\r\nIdempotency-Key: ${key}\r\nContent-Length: ${length}\r\n\r\n`;

test('past its requests in flight it sheds with 503, claims nothing, and still passes the rest through', async () => {
  const api = await startApi();
  const held = api.hold();
  const { url, store } = await startGateway(api.url, ['--max-requests', '64'], CAPPED);
  const answered = [];
  const calls = Array.from({ length: 640 }, (_, at) =>
    send(url, { key: `k${at}` }).then((response) => answered.push({ at, response })),
  );
  await expect.poll(() => [answered.length, api.effects.length]).toEqual([576, 64]);
  for (const { response } of answered) expectProblem(response, 503, 'unavailable', 'unknown');
  expect(await listOps(store)).toHaveLength(64);
  const read = send(url, { method: 'GET' });
  held.release();
  await Promise.all(calls);
  expect([(await read).status, (await send(url, { key: `k${answered[0].at}` })).status]).toEqual([201, 201]);
});

test.skipIf(process.platform !== 'linux')(
  'a gigabyte of bodies at once takes a bounded amount of memory',
  async () => {
    const api = await startApi();
    const held = api.hold();
    const { url, child } = await startGateway(api.url, ['--max-held-mib', '32'], CAPPED);
    const body = Buffer.alloc(5 * MIB);
    const agent = new Agent({ keepAlive: true });
    let refused = 0;
    const calls = Array.from({ length: 200 }, (_, at) =>
      send(url, { key: `k${at}`, body, headers: BYTES, agent }).then(
        ({ status }) => (refused += Number(status === 503)),
      ),
    );
    await expect.poll(() => refused + api.effects.length, { timeout: 50_000 }).toBe(200);
    expect(api.effects.length).toBeLessThanOrEqual(6);
    held.release();
    await Promise.all(calls);
    expect(peakMibOf(child)).toBeLessThan(400);
    expect((await send(url, { key: 'after', body, headers: BYTES })).status).toBe(201);
  },
);

test.for([
  ['requests', ['--max-requests', '32'], 32, 0],
  ['bytes', ['--max-held-mib', '10'], 10, MIB],
])("one tenant that fills the gateway's %s shuts no other out", async ([what, flags, count, bytes]) => {
  const api = await startApi((response, order, { headers }) => headers['x-hang'] || created(response, order));
  const { url } = await startGateway(api.url, flags);
  const as = (tenant, key, more = {}) =>
    send(url, { key, ...more, headers: { authorization: tenant, ...more.headers } });
  const hang = (key) =>
    as('greedy', key, {
      body: Buffer.alloc(bytes),
      headers: { ...BYTES, 'x-hang': key, 'x-client-request-id': key },
    });
  await Promise.all([as('other', 'done'), as('greedy', 'own')]);
  for (let at = 0; at < count; at++) hang(`k${at}`).catch(() => {});
  await expect.poll(() => api.effects).toHaveLength(2 + count);

  expectProblem(await as('greedy', 'more'), 503, 'unavailable', 'unknown');
  expect(await as('other', 'done')).toMatchObject({ status: 201, replayed: true });
  expect(await as('other', 'new')).toMatchObject({ status: 201, replayed: false });
  if (what === 'requests') expect(await as('greedy', 'own')).toMatchObject({ status: 201, replayed: true });
});

test('the room that is kept for small callers is bounded too', async () => {
  const api = await startApi(() => {});
  const { url } = await startGateway(api.url, ['--max-requests', '16']);
  let refused = 0;
  for (let at = 0; at < 50; at++)
    send(url, { key: at, headers: { authorization: at } }).then(
      () => refused++,
      () => {},
    );
  await expect.poll(() => [refused, api.effects.length]).toEqual([30, 20]);
});

test.skipIf(process.platform !== 'linux').for([
  ['that decode to 100 MB', 10, 1, 100e6, (body) => [{ 'content-encoding': 'gzip' }, gzipSync(body)]],
  ['of 9 MiB', 100, 100, 9 * MIB, (body) => [{}, body]],
])(
  'replays %s at once take a bounded amount of memory',
  { timeout: 120_000 },
  async ([, count, keys, length, encode]) => {
    const [headers, body] = encode(Buffer.alloc(length));
    const api = await startApi((response) => response.writeHead(200, headers).end(body));
    const { url, child } = await startGateway(api.url);
    for (let key = 0; key < keys; key++) await send(url, { key });
    const replay = async (_, at) => {
      const { status, bytes } = await send(url, { key: at % keys });
      return status === 503 ? 'refused' : bytes.length;
    };
    const answers = new Set(await Promise.all(Array.from({ length: count }, replay)));
    expect(answers).toEqual(new Set([length, 'refused']));
    expect(peakMibOf(child)).toBeLessThan(712);
    expect([await replay(0, 0), api.effects.length]).toEqual([length, keys]);
  },
);

test.skipIf(process.platform !== 'linux')(
  'tiny bodies that decompress to megabytes take a bounded amount of memory',
  async () => {
    const api = await startApi();
    const held = api.hold();
    const { url, child } = await startGateway(api.url);
    const request = {
      body: brotliCompressSync(Buffer.alloc(9 * MIB)),
      headers: { ...BYTES, 'content-encoding': 'br' },
    };
    const calls = Array.from({ length: 100 }, (_, key) => send(url, { key, ...request }));
    await expect.poll(() => api.effects).toHaveLength(100);
    held.release();
    await Promise.all(calls);
    expect(peakMibOf(child)).toBeLessThan(400);
  },
);

test('clients that send slowly claim nothing, and take no room from others', async () => {
  const api = await startApi();
  const { url, store } = await startGateway(api.url, ['--max-requests', '2', '--max-held-mib', '10']);
  for (let count = 0; count < 20; count++) await stall(url, `${head('slow', 10 * MIB)}{`);
  expect((await send(url, { key: 'slow' })).status).toBe(201);
  expect([await listOps(store), api.effects]).toMatchObject([{ length: 1 }, { length: 1 }]);
});

test('answers that their clients do not read count as held, until those clients go', async () => {
  const api = await startApi((response, order) => response.end(Buffer.alloc(order === 1 ? 10 * MIB : 0)));
  const { url } = await startGateway(api.url, ['--max-held-mib', '10']);
  const reader = await stall(url, head('large', 0));
  await once(reader, 'readable');
  expect((await send(url, { key: 'next' })).status).toBe(503);
  reader.destroy();
  await expect.poll(async () => (await send(url, { key: 'next' })).status).toBe(200);
});

test('the deepest, widest and largest bodies are compared and replayed on a small heap', async () => {
  const api = await startApi((response, _order, { body }) => response.end(body));
  const { url } = await startGateway(api.url, [], CAPPED);
  const members = Array.from({ length: 700_000 }, (_, at) => `"${(at * 7919) % 700_001}":1`);
  const bodies = [
    '['.repeat(5 * MIB) + ']'.repeat(5 * MIB),
    `[${'1.0,'.repeat(2 * MIB)}1]`,
    `{${members.join()}}`,
  ];
  for (const [at, body] of bodies.entries()) {
    for (const replayed of [false, true]) {
      const response = await send(url, { key: String(at).repeat(255), body });
      expect([response.replayed, response.text === body]).toEqual([replayed, true]);
    }
  }
  expectProblem(await send(url, { key: 'k'.repeat(256) }), 400, 'key-invalid', 'not-applied');
});

describeWith(['prlimit'], "a full disk, for which a limit on the process's files stands in", () => {
  test('refuses new keys, and with room again has lost no result and repeats nothing', async () => {
    const api = await startApi();
    const { url, child } = await startGateway(api.url);
    const limit = (bytes) => execFileSync('prlimit', ['--pid', String(child.pid), `--fsize=${bytes}:`]);
    await send(url, { key: 'before' });
    const held = api.hold();
    const during = send(url, { key: 'during' });
    await held.arrived;
    limit(0);
    held.release();
    expect((await during).text).toBe('{"order":2}');
    expectProblem(await send(url, { key: 'after' }), 503, 'unavailable', 'unknown');
    expect((await send(url, { key: 'before' })).replayed).toBe(true);

    limit('unlimited');
    await expect
      .poll(() => send(url, { key: 'during' }))
      .toMatchObject({ text: '{"order":2}', replayed: true });
    expect([(await send(url, { key: 'after' })).status, api.effects.length]).toEqual([201, 3]);
  });
});
