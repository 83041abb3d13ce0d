import { expect, onTestFinished, test } from 'vitest';
import { showRecord } from '../../src/console/records.js';
import { defineFlow } from '../../src/flows/index.js';
import { openLedger } from '../../src/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { describeInBrowser } from '../support/browser.js';
import { cli, launchCli } from '../support/cli.js';
import { timeOut } from '../support/ledger.js';
import { scratch } from '../support/scratch.js';
import { decline, flowsOn, testFlow } from './support.js';

const checkout = defineFlow('checkout', async (flow, { ending }) => {
  await flow.step('reserve', () => 'secret result', { undo: () => flow.step('release', () => {}) });
  if (ending === 'stuck') await flow.step('charge', timeOut, { backoff: 1 });
  if (ending === 'paused') throw new Error('a typo');
  if (ending === 'failed') flow.fail('<b>No stock.</b>');
  await flow.waitFor('packed', { timeout: '3d' });
});

/** A store with one flow in each state, whose key is that state. */
async function storeOfFlows() {
  const store = scratch('ops.db');
  const ledger = await openLedger({ store: sqliteStore(store), onAlarm() {} });
  onTestFinished(() => ledger.close());
  const [flows, ids] = [await flowsOn(ledger, [checkout]), {}];
  for (const key of ['waiting', 'stuck', 'paused', 'failed', 'due']) {
    ids[key] = (await flows.start(checkout, { key, input: { ending: key, card: 'secret input' } })).id;
    if (key !== 'due') await expect.poll(() => stateAfterPass(flows, key)).toBe(key);
  }
  const ops = async (...args) => (await cli('ops', ...args, '--store', store)).stdout;
  return { store, ids, ops, flows };
}

const stateAfterPass = (flows, key) =>
  flows.runDue().then(async () => (await flows.status(checkout, { key })).state);

test('`ops` lists the unfinished flows with what each waits for, and none of them as unknown', async () => {
  const { ops, ids } = await storeOfFlows();
  const listed = JSON.parse(await ops('flows', '--json'));
  expect(Object.fromEntries(listed.map(({ state, waitsFor }) => [state, waitsFor]))).toEqual({
    waiting: [expect.stringMatching(/^the event "packed", until 2\d{3}-/)],
    stuck: ['a person', 'the outcome of the step "charge"'],
    paused: ['a deploy that fixes its code'],
    due: ['a process that has opened the flow "checkout"'],
  });
  const stuck = await ops('flows', '--state', 'stuck');
  expect(stuck.trim().split('\n').slice(1)).toEqual([expect.stringContaining(ids.stuck)]);
  const unknown = JSON.parse(await ops('list', '--state', 'unknown', '--json'));
  expect(unknown.map(({ kind }) => kind)).toEqual(['checkout/charge']);
});

test('`ops show` gives a timeline, and no input or result', async () => {
  const { ops, ids } = await storeOfFlows();
  const [stuck, failed] = await Promise.all([ops('show', ids.stuck), ops('show', ids.failed)]);
  expect(stuck).toMatch(
    /flow +stuck\n.*may or may not[^]*\nreserve +step +done .*\ncharge +step +unknown .*timed out/,
  );
  expect(failed).toMatch(/flow +failed\nfailure +<b>No stock[^]*\nrelease +undo step +done/);
  expect(stuck + failed + (await ops('show', ids.stuck, '--json'))).not.toContain('secret');
});

test('`ops list` and `ops find` show a failed flow as failed', async () => {
  const { ops, ids } = await storeOfFlows();
  for (const printed of await Promise.all([ops('list'), ops('find', 'failed')]))
    expect(printed).toMatch(new RegExp(`${ids.failed} +failed `));
  const listed = JSON.parse(await ops('list', '--json'));
  expect(listed.filter(({ ending }) => ending)).toMatchObject([
    { id: ids.failed, state: 'done', ending: 'failed' },
  ]);
});

test('a failed flow, its refused step and its open wait are not shown as applied', async () => {
  const refused = defineFlow('refused', async (flow) => {
    await flow.step('reserve', () => 1, { undo() {} });
    await Promise.all([flow.waitFor('packed'), flow.step('charge', decline, { attempts: 1, backoff: 20 })]);
  });
  const { ledger, start, later } = await testFlow(refused);
  await start();
  await expect.poll(async () => (await later(1000)).state).toBe('failed');
  const { id, steps } = await later();
  const answers = {};
  for (const each of [{ name: 'flow', id }, ...steps]) {
    const { ending, retriesGet } = await showRecord(ledger, each.id, {});
    answers[each.name] = { ending, retriesGet };
  }
  expect(answers).toEqual({
    flow: { ending: 'failed', retriesGet: expect.stringContaining('FLOW_FAILED') },
    reserve: { ending: undefined, retriesGet: 'The stored result.' },
    packed: { ending: undefined, retriesGet: expect.stringContaining('same wait') },
    charge: { ending: 'not-applied', retriesGet: expect.stringContaining('was not applied') },
  });
});

describeInBrowser('the console', (browser) => {
  test('shows a timeline, which leads to the step that needs a person', async () => {
    const { store, ids } = await storeOfFlows();
    const [, link] = await launchCli(['console', '--store', store, '--port', '0']).printed(
      /console at (\S+)/,
    );
    const page = await browser().newPage();
    onTestFinished(() => page.close());
    await page.goto(link);
    const timeline = page.getByRole('region', { name: 'Timeline' });
    const show = (id) => page.evaluate((hash) => (location.hash = hash), `#/record?id=${id}`);

    await show(ids.failed);
    await timeline.getByText('Failed: <b>No stock.</b>').waitFor();
    expect(await page.locator('h1 .badge').textContent()).toBe('failed');
    await show(ids.stuck);
    await timeline.getByText('It waits for the outcome of the step "charge".').waitFor();
    await timeline.getByRole('link', { name: 'charge' }).click();
    await page.getByText('checkout/charge').waitFor();
  });
});
