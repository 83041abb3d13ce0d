import { expect, onTestFinished, test } from 'vitest';
import { createInbox } from '../../src/messaging/inbox/index.js';
import { openOutbox } from '../../src/messaging/outbox/index.js';
import { describeInBrowser } from '../support/browser.js';
import { cli } from '../support/cli.js';
import { connectForTest } from '../support/databases.js';
import { timeOut } from '../support/ledger.js';
import { scratch } from '../support/scratch.js';
import { confirm, follow, press, shown, startConsole, visit } from './harness.js';

/** One parked message and one stuck event, whose causes have since been mended. */
async function withHeldMessages() {
  const store = scratch('app.db');
  const ledger = await connectForTest(store).open();
  const effects = [];
  const inbox = createInbox({ ledger, consumer: 'billing', attempts: 1, onEvent() {} });
  await inbox.handle({ id: 'm1', payload: 'payload-secret' }, timeOut).catch(() => {});
  const outbox = await openOutbox({ ledger });
  await ledger.transaction({ kind: 'order', key: 'k' }, (tx) =>
    outbox.enqueue(tx, { topic: 'orders', key: 'a', payload: 'payload-secret' }),
  );
  let tries = 0;
  const publish = async () => void (++tries === 1 ? timeOut() : effects.push('published'));
  const relay = outbox.relay(publish, { backoff: { first: '1h', max: '1h' }, onEvent() {} });
  onTestFinished(() => relay.stop());
  await expect.poll(async () => (await outbox.status()).stuck).toBe(1);
  const replayed = async () => (
    await inbox.runReplays(() => void effects.push('handled')), effects.toSorted((a, b) => a.localeCompare(b))
  );
  return { store, replayed };
}

test('the command lists held messages without their bodies, and replays them', async () => {
  const { store, replayed } = await withHeldMessages();
  const ops = async (...args) => (await cli('ops', ...args, '--store', store)).stdout;
  expect(await ops('overview')).toMatch(/stuck keys +1\nparked messages +1/);
  expect(await ops('messages')).not.toContain('secret');
  expect((await ops('messages', '--bodies')).match(/payload-secret/g)).toHaveLength(2);
  expect(await replayed()).toEqual([]);
  for (const { id } of JSON.parse(await ops('messages', '--json'))) await ops('replay', id);
  await expect.poll(replayed).toEqual(['handled', 'published']);
});

/** Events that no broker will take, each on a key of its own. The first has a sound one behind it. */
async function withStuckEvents(count) {
  const store = scratch('app.db');
  const ledger = await connectForTest(store).open();
  const outbox = await openOutbox({ ledger });
  await ledger.transaction({ kind: 'order', key: 'k' }, async (tx) => {
    for (let at = 0; at < count; at++)
      await outbox.enqueue(tx, { topic: 'retired', key: `key-${at}.`, payload: at });
    await outbox.enqueue(tx, { topic: 'orders', key: 'key-0.', payload: 'sound' });
  });
  const published = [];
  const publish = async ({ topic }) => {
    if (topic === 'retired') throw new Error('no such topic');
    published.push(topic);
  };
  const relay = outbox.relay(publish, { backoff: { first: '1h', max: '1h' }, onEvent() {} });
  onTestFinished(() => relay.stop());
  await expect.poll(async () => (await outbox.status()).stuck).toBe(count);
  const ops = (...args) => cli('ops', ...args, '--store', store);
  return { store, ledger, published, ops };
}

test('the command discards an event only with a reason, and says later who did', async () => {
  const { published, ops } = await withStuckEvents(2);
  const [{ id }] = JSON.parse((await ops('messages', '--json', '--search', 'KEY-0')).stdout);
  for (const reason of [[], ['--reason', ' ']]) expect((await ops('discard', id, ...reason)).code).toBe(2);
  expect(published).toEqual([]);
  await ops('discard', id, '--reason', 'the topic is retired', '--by', 'on call');
  await expect.poll(() => published).toEqual(['orders']);
  expect((await ops('replay', id)).stderr).toMatch(/discarded by on call at .*the topic is retired/);
  expect((await ops('messages', '--discarded')).stdout).toMatch(/key-0.*on call +the topic is retired/);
  expect(JSON.parse((await ops('messages', '--json', '--state', 'stuck')).stdout)).toMatchObject([
    { key: 'key-1.' },
  ]);
});

describeInBrowser('the console', (browser) => {
  test("shows an event's id, and discards it with a reason, so that its key moves on", async () => {
    const { store, published, ops } = await withStuckEvents(1);
    const [{ id }] = JSON.parse((await ops('messages', '--json')).stdout);
    const page = await visit(browser, await startConsole(store));
    await follow(page, 'Messages');
    await page.getByRole('row', { name: id }).getByRole('button', { name: 'Discard' }).click();
    await page.getByLabel('Reason').fill('the topic is retired');
    await confirm(page);
    await shown(page, `Discarded ${id}`);
    await expect.poll(() => published).toEqual(['orders']);
    await press(page, 'Recently discarded');
    await page.getByRole('row', { name: 'on call the topic is retired' }).waitFor();
  });

  test('counts and lists one parked message beside 200 stuck events, and finds any of those', async () => {
    const { store, ledger } = await withStuckEvents(200);
    const inbox = createInbox({ ledger, consumer: 'billing', attempts: 1, onEvent() {} });
    await inbox.handle({ id: 'm1' }, timeOut).catch(() => {});
    const page = await visit(browser, await startConsole(store));
    await page.getByRole('link', { name: 'Parked messages 1' }).waitFor();
    await follow(page, 'Stuck events 200');
    await page.getByRole('row', { name: 'billing' }).waitFor();
    const keys = new Set();
    for (const size of [50, 100, 150, 200]) {
      const readPage = async () => {
        for (const key of await page.getByText(/^key-\d+/).allTextContents()) keys.add(key);
        return keys.size;
      };
      await expect.poll(readPage).toBe(size);
      if (size < 200) await press(page, 'Next');
    }
    await page.getByLabel('Id, key, name or error').fill('key-199.');
    await page.keyboard.press('Enter');
    await expect.poll(() => page.getByText(/^key-\d+/).allTextContents()).toEqual(['key-199.']);
  });

  test('replays them too', async () => {
    const { store, replayed } = await withHeldMessages();
    const page = await visit(browser, await startConsole(store));
    await page.getByRole('link', { name: 'Parked messages 1' }).click();
    // The rows move when a list loads or a notice shows, and a click at that moment would miss.
    const row = (name) => page.getByRole('row', { name });
    for (const name of ['billing', 'orders']) await row(name).waitFor();
    await row('billing').getByRole('button', { name: 'Replay' }).click();
    await row('billing').getByRole('button', { name: 'Replay asked' }).waitFor();
    await row('orders').getByRole('button', { name: 'Replay' }).click();
    await expect.poll(replayed).toEqual(['handled', 'published']);
    await page.getByText('No message or webhook is parked').waitFor();
  });
});
