// Where a parser comes first, the middleware needs its own copy of a keyed body. Other uploads must not be copied.
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import express from 'express';
import { expect, onTestFinished, test } from 'vitest';
import { idempotency } from '../../src/frameworks/express/index.js';
import { tappedBody } from '../../src/frameworks/node/body-tap.js';
import { listen, serve } from '../support/api.js';
import { testOptions } from '../support/apps.js';
import { send } from '../support/client.js';

const MIB = 2 ** 20;
const PAY = { key: { field: 'ref' } };

/** A server that takes uploads as streams, and never answers. `copied` says how many mebibytes are held of them. */
async function startUploads() {
  const received = [];
  const url = await serve((incoming) => incoming.resume().on('end', () => received.push(incoming)));
  async function upload(count, mib, path = '/files') {
    const wanted = received.length + count;
    for (let at = 0; at < count; at++) {
      const outgoing = request(url, { method: 'POST', path, agent: false }).on('error', () => {});
      onTestFinished(() => void outgoing.destroy());
      await once(outgoing.end(Buffer.alloc(mib * MIB)), 'finish');
    }
    await expect.poll(() => received).toHaveLength(wanted);
  }
  const copied = () =>
    received.reduce((sum, each) => sum + (tappedBody(each, Infinity)?.body.length ?? 0), 0) / MIB;
  return { upload, copied };
}

test('a route with a path copies only the bodies that are sent there, and only while its ledger is open', async () => {
  const { options, ledger } = await testOptions({ routes: [{ path: '/pay', ...PAY }] });
  idempotency(options);
  const { upload, copied } = await startUploads();
  await upload(3, 1);
  await upload(1, 1, '/pay');
  expect(copied()).toBe(1);
  await ledger.close();
  await upload(1, 1, '/pay');
  expect(copied()).toBe(1);
});

test('a route whose path is unknown copies 16 MiB at most, and a body that was dropped gets through on its retry', async () => {
  const { options } = await testOptions({ kind: 'pay', ...PAY });
  const runs = [];
  const app = express().post(
    '/pay',
    express.raw({ type: '*/*', limit: 10 * MIB }),
    idempotency(options),
    (incoming, response) => response.json(runs.push(incoming.body.length)),
  );
  const url = await listen(createServer(app));
  const { upload, copied } = await startUploads();
  await upload(20, 3);
  expect(copied()).toBe(15);

  const pay = (ref, padding) => send(url, { path: '/pay', body: `{"ref":"${ref}"${' '.repeat(padding)}}` });
  expect((await pay('small', 0)).status).toBe(200);
  expect((await pay('large', 9 * MIB)).status).toBe(503);
  for (const replayed of [false, true])
    expect(await pay('large', 9 * MIB)).toMatchObject({ status: 200, replayed });
  expect(runs).toHaveLength(2);
});
