// Real clients change some headers from one try to the next. With default settings each must still get its replay.
import Stripe from 'stripe';
import { expect, onTestFinished, test } from 'vitest';
import { createFetch } from '../../src/fetch/index.js';
import { startApi } from '../support/api.js';
import { describeInBrowser } from '../support/browser.js';
import { routes, startGateway } from '../support/cli.js';
import { send } from '../support/client.js';
import { faultProxy } from '../support/fault-proxy.js';
import { startNginx } from '../support/nginx.js';
import { describeWith } from '../support/programs.js';

/** A gateway behind a network that loses the first response to each key. */
async function startLossy() {
  const api = await startApi();
  const tried = new Set();
  const script = ({ headers }) =>
    tried.size < tried.add(headers['idempotency-key']).size ? 'drop-response' : 'none';
  return { api, url: (await faultProxy((await startGateway(api.url)).url, { script })).url };
}

test("Stripe's SDK", async () => {
  const { api, url } = await startLossy();
  const stripe = new Stripe('sk_test_sample', {
    host: '127.0.0.1',
    port: new URL(url).port,
    protocol: 'http',
    telemetry: false,
  });
  for (const order of [1, 2])
    expect(await stripe.charges.create({ amount: 100, currency: 'eur' })).toEqual({ order });
  expect(api.effects).toHaveLength(2);
});

test('our own client', async () => {
  const { api, url } = await startLossy();
  const response = await createFetch({ idempotencyKeys: true })(url, { method: 'POST', body: 'book' });
  expect([response.headers.get('idempotent-replayed'), api.effects.length]).toEqual(['true', 1]);
});

describeWith(['nginx'], 'through nginx', () => {
  test('from another address', async () => {
    const api = await startApi();
    const gateway = await startGateway(api.url);
    const url = await startNginx(`location / {
      proxy_pass ${gateway.url};
      proxy_set_header X-Real-IP $remote_addr;
      proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
      proxy_set_header X-Request-Id $request_id;
      proxy_set_header X-Request-Start "t=$msec";
    }`);
    const from = (localAddress) => send(url, { key: 'k', localAddress });
    expect([(await from('127.0.0.2')).replayed, (await from('127.0.0.3')).replayed]).toEqual([false, true]);
    expect(api.effects.filter(({ method }) => method === 'POST')).toMatchObject([
      { headers: { 'x-real-ip': '127.0.0.2' } },
    ]);
  });
});

describeInBrowser('a form in Chromium', (browser) => {
  test('reloaded, and sent again after going back, with the cookies that its answer set', async () => {
    const form = '<form method="post" action="/pay"><input name="ref" value="r1"><button>Pay</button></form>';
    const api = await startApi((response, _order, { method, url }) => {
      const cookies =
        method === 'POST'
          ? ['sid=rolled', 'messages=paid']
          : url === '/' && !posts().length
            ? ['sid=first']
            : [];
      response
        .writeHead(200, { 'content-type': 'text/html', 'set-cookie': cookies })
        .end(method === 'POST' ? 'Paid' : form);
    });
    const posts = () => api.effects.filter(({ method }) => method === 'POST');
    const { url } = await startGateway(api.url, routes({ path: '/pay', key: { field: 'ref' } }));
    const page = await browser().newPage();
    onTestFinished(() => page.close());
    const pay = async () => (await Promise.all([page.waitForNavigation(), page.click('button')]))[0];
    const replayed = (response) => [response.status(), response.headers()['idempotent-replayed']];

    await page.goto(url);
    expect(replayed(await pay())).toEqual([200, undefined]);
    expect(replayed(await page.reload())).toEqual([200, 'true']);
    await page.goBack();
    expect(replayed(await pay())).toEqual([200, 'true']);
    expect(posts()).toMatchObject([{ headers: { cookie: 'sid=first' } }]);
  });
});
