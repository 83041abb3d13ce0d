import { constants, createSecureServer } from 'node:http2';
import { Agent } from 'undici';
import { expect, onTestFinished, test } from 'vitest';
import { outcomeOf, reportOf } from '../../src/fetch/index.js';
import { listen } from '../support/api.js';
import { certificate } from '../support/certificate.js';
import { failureOf, order, quickFetch } from './scripted.js';

const accept = (stream) => {
  stream.respond({ ':status': 201 });
  stream.resume().end('made');
};
const resetWith = (code) => (stream) => stream.close(code);
/** Node takes a last id of 0 for "the latest", so each connection serves a GET first. */
const goAway = (lastIdOffset) => (stream) =>
  stream.session.goaway(constants.NGHTTP2_NO_ERROR, stream.id + lastIdOffset);

async function startHttp2(...answers) {
  const { cert, key } = certificate();
  const posts = [];
  const server = createSecureServer({ cert, key }).on('stream', (stream, headers) => {
    stream.on('error', () => {});
    (headers[':method'] === 'POST' ? (answers[posts.push(headers) - 1] ?? accept) : accept)(stream);
  });
  const url = (await listen(server)).replace('http:', 'https:');
  const dispatcher = new Agent({ allowH2: true, connections: 1, connect: { ca: cert } });
  onTestFinished(() => dispatcher.destroy());
  const fetch = quickFetch();
  await (await fetch(url, { dispatcher })).text();
  return { url, posts, post: (init = {}) => fetch(url, { ...order, dispatcher, ...init }) };
}

const refuse = resetWith(constants.NGHTTP2_REFUSED_STREAM);

test('a POST that gets REFUSED_STREAM is sent again', async () => {
  const api = await startHttp2(refuse);
  expect(reportOf(await api.post())).toMatchObject({ outcome: 'applied', attempts: 2 });
  expect(api.posts).toHaveLength(2);
});

test('a POST whose last attempt gets REFUSED_STREAM is not applied', async () => {
  const api = await startHttp2(refuse);
  expect(outcomeOf(await failureOf(api.post({ attempts: 1 })))).toBe('not-applied');
});

test.each([
  ['INTERNAL_ERROR', resetWith(constants.NGHTTP2_INTERNAL_ERROR)],
  ['CANCEL', resetWith(constants.NGHTTP2_CANCEL)],
  ['a GOAWAY that covers its stream', goAway(0)],
  ['a GOAWAY below its stream', goAway(-2)],
])('a POST that gets %s is unknown, and is not sent again', async (_, fail) => {
  const api = await startHttp2(fail);
  expect(await failureOf(api.post({ timeout: '3s' }))).toMatchObject({ outcome: 'unknown', attempts: 1 });
  expect(api.posts).toHaveLength(1);
});

test('a refused stream after a redirect says nothing of the first request', async () => {
  const redirect = (stream) =>
    stream.resume().respond({ ':status': 307, location: '/next' }, { endStream: true });
  const api = await startHttp2(redirect, refuse);
  expect(await failureOf(api.post())).toMatchObject({ outcome: 'unknown', attempts: 1 });
});

test('a certificate that is not trusted is not applied', async () => {
  const api = await startHttp2();
  expect(await failureOf(quickFetch()(api.url, order))).toMatchObject({ outcome: 'not-applied' });
  expect(api.posts).toEqual([]);
});
