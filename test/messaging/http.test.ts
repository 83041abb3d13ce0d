import { writeFileSync } from 'node:fs';
import express from 'express';
import { expect, test } from 'vitest';
import { idempotency, transactionOf } from '../../src/frameworks/express/index.js';
import { httpPublisher } from '../../src/messaging/outbox/index.js';
import { freePort, serve, startApi } from '../support/api.js';
import { cli, launchCli } from '../support/cli.js';
import { describeOn } from '../support/databases.js';
import { faultProxy } from '../support/fault-proxy.js';
import { all } from '../support/ledger.js';
import { scratch } from '../support/scratch.js';
import { event, openShop } from './shop.js';

describeOn(['SQLite'], (kind) => {
  async function start() {
    const shop = await openShop(kind);
    return { ...shop, ...(await shop.outbox()) };
  }

  test("an event joins a transactional route's transaction", async () => {
    const { ledger, outbox, unsent } = await start();
    const app = express().post(
      '/:status',
      idempotency({ ledger, scope: 'shop', transaction: true }),
      (request, response, next) => {
        const answer = () => response.sendStatus(Number(request.params.status));
        outbox.enqueue(transactionOf(request, ledger), event('a1')).then(answer, next);
      },
    );
    const url = await serve(app);
    for (const status of [201, 201, 402]) {
      const response = await fetch(`${url}/${status}`, {
        method: 'POST',
        headers: { 'Idempotency-Key': `k${status}` },
      });
      expect(response.status).toBe(status);
    }
    expect(await unsent()).toBe(1);
  });

  test('over HTTP, an event whose answer is lost has one effect at an API that honours keys', async () => {
    const [{ add, relay, unsent }, { ledger }] = [await start(), await start()];
    const effects = [];
    const app = express().use(
      idempotency({ ledger, scope: 'hooks' }),
      express.json(),
      (request, response) => {
        effects.push([request.body, request.get('retrysafe-topic'), request.get('signature')]);
        response.sendStatus(204);
      },
    );
    const proxy = await faultProxy(await serve(app));
    for (const _ of [1, 2, 3]) proxy.next('drop-response');
    await add(event('a1'), event('a2'));
    relay(httpPublisher(proxy.url, { headers: ({ id }) => ({ signature: `of ${id}` }) }));
    await expect.poll(unsent).toBe(0);
    expect(effects).toEqual(['a1', 'a2'].map((id) => [{ id }, 'credits', `of ${id}`]));
  });

  test('neither a redirect nor a refusal passes for delivery, and requests at once are bounded', async () => {
    const { outbox, add, relay, unsent } = await start();
    let [open, most] = [0, 0];
    const api = await startApi((response, _, { url }) => {
      most = Math.max(most, ++open);
      setTimeout(() => (open--, response.writeHead(Number(url.slice(1)), { location: '/200' }).end()), 5);
    });
    await add(event('a1', '302'), event('b1', '404'), ...'cdefghij'.split('').map((id) => event(id, '200')));
    relay(httpPublisher(({ topic }) => `${api.url}/${topic}`, { concurrency: 2 }));
    await expect.poll(unsent).toBe(2);
    const errors = async () => (await all(outbox.stuck())).map(({ error }) => error).sort();
    await expect.poll(errors).toEqual(['the endpoint answered 302', 'the endpoint answered 404']);
    expect(most).toBeLessThanOrEqual(2);
  });

  test('retrysafe relay publishes, logs failures without their content, and ends cleanly', async () => {
    const { db, add, unsent } = await start();
    const api = await startApi((response, order) => response.writeHead(order === 1 ? 400 : 200).end());
    const relay = launchCli([
      'relay',
      '--store',
      db.url,
      '--to',
      `${api.url}/secret`,
      '--header',
      'Authorization: Bearer secret',
      '--header',
      'X-Tenant: acme',
    ]);
    await add({ id: 'a1', topic: 'orders', key: 'secret', payload: 'secret' });
    await expect.poll(unsent).toBe(0);
    expect(api.effects[1].headers).toMatchObject({
      authorization: 'Bearer secret',
      'x-tenant': 'acme',
      'idempotency-key': expect.stringContaining('a1'),
    });
    const { code, stdout, stderr } = await relay.kill('SIGTERM');
    expect([code, JSON.parse(stderr.split('\n')[0])]).toMatchObject([0, { event: 'a1', attempts: 1 }]);
    expect(stdout + stderr).not.toContain('secret');
  });

  test("retrysafe relay takes a module of the user's, and ends though that holds the process open", async () => {
    const { db, add } = await start();
    const path = scratch('publisher.mjs');
    writeFileSync(
      path,
      'setInterval(() => {}, 1000); export default async (event) => console.log("sent", event.id);',
    );
    await add(event('a1'));
    const relay = launchCli(['relay', '--store', db.url, '--to', path]);
    await relay.printed(/sent a1/);
    expect(await relay.kill('SIGINT')).toMatchObject({ code: 0 });
  });

  test('retrysafe relay --once ends by itself, with 1 if an event failed', async () => {
    const { db, add } = await start();
    const path = scratch('publisher.mjs');
    writeFileSync(path, 'export default async ({ id }) => { if (id === "b1") throw new Error("refused"); };');
    const once = () => cli('relay', '--store', db.url, '--to', path, '--once');
    await add(event('a1'), event('a2'));
    expect(await once()).toMatchObject({ code: 0, stdout: expect.stringMatching(/^2 published.*0 unsent/) });
    await add(event('b1'), event('b2'));
    expect(await once()).toMatchObject({ code: 1, stdout: expect.stringContaining('1 failed, 2 unsent') });
  });

  test('retrysafe relay says what is wrong, and repeats no password', async () => {
    const { db } = await start();
    const closed = `127.0.0.1:${await freePort()}`;
    const cases = [
      [[], /--to is required/],
      [['--to', `redis://u:secret@${closed}`], /--to must be/],
      [['--to', 'amqp://'], /with a host/],
      [['--to', `amqp://u:secret@${closed}`], /Cannot use amqp:\/\/127.*ECONNREFUSED/],
      [['--to', `amqp://u:secret/1@${closed}`], /percent-encode/],
      [['--to', `bullmq+redis://u:secret@${closed}`], /Cannot use bullmq\+redis:\/\/127.*ECONNREFUSED/],
      [['--to', `kafka://u:secret@${closed}`], /a module of your own/],
      [['--to', `http://${closed}`, '--outbox-table', 'typo'], /typo has not been set up/],
    ];
    for (const [flags, words] of cases) {
      const { code, stderr } = await cli('relay', '--store', db.url, ...flags);
      expect([code > 0, stderr]).toEqual([true, expect.stringMatching(words)]);
      expect(stderr).not.toContain('secret');
    }
  });

  test.for(['inbox', 'outbox'])('what migrate prints for the %s is enough to open it', async (part) => {
    const { db, inbox, outbox, credit } = await openShop(kind);
    db.pool.exec((await cli('migrate', '--store', db.url, '--part', part, '--print')).stdout);
    const opening =
      part === 'inbox' ? inbox({ migrate: false }).handle({ id: 'a1' }, credit) : outbox({ migrate: false });
    await expect(opening).resolves.toBeDefined();
  });
});
