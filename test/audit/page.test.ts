import { expect, test } from 'vitest';
import { renderPage } from '../../src/audit/report/page.js';
import { describeInBrowser } from '../support/browser.js';
import { openApi, probe, read, write } from './harness.js';
import { shop } from './shops.js';

const MARKUP = '</pre></title><img src=x onerror="document.title=1"><script>document.title=1</script>';

describeInBrowser('the HTML report', (browser) => {
  test("shows the checklist and the exchanges, with the API's text as text, and loads nothing", async () => {
    const api = await shop((place) => (call) => [201, MARKUP, { 'x-note': MARKUP, id: place(call)[1].id }]);
    const paths = { '/orders': { get: {}, post: write({ note: MARKUP }) }, [`/${MARKUP}`]: { post: {} } };
    const html = renderPage(await probe(openApi(paths, { info: { title: MARKUP } }), api.url));

    const page = await browser().newPage({ viewport: { width: 375, height: 700 } });
    const requests = [];
    page.on('request', (request) => requests.push(request.url()));
    await page.setContent(html);
    expect(await page.title()).toBe(`Retry audit: ${MARKUP}`);
    expect(await page.locator('img, script').count()).toBe(0);
    expect(await page.locator('#write-0 .questions tr').count()).toBe(7);
    await page.getByText(/exchanges behind this/).click();
    expect(await page.locator('.finding pre').nth(1).innerText()).toContain(MARKUP);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(375);
    expect(requests).toEqual([]);
  });

  test('of a document alone leads with the risk, and folds the warnings away', async () => {
    const paths = { '/search': { post: { parameters: [{ $ref: '#/gone' }] } }, '/orders': { post: {} } };
    const page = await browser().newPage();
    await page.setContent(renderPage(await read(openApi(paths))));
    expect(await page.locator('p').first().innerText()).toMatch(/^1 write looks like an insert/);
    expect(await page.locator('.overview tbody th').allInnerTexts()).toEqual([
      'POST /orders',
      'POST /search',
    ]);
    const shown = await page.locator('body').innerText();
    expect(shown).toContain('--probe');
    expect(shown).not.toMatch(/0 unsafe|leads nowhere/);
    await page.getByText('1 part of the document').click();
    expect(await page.getByText('leads nowhere').isVisible()).toBe(true);
  });
});
