import { expect, onTestFinished } from 'vitest';
import { openLedger } from '../../src/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { startApi } from '../support/api.js';
import { launchCli, listOps, startGateway } from '../support/cli.js';
import { send } from '../support/client.js';
import { timeOut } from '../support/ledger.js';
import { scratch } from '../support/scratch.js';

export const LINK = /console at (\S+)/;

export async function startConsole(store: string) {
  return (await launchCli(['console', '--store', store, '--port', '0']).printed(LINK))[1];
}

export async function consoleOver(work) {
  const store = scratch('ops.db');
  const ledger = await openLedger({ store: sqliteStore(store) });
  onTestFinished(() => ledger.close());
  const made = await work(ledger);
  return { store, ledger, made, link: await startConsole(store) };
}

export const leaveUnknown = (ledger, request) =>
  ledger.run(request, timeOut).catch((error) => error.operationId);

/** A gateway and its console, after each of these requests was left unknown by a 502, or by its own `status`. */
export async function gatewayAfter(requests, { flags = ['--admin-port', '0'], ...options } = {}) {
  const api = await startApi((response, _order, { headers }) => {
    const { status = 502 } = requests.find(({ key }) => key === headers['idempotency-key']) ?? {};
    response.writeHead(status).end();
  });
  const gateway = await startGateway(api.url, flags, options);
  for (let at = 0; at < requests.length; at += 50)
    await Promise.all(requests.slice(at, at + 50).map((request) => send(gateway.url, request)));
  const [, link] = await gateway.printed(LINK);
  const unknown = () => listOps(gateway.store, '--state', 'unknown');
  return { api, gateway, link, unknown };
}

/** Fails the test on any script error or breach of the page's policy, and on any request elsewhere. */
export async function visit(browser, link: string, options = {}) {
  const context = await browser().newContext(options);
  const page = await context.newPage();
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => /Content Security/.test(message.text()) && faults.push(message.text()));
  page.on(
    'request',
    (request) => new URL(request.url()).origin === new URL(link).origin || faults.push(request.url()),
  );
  onTestFinished(() => context.close().then(() => expect(faults).toEqual([])));
  await page.goto(link);
  return page;
}

export const press = (page, name: string) => page.getByRole('button', { name }).click();
export const follow = (page, name: string) => page.getByRole('link', { name, exact: true }).click();
export const shown = (page, text: string | RegExp) => page.getByText(text).first().waitFor();

export async function openRecord(page, key: string) {
  await follow(page, 'Unknown');
  await follow(page, key);
  await page.getByRole('heading', { name: `${key} unknown` }).waitFor();
}

/** Opens the dialog with `button`, fills it in and asks for the confirmation. */
export async function review(page, button: string, fields = {}) {
  await press(page, button);
  for (const [label, value] of Object.entries({ Note: 'looked it up', ...fields }))
    await page.getByRole('dialog').getByLabel(label).fill(value);
  await press(page, 'Review');
}

export async function confirm(page, name = 'on call') {
  await page.getByLabel('Your name').fill(name);
  await press(page, 'Confirm');
}

/** Calls `intercept` with the route of the page's first request to save a decision. */
export function onResolve(page, intercept) {
  let isFirst = true;
  return page.route('**/*', (route) => {
    if (!isFirst || route.request().postDataJSON()?.action !== 'resolve') return route.continue();
    isFirst = false;
    return intercept(route);
  });
}
