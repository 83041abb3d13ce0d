import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { notApplied } from '../../src/index.js';
import { describeInBrowser } from '../support/browser.js';
import { cli } from '../support/cli.js';
import { send } from '../support/client.js';
import {
  confirm,
  consoleOver,
  follow,
  gatewayAfter,
  leaveUnknown,
  openRecord,
  press,
  review,
  shown,
  visit,
} from './harness.js';

const numbered = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const onTwoPaths = (orders, refunds) => [
  ...numbered(orders, (at) => ({ key: `order-${at}` })),
  ...numbered(refunds, (at) => ({ key: `refund-${at}`, path: `/orders/${at}/refunds`, status: 500 })),
];
const kindsOf = (records) => [records.length, ...new Set(records.map(({ key }) => key.split('-')[0]))];

describeInBrowser('the unknown queue', (browser) => {
  test('groups 300 records by route and cause, and settles those of one', async () => {
    const { link, unknown } = await gatewayAfter(onTwoPaths(180, 120));
    const page = await visit(browser, link);
    await follow(page, 'Unknown');
    await page.getByRole('row', { name: /^POST \/orders .*502.* 180 / }).waitFor();
    await page
      .getByRole('row', { name: /^POST \/orders\/:id\/refunds .*500.* 120 / })
      .getByRole('button')
      .click();
    await shown(page, '120 records.');
    await review(page, 'Resolve all as not applied');
    await page.getByRole('heading', { name: 'Resolve 120 records as not applied?' }).waitFor();
    await shown(page, 'route "POST /orders/:id/refunds"');
    await confirm(page);
    await shown(page, 'Resolved 120 records');
    await press(page, 'Back to all groups');
    await shown(page, '180 records.');
    expect(kindsOf(await unknown())).toEqual([180, 'order']);

    await page.getByLabel('Older than').fill('1h');
    await page.keyboard.press('Enter');
    await shown(page, 'No unknown records match');
    await page.goBack();
    await shown(page, '180 records.');
  });

  test('"Resolve all" applies a filter that was typed and not submitted, and names it', async () => {
    const { link, unknown } = await gatewayAfter(onTwoPaths(180, 120));
    const page = await visit(browser, link);
    await follow(page, 'Unknown');
    await shown(page, '300 records.');
    await page.getByLabel('Path').fill('/orders ');
    await page.getByLabel('Status').fill('502');
    await page.getByLabel('Newer than').fill('1h');
    await review(page, 'Resolve all as applied');
    await page.getByRole('heading', { name: 'Resolve 180 records as applied?' }).waitFor();
    await shown(page, 'with path "/orders", status "502", newer than "1h"');
    await shown(page, '180 records.');
    await confirm(page);
    await shown(page, 'Resolved 180 records');
    expect(kindsOf(await unknown())).toEqual([120, 'refund']);

    await page.getByLabel('Path').fill('');
    await page.getByLabel('Status').fill('');
    await page.keyboard.press('Enter');
    await shown(page, '120 records.');
    await page.getByLabel('Path').fill('orders');
    await press(page, 'Resolve all as applied');
    await shown(page, 'A path starts with "/"');
    expect(await page.getByRole('dialog').count()).toBe(0);
  });

  test('"Resolve all" leaves out a record that came after the list was shown', async () => {
    const { link, ledger } = await consoleOver((on) => leaveUnknown(on, { kind: 'charge', key: 'seen' }));
    const page = await visit(browser, link);
    await follow(page, 'Unknown');
    await shown(page, '1 record.');
    await leaveUnknown(ledger, { kind: 'charge', key: 'unseen' });
    await review(page, 'Resolve all as applied');
    await confirm(page);
    await shown(page, 'Resolved 1 record');
    expect(await ledger.get({ kind: 'charge', key: 'unseen' })).toMatchObject({ state: 'unknown' });
  });

  test('has pages, and a selection that spans them', async () => {
    const { link, unknown } = await gatewayAfter(onTwoPaths(70, 0));
    const page = await visit(browser, link);
    await follow(page, 'Unknown');
    const boxes = page.getByRole('table').getByRole('checkbox');
    const [first, second] = [
      await boxes.nth(0).getAttribute('aria-label'),
      await boxes.nth(1).getAttribute('aria-label'),
    ];
    await page.getByLabel('Select this page').check();
    await boxes.nth(0).uncheck();
    await boxes.nth(1).uncheck();
    await press(page, 'Next');
    await shown(page, 'Page 2 of 2');
    await page.getByLabel('Select this page').check();
    await review(page, 'Resolve 68 selected as not applied');
    await confirm(page);
    await shown(page, 'Resolved 68 records');
    await shown(page, '2 records.');
    expect(new Set((await unknown()).map(({ key }) => `Select ${key}`))).toEqual(new Set([first, second]));
  });
});

describeInBrowser('a record', (browser) => {
  test('refuses a response that would break its client, and shows a valid one before it is confirmed', async () => {
    const { link, gateway, api } = await gatewayAfter([{ key: 'k' }]);
    const page = await visit(browser, link);
    await openRecord(page, 'k');
    await review(page, 'Resolve as applied', { Status: '201', Body: '{"id": 55,' });
    await shown(page, 'The body is not valid JSON');
    await page.getByLabel('Body').fill('{"id":9007199254740993}');
    await page.getByLabel('Headers').fill('Content-Type: application/json\nContent-Encoding: gzip');
    await press(page, 'Review');
    await shown(page, 'cannot be read as gzip');
    await page.getByLabel('Headers').fill('Content-Type: application/json');
    await press(page, 'Review');
    expect(await page.getByRole('figure').locator('pre').textContent()).toBe(
      'status: 201\nContent-Type: application/json\n\n{\n  "id": 9007199254740993\n}',
    );
    await confirm(page, 'the day shift');
    await shown(page, 'The stored response, a 201.');
    expect(await page.locator('dl').innerText()).toMatch(/^Settled by\s+the day shift\s+Retries get/);
    expect(await send(gateway.url, { key: 'k' })).toMatchObject({
      status: 201,
      text: '{"id":9007199254740993}',
    });
    expect(api.effects).toHaveLength(1);
  });

  test('shows a gzip JSON response as readable text, as ops does', async () => {
    const { link, gateway, api } = await gatewayAfter([]);
    const headers = { 'content-type': 'application/json', 'content-encoding': 'gzip' };
    api.answer = (response) => response.writeHead(201, headers).end(gzipSync('{"name":"Café","id":7}'));
    await send(gateway.url, { key: 'k', headers: { 'accept-encoding': 'gzip' } });
    const page = await visit(browser, link);
    await follow(page, 'Search');
    await follow(page, 'k');
    await press(page, 'Show stored bodies');
    const body = '\n\n{\n  "name": "Café",\n  "id": 7\n}';
    expect(await page.locator('pre').textContent()).toContain(body);
    const id = new URL(page.url().replace('#/', '')).searchParams.get('id');
    expect((await cli('ops', 'show', id, '--result', '--store', gateway.store)).stdout).toContain(body);
  });

  test('opens in a new tab at once, and for a colleague after asking for the token', async () => {
    const { link } = await consoleOver((ledger) => leaveUnknown(ledger, { kind: 'charge', key: 'order-1' }));
    const page = await visit(browser, link);
    await openRecord(page, 'order-1');
    const heading = { name: 'order-1 unknown' };
    const tab = await page.context().newPage();
    await tab.goto(page.url());
    await tab.getByRole('heading', heading).waitFor();

    for (const pasted of [link, ` ${link.split('#token=')[1]} `]) {
      const colleague = await visit(browser, page.url());
      await colleague.getByLabel('Token, or that link').fill('not-the-right-token');
      await colleague.keyboard.press('Enter');
      await colleague.getByRole('dialog').getByText('missing or wrong').waitFor();
      await colleague.getByLabel('Token, or that link').fill(pasted);
      await colleague.keyboard.press('Enter');
      await colleague.getByRole('heading', heading).waitFor();
    }
  });

  test('is found if it was freed or archived, by its id, or by a key with stray spaces or quotes', async () => {
    const {
      link,
      store,
      made: id,
    } = await consoleOver(async (ledger) => {
      const freed = await leaveUnknown(ledger, { kind: 'refund', scope: 'shop', key: 'freed' });
      await ledger.resolve(freed, notApplied(), { by: 'the night shift' });
      await ledger.run({ kind: 'charge', scope: 'shop', key: 'old', window: 1 }, () => 1);
      for (const key of ['"quoted"', 'quoted']) await ledger.run({ kind: 'charge', key }, () => 1);
      return leaveUnknown(ledger, { kind: 'charge', scope: 'shop', key: 'order-1' });
    });
    await cli('sweep', '--archive', '--store', store);
    const page = await visit(browser, link);
    await follow(page, 'Search');
    for (const [typed, key, state] of [
      [' order-1 ', 'order-1', 'unknown'],
      ['old', 'old', 'archived'],
      ['"order-1",', 'order-1', 'unknown'],
      ['"quoted"', '"quoted"', 'done'],
      [`${id.toUpperCase()} `, 'order-1', 'unknown'],
      ['“freed”', 'freed', 'removed'],
    ]) {
      await page.getByLabel('Key or id').fill(typed);
      await page.keyboard.press('Enter');
      await expect
        .poll(() => page.locator('tbody tr').allInnerTexts())
        .toEqual([expect.stringMatching(`^\\s*${key}\\s[^]*${state}`)]);
      const found = JSON.parse((await cli('ops', 'find', typed, '--json', '--store', store)).stdout);
      expect(found.map((each) => each.key)).toEqual([key]);
    }
    await follow(page, 'freed');
    await shown(page, 'since the key is free');
    expect(await page.locator('dl').innerText()).toMatch(/^Settled by\s+the night shift/);
  });

  test('fits a screen of 390 px, as do the lists and the dialog', async () => {
    const key = 'k'.repeat(200);
    const { link } = await gatewayAfter([{ key, path: `/${'p'.repeat(200)}` }]);
    const page = await visit(browser, link, { viewport: { width: 390, height: 800 } });
    const expectFit = async () => {
      const overflowing = await page.$$eval('html, dialog, .card, pre', (all) =>
        all.filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.outerHTML.slice(0, 60)),
      );
      expect(overflowing).toEqual([]);
    };
    await page.locator('canvas').first().waitFor();
    await expectFit();
    await follow(page, 'Unknown');
    await shown(page, '1 record.');
    await expectFit();
    await follow(page, key);
    await review(page, 'Resolve as applied', { Note: 'n'.repeat(200), Status: '201', Body: `"${key}"` });
    await shown(page, 'Retries will get');
    await expectFit();
    await confirm(page);
    await page.getByRole('heading', { name: 'History' }).waitFor();
    await expectFit();
  });
});
