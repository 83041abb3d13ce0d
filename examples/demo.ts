// What `npm start` runs. Flags go to the gateway; with --upstream, it fronts that API instead of the sample.
import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Server } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { DatabaseSync } from '@photostructure/sqlite';
import { type Crash, ordersApi } from './orders-api.js';

const CLI = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const flags = process.argv.slice(2);

/** Runs `retrysafe gateway`. This process lives as long as that one does. */
function gateway(args: string[]): ChildProcessByStdio<null, Readable, null> {
  const child = spawn(process.execPath, [CLI, 'gateway', '--admin-port', '0', ...args], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => child.kill(signal));
  process.on('exit', () => child.kill());
  return child.on('close', (code) => process.exit(code ?? 1));
}

async function listen(server: Server): Promise<string> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** A network that delivers the request to `url`, and loses the response. */
function losingResponses(url: string): Promise<string> {
  const { hostname, port } = new URL(url);
  return listen(
    createServer((client) => {
      const server = client.pipe(connect(Number(port), hostname));
      server.once('data', () => [client, server].map((socket) => socket.destroy()));
    }),
  );
}

/** Places one order as a careful client would: with a key, and at each origin in turn until it succeeds. */
async function buyOnce(key: string, ...origins: string[]): Promise<void> {
  for (const [attempt, origin] of origins.entries()) {
    const headers = { 'Idempotency-Key': key, 'Content-Type': 'application/json' };
    const response = await fetch(`${origin}/orders`, {
      method: 'POST',
      headers,
      body: '{"item":"book"}',
    }).catch(() => undefined);
    const remark = response?.headers.has('Idempotent-Replayed')
      ? 'replayed'
      : response?.headers.get('Idempotency-Outcome');
    const outcome = response ? [response.status, remark ?? []].flat().join(', ') : 'the response is lost';
    console.log(`  ${attempt === 0 ? 'POST /orders' : 'retry       '}  ${outcome}`);
    if (response?.ok) return;
  }
}

async function demonstrate(): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), 'retrysafe-demo-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  const [shop, store] = [join(folder, 'shop.db'), join(folder, 'demo.db')];
  const database = new DatabaseSync(shop);
  const crashes: Crash[] = [];
  const api = await listen(ordersApi(database, crashes));
  const [banner] = await once(
    gateway(['--upstream', api, '--store', store, '--receipts', shop, ...flags]).stdout,
    'data',
  );
  const url = /http:\S+(?=,)/.exec(String(banner))?.[0];
  if (!url) return console.log(String(banner));

  const show = async (title: string, key: string, ...origins: string[]): Promise<void> => {
    console.log(title);
    await buyOnce(key, ...origins);
    console.log(`  Orders placed: ${database.prepare('DELETE FROM orders').run().changes}\n`);
  };
  await show('One purchase, straight to the API:', 'demo-1', await losingResponses(api), api);
  await show('The same purchase, through the gateway:', 'demo-1', await losingResponses(url), url);
  crashes.push('before its commit');
  await show(
    'The API crashes before its commit. There is no receipt, so the key is free:',
    'demo-2',
    url,
    url,
  );
  crashes.push('after its commit');
  await show('The API crashes after its commit. Its receipt has the response:', 'demo-3', url, url);
  console.log(`The gateway is at ${url} until you press Ctrl-C. Send this twice:\n`);
  console.log(`  curl -i ${url}/orders -H 'Idempotency-Key: order-1' -d item=book\n`);
  console.log(`Its records are in the console: ${/http:\S+token=\S+/.exec(String(banner))?.[0]}`);
}

const ownApi = process.env.RETRYSAFE_UPSTREAM || flags.some((flag) => /^--upstream(?:=|$)/.test(flag));
if (ownApi) gateway(flags).stdout.pipe(process.stdout);
else await demonstrate();
