import express from 'express';
import { expect, onTestFinished, test } from 'vitest';
import { chunksOf } from '../../src/base/chunks.js';
import { createConsole } from '../../src/console/index.js';
import { serve } from '../support/api.js';
import { cli } from '../support/cli.js';
import { describeOn } from '../support/databases.js';
import { charge, testLedger, timeOut } from '../support/ledger.js';

const token = 'sixteen-characters';

async function mount(ledger, options = {}) {
  const page = createConsole({ ledger, token, ...options });
  onTestFinished(() => page.close());
  const url = `${await serve(express().use(express.json()).use('/admin/ops', page.handler))}/admin/ops`;
  const ask = async (action, input, sent = token) => {
    const headers = {
      'retrysafe-token': sent,
      'content-type': 'application/vnd.retrysafe',
      'x-user': 'signed in',
    };
    const response = await fetch(url, { method: 'POST', headers, body: JSON.stringify({ action, input }) });
    return { status: response.status, ...(await response.json()) };
  };
  return { url, ask };
}

test("in an app it serves under any path, and the app's word on who is asking counts", async () => {
  const { ledger } = await testLedger();
  const id = await ledger.run(charge, timeOut).catch((error) => error.operationId);
  const { url, ask } = await mount(ledger, { operator: (request) => request.headers['x-user'] });
  expect(await (await fetch(url)).text()).toContain('<title>retrysafe');
  const input = { targets: [{ id }], answer: { outcome: 'applied', result: '{"id":1}' }, by: 'someone else' };
  expect(await ask('resolve', input, 'sixteen-characterz')).toMatchObject({ status: 401 });
  expect(await ask('resolve', input)).toMatchObject({ output: { resolved: [id] } });
  expect([await ledger.history(id), await ledger.run(charge, timeOut)]).toMatchObject([
    [{ by: 'signed in' }],
    { value: { id: 1 } },
  ]);
});

test('of two decisions about a record that is unknown only for its steps, the second changes nothing', async () => {
  const { ledger } = await testLedger();
  const effect = async (op) => (await op.step('reserve', () => 1), timeOut());
  const id = await ledger.run(charge, effect).catch((error) => error.operationId);
  await ledger.resolve(id, { outcome: 'not-applied' });
  const { ask } = await mount(ledger);
  const { targets } = (await ask('search', { filter: { state: 'unknown' } })).output;
  await ask('resolve', { targets, answer: { outcome: 'applied' }, by: 'first' });
  const second = await ask('resolve', { targets, answer: { outcome: 'applied', result: '2' }, by: 'second' });
  expect(second.output.skipped).toEqual([{ id, reason: expect.stringContaining('as applied by first') }]);
  expect(await ledger.get(id)).toMatchObject({ state: 'done', result: undefined });
});

test('a bad request, a weak token and a store that is down are named', async () => {
  const { ledger } = await testLedger();
  const { ask } = await mount(ledger);
  expect(() => createConsole({ ledger, token: '' })).toThrow('at least 16');
  expect(await ask('constructor', {})).toMatchObject({
    status: 400,
    error: expect.stringContaining('no such action'),
  });
  expect(await ask('preview', { targets: [{ di: 'a' }], answer: { outcome: 'applied' } })).toMatchObject({
    status: 400,
  });
  const rounded = { targets: [], answer: { outcome: 'applied', result: '0.10000000000000000001' } };
  expect(await ask('preview', rounded)).toMatchObject({
    status: 400,
    error: expect.stringContaining('rounded'),
  });
  await ledger.close();
  expect(await ask('overview', {})).toMatchObject({ status: 503 });
});

describeOn(['SQLite', 'Postgres', 'MySQL'], (kind) => {
  test('past its sample it estimates the done, counts the unknown exactly, and finds any key', async () => {
    const { open, url } = await kind.fresh();
    const ledger = await open();
    const keys = Array.from({ length: 25_000 }, (_, at) => String(at));
    // All at once, the last would wait past the store's timeout on a busy machine.
    for (const some of chunksOf(keys, 1000))
      await Promise.all(
        some.map((key) => ledger.run({ kind: 'order', scope: key === '24999' ? 'shop' : '', key }, () => 1)),
      );
    await Promise.allSettled(keys.slice(0, 300).map((key) => ledger.run({ kind: 'charge', key }, timeOut)));
    const { ask } = await mount(ledger);
    const { counts, sampled, timeline } = (await ask('overview', {})).output;
    expect([counts.unknown, sampled, timeline.counts.unknown.reduce((a, b) => a + b)]).toEqual([
      300, 5000, 300,
    ]);
    expect(Math.abs(counts.done / 25_000 - 1)).toBeLessThan(0.06);
    // The open ledger writes records of its own meanwhile, and each may move the estimate by a few.
    expect(JSON.parse((await cli('ops', 'overview', '--json', '--store', url)).stdout).counts).toEqual({
      ...counts,
      done: expect.closeTo(counts.done, -2),
    });

    const search = async (filter) => (await ask('search', { filter })).output;
    expect(await search({ state: 'unknown' })).toMatchObject({
      count: 300,
      more: false,
      records: { length: 50 },
      pages: 6,
    });
    expect(await search({ key: '7' })).toMatchObject({ count: 2, byName: true });
    expect(await search({ key: '24999' })).toMatchObject({ records: [{ scope: 'shop' }], byName: false });
  });
});
