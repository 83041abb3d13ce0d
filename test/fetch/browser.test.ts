import { build } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';
import { created, freePort, startApi } from '../support/api.js';
import { describeInBrowser } from '../support/browser.js';
import { startGateway } from '../support/cli.js';
import { BRIEF } from '../support/client.js';
import { faultProxy } from '../support/fault-proxy.js';
import { ROOT } from '../support/processes.js';
import { cutShort, status } from './scripted.js';

const PAGE = `<!doctype html><link rel="icon" href="data:,"><button>Pay</button><ol></ol>
<script type="module">
  import * as retrysafe from '/client.js';
  const { createFetch, reportOf } = Object.assign(window, retrysafe);
  const fetch = createFetch({ idempotencyKeys: true });
  const idempotencyKey = crypto.randomUUID();
  document.querySelector('button').onclick = async () => {
    const response = await fetch('/orders', { method: 'POST', body: '{"sku":"A1"}', idempotencyKey });
    const { outcome, attempts } = reportOf(response);
    const textContent = [outcome, await response.text(), attempts > 1 ? 'retried' : 'at once'].join(' ');
    document.querySelector('ol').append(Object.assign(document.createElement('li'), { textContent }));
  };
</script>`;

/** Fails if anything that the client imports is a Node module. */
async function bundle() {
  const entryPoints = [`${ROOT}/src/fetch/index.ts`];
  const { outputFiles } = await build({
    entryPoints,
    bundle: true,
    platform: 'browser',
    format: 'esm',
    write: false,
  });
  return outputFiles[0].text;
}

describeInBrowser('in Chromium', (browser) => {
  /** A shop behind the gateway and the fault proxy, with its page open. */
  async function openShop() {
    const script = await bundle();
    const shop = { orders: 0, answer: created };
    const api = await startApi((response, _number, { method, url }) => {
      if (method === 'POST') return shop.answer(response, ++shop.orders);
      if (url === '/client.js') return status(200, { 'Content-Type': 'text/javascript' }, script)(response);
      return status(200, { 'Content-Type': 'text/html' }, PAGE)(response);
    });
    const proxy = await faultProxy((await startGateway(api.url)).url);
    const page = await browser().newPage();
    onTestFinished(() => page.close());
    await page.goto(proxy.url);
    const posts = () => proxy.exchanges.filter(({ request }) => request.method === 'POST');
    const report = (url, options = {}, init = {}) =>
      page.evaluate(
        `createFetch(${JSON.stringify(options)})('${url}', { method: 'POST', ...${JSON.stringify(init)} }).then(reportOf, reportOf)`,
      );
    return { api, shop, proxy, page, posts, report, lines: () => page.locator('li').allTextContents() };
  }

  test('a double click places one order, and both clicks get it', async () => {
    const { api, shop, page, posts, lines } = await openShop();
    const held = api.hold();
    await page.dblclick('button');
    await expect.poll(() => posts().flatMap((post) => post.upstreamStatuses)).toContain(409);
    held.release();
    await expect
      .poll(async () => (await lines()).sort())
      .toEqual(['applied {"order":1} at once', 'applied {"order":1} retried']);
    expect(shop.orders).toBe(1);
  });

  test.each(['drop-response', 'cut-response'])(
    'after %s the order is fetched again, not placed again',
    async (fault) => {
      const { shop, proxy, page, lines } = await openShop();
      // By attempt, since Chromium itself resends a request whose reused connection closes.
      proxy.script = ({ headers }) => (headers['retrysafe-attempt'] === '1' ? fault : 'none');
      await page.click('button');
      await expect.poll(lines).toEqual(['applied {"order":1} retried']);
      expect(shop.orders).toBe(1);
    },
  );

  test('a network error is unknown, even from a closed port, and so is a redirected write', async () => {
    const { shop, report } = await openShop();
    expect(await report(`http://127.0.0.1:${await freePort()}`)).toMatchObject({
      outcome: 'unknown',
      attempts: 1,
    });
    shop.answer = status(303, { Location: '/' });
    expect(await report('/orders')).toMatchObject({ outcome: 'unknown', attempts: 1 });
  });

  test('a refusal proves nothing, since the browser itself resends when a reused connection closes', async () => {
    const { shop, proxy, report } = await openShop();
    shop.answer = (response, number) => status(number === 1 ? 201 : 409)(response);
    proxy.next('drop-response');
    expect(await report('/orders')).toMatchObject({ outcome: 'unknown', attempts: 1 });
    expect(shop.orders).toBe(2);
  });

  test('a recorded refusal is not applied', async () => {
    const { shop, report } = await openShop();
    shop.answer = status(402);
    expect(await report('/orders', { idempotencyKeys: true })).toMatchObject({
      outcome: 'not-applied',
      attempts: 1,
    });
  });

  test('a timeout works, a Request is resent, and another origin is sent no attempt header', async () => {
    const { page } = await openShop();
    const allowed = { 'Access-Control-Allow-Origin': '*', 'Content-Length': 100 };
    const other = await startApi((response, number) =>
      number === 1
        ? undefined
        : (number === 2 ? cutShort(200, allowed) : status(200, allowed, 'x'.repeat(100)))(response),
    );
    const request = `new Request('${other.url}', { method: 'POST', body: 'pay' })`;
    const report = await page.evaluate(
      `createFetch({ timeout: '${BRIEF}' })(${request}, { idempotent: true }).then(reportOf)`,
    );
    expect(report).toMatchObject({ outcome: 'applied', attempts: 3 });
    expect(other.effects.map(({ method, body }) => `${method} ${body}`)).toEqual(Array(3).fill('POST pay'));
  });
});
