// The gateway's limits are in test/gateway/limits.test.ts.
import { expect, test } from 'vitest';
import { launch } from '../support/processes.js';
import { scratch } from '../support/scratch.js';

const FLAGS = ['--max-old-space-size=96', '--expose-gc', '--import', 'tsx'];
const under = (limit) => expect.toSatisfy((mib) => mib < limit, `under ${limit}`);
const like = (pattern) => expect.stringMatching(pattern);

async function play(scene) {
  const { code, stdout, stderr } = await launch(process.execPath, [
    ...FLAGS,
    'test/limits/scenes.ts',
    scene,
    scratch('ops.db'),
  ]).exited;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  const seen = JSON.parse(stdout);
  expect(seen.peakMib).toBeLessThan(500);
  return seen;
}

test('the ledger refuses a key or an input far past its limit, and runs nothing', async () => {
  expect(await play('deep input')).toMatchObject({
    input: like(/^INVALID_ARGUMENT.*over 100 levels/),
    key: like(/^INVALID_ARGUMENT.*1024 characters/),
    effects: 0,
  });
});

test('a result of many rows that is too large to keep reaches its caller, on a heap that just holds it', async () => {
  expect(await play('wide values')).toMatchObject({
    first: 400_000,
    retry: like(/^RESULT_NOT_KEPT/),
    effects: 1,
  });
});

test('the middleware refuses an upload of unstated length without holding it', async () => {
  expect(await play('endless upload')).toMatchObject({ answer: like(/^HTTP.1.1 413/), effects: 0 });
});

test('clients that send slowly to the middleware hold no key, and only the bytes that they have sent', async () => {
  expect(await play('slow senders')).toMatchObject({ status: 200, effects: 1, liveMib: under(64) });
});

test('past what the middleware keeps, an answer waits for its reader', async () => {
  expect(await play('slow reader')).toMatchObject({ mib: 600, retry: 410, effects: 1, liveMib: under(64) });
});

test('the client refuses a body that it cannot save, and streams a response that it cannot', async () => {
  expect(await play('endless download')).toMatchObject({
    upload: like(/^INVALID_ARGUMENT.*524288 at most/),
    mib: 600,
    retry: like(/^RESULT_NOT_KEPT/),
    effects: 1,
  });
});

test('a response that the client has copied can be read after a garbage collection', async () => {
  expect(await play('late reading')).toMatchObject({ texts: ['order 1', 'order 2'] });
});

test('a consumer takes large messages a few at a time', async () => {
  expect(await play('large messages')).toMatchObject({ acknowledged: 200, effects: 200 });
});

test('the outbox refuses an event past its limit, and relays a backlog larger than its heap', async () => {
  expect(await play('large events')).toMatchObject({
    tooLarge: like(/^INVALID_ARGUMENT.*1000000 bytes/),
    effects: 150,
  });
});

test.for(['ledger', 'client and middleware', 'outbox and inbox'])(
  'after ten times the callers, no more stays in memory: %s',
  async (scene) => {
    expect(await play(scene)).toMatchObject({ effects: 2 * (64 + 640), grownMib: under(8) });
  },
);
