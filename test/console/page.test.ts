import { expect, onTestFinished, test } from 'vitest';
import { created, serve, startApi } from '../support/api.js';
import { describeInBrowser } from '../support/browser.js';
import { cli, listOps, startGateway } from '../support/cli.js';
import { expectProblem, send } from '../support/client.js';
import {
  confirm as confirmAs,
  consoleOver,
  LINK,
  leaveUnknown,
  openRecord,
  press,
  review,
  shown,
  visit,
} from './harness.js';

describeInBrowser('the console', (browser) => {
  async function confirm(page) {
    await page.getByRole('button', { name: 'Review' }).click();
    await page.getByLabel('Your name').fill('on call');
    const consequence = await page.getByRole('dialog').getByRole('alert').textContent();
    await page.getByRole('button', { name: 'Confirm' }).click();
    await page.getByText(/^Resolved \d/).waitFor();
    return consequence;
  }

  test.for([
    ['applied', { status: 201, text: '{"order":1}', replayed: true }, 1, 'will not run again'],
    ['not applied', { status: 201, text: '{"order":2}', replayed: false }, 2, 'will happen twice'],
  ])(
    'a request whose gateway was killed is found and resolved as %s, and its retry follows',
    async ([answer, retry, effects, consequence]) => {
      const api = await startApi();
      const held = api.hold();
      const victim = await startGateway(api.url, ['--lease', '3s']);
      const lost = send(victim.url, { key: 'order-7' }).catch((error) => error.code);
      await held.arrived;
      await victim.kill();
      expect(await lost).toBe('ECONNRESET');
      api.answer = created;
      const gateway = await startGateway(api.url, ['--admin-port', '0'], { store: victim.store });
      await expect.poll(() => listOps(gateway.store, '--state', 'unknown')).toHaveLength(1);
      expectProblem(await send(gateway.url, { key: 'order-7' }), 500, 'outcome-unknown', 'unknown');

      const page = await visit(browser, (await gateway.printed(LINK))[1]);
      await page.getByRole('link', { name: 'Unknown 1', exact: true }).click();
      await page.getByRole('link', { name: 'order-7' }).click();
      await page.getByRole('definition').getByText('POST /orders').waitFor();
      await page.getByText('The lease ran out').waitFor();
      await page.getByRole('button', { name: `Resolve as ${answer}` }).click();
      await page.getByLabel('Note').fill('looked in the orders table');
      if (answer === 'applied') {
        await page.getByLabel('Status').fill('201');
        await page.getByLabel('Body').fill('{"order":1}');
      }
      expect(await confirm(page)).toContain(consequence);
      await page.getByRole('row', { name: `on call ${answer} looked in the orders table` }).waitFor();

      expect(await send(gateway.url, { key: 'order-7' })).toMatchObject(retry);
      expect(api.effects).toHaveLength(effects);
    },
  );

  test('resolving by filter touches the records that were confirmed, and no others', async () => {
    const { ledger, store, link } = await consoleOver(async (on) => {
      for (const kind of ['email', 'charge'])
        for (const key of ['1', '2']) await leaveUnknown(on, { kind, key });
    });
    const page = await visit(browser, link);
    await page.getByRole('link', { name: 'Unknown', exact: true }).click();
    await page.getByLabel('Kind').fill('email');
    await page.keyboard.press('Enter');
    await page.getByText('2 records.').waitFor();
    await page.getByRole('button', { name: 'Resolve all as not applied' }).click();
    await page.getByLabel('Note').fill('the mail server was down');
    await page.getByRole('button', { name: 'Review' }).click();
    await page.getByRole('heading', { name: 'Resolve 2 records as not applied?' }).waitFor();
    await leaveUnknown(ledger, { kind: 'email', key: 'since' });
    await leaveUnknown(ledger, { kind: 'email', key: '2', repeatable: true });
    await page.getByLabel('Your name').fill('on call');
    await page.keyboard.press('Enter');
    await page.getByText('Skipped 1.').waitFor();
    expect((await listOps(store)).map(({ kind, key }) => `${kind} ${key}`).sort()).toEqual([
      'charge 1',
      'charge 2',
      'email 2',
      'email since',
    ]);
  });

  test('a record can be resolved with the keyboard alone, and the focus goes to the result', async () => {
    const { store, link } = await consoleOver((ledger) =>
      leaveUnknown(ledger, { kind: 'charge', key: 'order-1' }),
    );
    const page = await visit(browser, link);
    async function tabTo(name, keys = 'Enter') {
      const target = page
        .locator('a, button, input', { hasText: name })
        .or(page.getByPlaceholder(name))
        .first();
      await target.waitFor();
      for (
        let presses = 0;
        !(await target.evaluate((element) => element === document.activeElement));
        presses++
      ) {
        expect(presses).toBeLessThan(20);
        await page.keyboard.press('Tab');
      }
      await page.keyboard.press(keys);
    }
    for (const name of ['Unknown', 'order-1', 'Resolve as not applied']) await tabTo(name);
    await page.locator('input[name=note]:focus').waitFor();
    await page.keyboard.type('voided\n');
    await tabTo('Your name', 'a');
    await tabTo('Confirm');
    await page.locator(':focus', { hasText: /^Resolved 1 record as not applied.$/ }).waitFor();
    expect(await listOps(store)).toEqual([]);
  });

  test('the focus moves in the same turn as the page changes, so that no key goes elsewhere', async () => {
    const { link } = await consoleOver((ledger) => leaveUnknown(ledger, { kind: 'charge', key: 'order-1' }));
    const page = await visit(browser, link);
    await openRecord(page, 'order-1');
    await page.evaluate(() => {
      window.focused = {};
      // A key is handled in a task of its own, so none can come before these microtasks.
      const noteFocus = async () => {
        for (let microtasks = 0; microtasks < 100; microtasks++) await Promise.resolve();
        const step = document.querySelector('dialog h2, .notice')?.textContent;
        const { name, textContent } = document.activeElement;
        if (step) window.focused[step] ??= name || textContent.slice(0, 40);
      };
      new MutationObserver(() => void noteFocus()).observe(document.body, {
        subtree: true,
        childList: true,
        characterData: true,
      });
    });
    await review(page, 'Resolve as applied');
    await confirmAs(page);
    await shown(page, 'Resolved 1 record');
    expect(await page.evaluate(() => window.focused)).toEqual({
      'Resolve as applied': 'note',
      'Resolve 1 record as applied?': 'Cancel',
      'Resolved 1 record as applied.': 'Resolved 1 record as applied.',
    });
  });

  test('a dialog is gone as soon as Escape is pressed, so that the next key can open it again', async () => {
    const { link } = await consoleOver((ledger) => leaveUnknown(ledger, { kind: 'charge', key: 'order-1' }));
    const page = await visit(browser, link);
    await openRecord(page, 'order-1');
    await press(page, 'Resolve as applied');
    const first = await page.getByRole('dialog').elementHandle();
    // The browser sends this event a frame after the key. Here it is held back until the next dialog is open.
    await page.evaluate(() =>
      addEventListener('close', (event) => event.isTrusted && event.stopPropagation(), true),
    );
    await page.keyboard.press('Escape');
    await page.keyboard.press('Enter');
    await first.evaluate((dialog) => dialog.dispatchEvent(new Event('close')));
    await page.keyboard.type('voided');
    expect(await page.getByLabel('Note').inputValue()).toBe('voided');
  });

  test('stored text stays text, hashes show, and bodies reach the browser only when asked for', async () => {
    const markup = '<img src=x onerror="document.title=1">';
    const { link } = await consoleOver((ledger) =>
      ledger.run({ kind: markup, scope: markup, key: markup }, async (op) => {
        await op.save({ signed: [{ hash: '0xabc123', bytes: 'signed-secret' }] });
        return { iban: `result-secret ${markup}` };
      }),
    );
    const page = await visit(browser, link);
    const answers = [];
    page.on('response', (response) => answers.push(response.text().catch(() => '')));
    await page.getByRole('link', { name: 'Search' }).click();
    await page.getByRole('link', { name: markup }).click();
    await page.getByText('0xabc123').waitFor();
    expect((await Promise.all(answers)).join()).not.toContain('-secret');
    await page.getByRole('button', { name: 'Show stored bodies' }).click();
    await page.getByText('result-secret <img').waitFor();
    expect([await page.locator('img').count(), await page.title()]).toEqual([0, 'retrysafe']);
  });

  test('the archive is searched by key', async () => {
    const { store, link } = await consoleOver((ledger) =>
      ledger.run({ kind: 'charge', scope: 'shop', key: 'old', window: 1 }, () => 1),
    );
    await cli('sweep', '--archive', '--store', store);
    const page = await visit(browser, link);
    await page.getByRole('link', { name: 'Search' }).click();
    await page.getByLabel('State').selectOption('Archive');
    await page.getByLabel('Key').fill('old');
    await page.keyboard.press('Enter');
    await page.getByRole('link', { name: 'old', exact: true }).click();
    await page.getByRole('heading', { name: 'old done' }).waitFor();
  });

  test("the gateway's overview plots its records, and its duplicates as they come", async () => {
    const gateway = await startGateway((await startApi()).url, ['--admin-port', '0']);
    for (const body of ['1', '1', '1', '2']) await send(gateway.url, { key: 'k', body });
    const page = await visit(browser, (await gateway.printed(LINK))[1]);
    await page.getByRole('img', { name: 'Done: 1. Running: 0. Unknown: 0.' }).locator('canvas').waitFor();
    await page.getByRole('img', { name: 'Replays: 2. Conflicts: 0. Mismatches: 1.' }).waitFor();
    expect(page.url()).not.toContain('token');
  });

  test('without the token it shows nothing, and another site can neither ask it nor frame it', async () => {
    let id;
    const { store, link } = await consoleOver(
      async (ledger) => (id = await leaveUnknown(ledger, { kind: 'charge', key: 'order-1' })),
    );
    const [address, token] = link.split('#token=');
    await (await visit(browser, `${address}#/records`)).getByText("Enter the console's token").waitFor();

    const site = await browser().newPage();
    onTestFinished(() => site.close());
    await site.goto(link);
    await site.goto(
      await serve((_request, response) =>
        response.writeHead(200, { 'content-type': 'text/html' }).end(`<iframe src="${address}"></iframe>`),
      ),
    );
    const body = JSON.stringify({
      action: 'resolve',
      input: { targets: [{ id }], answer: { outcome: 'not-applied' }, by: 'x' },
    });
    const post = (init) =>
      site.evaluate(
        ([url, all]) =>
          fetch(url, all).then(
            ({ type }) => type,
            () => 'blocked',
          ),
        [address, { method: 'POST', body, ...init }],
      );
    expect(await post({ mode: 'no-cors', credentials: 'include' })).toBe('opaque');
    expect(await post({ headers: { 'retrysafe-token': token } })).toBe('blocked');
    expect(await site.frameLocator('iframe').locator('nav').count()).toBe(0);
    expect(await listOps(store)).toHaveLength(1);
  });
});
