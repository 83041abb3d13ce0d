import { expect, test } from 'vitest';
import { freePort } from '../support/api.js';
import { describeInBrowser } from '../support/browser.js';
import { cli, startGateway } from '../support/cli.js';
import { send } from '../support/client.js';
import { gate } from '../support/gate.js';
import {
  confirm,
  follow,
  gatewayAfter,
  LINK,
  onResolve,
  openRecord,
  press,
  review,
  shown,
  visit,
} from './harness.js';

async function historyOf({ store }, key) {
  const [{ id }] = JSON.parse((await cli('ops', 'find', key, '--json', '--store', store)).stdout);
  return JSON.parse((await cli('ops', 'show', id, '--json', '--store', store)).stdout).history;
}

describeInBrowser('a decision', (browser) => {
  test('cannot be cancelled while it is being saved, and its result is shown', async () => {
    const { link, unknown } = await gatewayAfter([{ key: 'a' }, { key: 'b' }]);
    const page = await visit(browser, link);
    const [arrived, released] = [gate(), gate()];
    await onResolve(page, async (route) => {
      arrived.open();
      await released.opened;
      await route.continue();
    });
    await follow(page, 'Unknown');
    await review(page, 'Resolve all as applied');
    await confirm(page);
    await arrived.opened;
    expect(await page.getByRole('button', { name: 'Cancel' }).isDisabled()).toBe(true);
    for (const _press of [1, 2, 3]) await page.keyboard.press('Escape');
    await page.getByRole('dialog').getByText('Saving…').waitFor();
    released.open();
    await page.locator(':focus', { hasText: /^Resolved 2 records as applied.$/ }).waitFor();
    expect(await unknown()).toEqual([]);
  });

  test('that is cancelled changes nothing, and gives the focus back', async () => {
    const { link, unknown } = await gatewayAfter([{ key: 'k' }]);
    const page = await visit(browser, link);
    await openRecord(page, 'k');
    for (const cancel of [() => press(page, 'Cancel'), () => page.keyboard.press('Escape')]) {
      await review(page, 'Resolve as applied');
      await page.getByLabel('Your name').waitFor();
      await cancel();
      await page.locator('button:focus', { hasText: 'Resolve as applied' }).waitFor();
    }
    expect(await unknown()).toHaveLength(1);
  });

  test.for([
    ['not applied', 'confirmation', 'k removed', 502],
    ['applied', 'confirmation', 'k done', 410],
    ['applied', 'review', 'k done', 410],
  ])(
    'that comes after another\'s "%s" is refused at its %s, and told who decided',
    async ([first, step, heading, status]) => {
      const { link, gateway } = await gatewayAfter([{ key: 'k' }]);
      const [early, late] = [await visit(browser, link), await visit(browser, link)];
      for (const page of [early, late]) await openRecord(page, 'k');
      const lateReview = () => review(late, 'Resolve as applied', { Status: '201', Body: '{}' });
      if (step === 'confirmation') await lateReview().then(() => shown(late, 'Retries will get'));
      await review(early, `Resolve as ${first}`, { Note: 'asked the bank' });
      await confirm(early, 'the day shift');
      await shown(early, 'Resolved 1 record');

      await (step === 'confirmation' ? confirm(late) : lateReview());
      await shown(
        late,
        new RegExp(
          `^Nothing was changed. "k" was already resolved as ${first} by the day shift at .*asked the bank`,
        ),
      );
      await late.getByRole('heading', { name: heading }).waitFor();
      expect(await historyOf(gateway, 'k')).toMatchObject([{ by: 'the day shift' }]);
      expect((await send(gateway.url, { key: 'k' })).status).toBe(status);
    },
  );

  test('is said not to be saved if the gateway has stopped, and the figures to be stale', async () => {
    const { link, gateway, unknown } = await gatewayAfter([{ key: 'k' }]);
    const [overview, page] = [await visit(browser, link), await visit(browser, link)];
    await overview.getByRole('link', { name: 'Unknown 1', exact: true }).waitFor();
    await openRecord(page, 'k');
    await review(page, 'Resolve as not applied');
    await page.getByLabel('Your name').waitFor();
    await gateway.kill();
    await confirm(page);
    await shown(page, /cannot be reached.*was not sent, so nothing was saved/);
    for (const each of [overview, page])
      await shown(each, /may have stopped.*is stale: it is from \d\d:\d\d:\d\d UTC/);
    expect(await unknown()).toHaveLength(1);
  });

  test('whose answer is lost in a crash is in doubt, and is reported as saved after the restart', async () => {
    const flags = ['--admin-port', String(await freePort())];
    const { link, gateway, api } = await gatewayAfter([{ key: 'k' }], { flags });
    const page = await visit(browser, link);
    await onResolve(page, async (route) => {
      await route.fetch();
      await gateway.kill();
      await route.abort();
    });
    await openRecord(page, 'k');
    await review(page, 'Resolve as not applied');
    await confirm(page);
    await shown(page, 'It is not known yet whether your decision was saved');

    const restarted = await startGateway(api.url, flags, { store: gateway.store });
    await page.getByLabel('Token, or that link').fill((await restarted.printed(LINK))[1]);
    await page.keyboard.press('Enter');
    await shown(page, 'Resolved 1 record as not applied.');
    await page.getByRole('heading', { name: 'k removed' }).waitFor();
    expect(await historyOf(gateway, 'k')).toHaveLength(1);
  });

  test('that a frozen gateway holds is saved once when it thaws, and meanwhile the page says that it is stale', async () => {
    const { link, gateway } = await gatewayAfter([{ key: 'k' }]);
    const page = await visit(browser, link);
    await onResolve(page, (route) => {
      gateway.child.kill('SIGSTOP');
      return route.continue();
    });
    await openRecord(page, 'k');
    await review(page, 'Resolve as applied');
    await confirm(page);
    await shown(page, /may be frozen.*is stale/);
    gateway.child.kill('SIGCONT');
    await shown(page, 'Resolved 1 record as applied.');
    await shown(page, /^As of/);
    expect(await historyOf(gateway, 'k')).toHaveLength(1);
  });

  test('is left in doubt, in so many words, by one who stops waiting', async () => {
    const { link, gateway } = await gatewayAfter([{ key: 'k' }]);
    const page = await visit(browser, link);
    await onResolve(page, (route) => gateway.kill().then(() => route.continue()));
    await openRecord(page, 'k');
    await review(page, 'Resolve as applied');
    await confirm(page);
    await press(page, 'Stop waiting');
    await shown(page, 'It is not known whether your decision was saved for 1 record');
  });
});
