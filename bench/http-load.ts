import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { Pool } from 'undici';
import type { Call, Defer } from './harness.js';
import { orderOf } from './payloads.js';

/** Starts a server in a process of its own, and resolves to the first URL that it prints. */
export async function startServer(defer: Defer, script: string, ...args: string[]): Promise<string> {
  const loader = script.endsWith('.ts') ? ['--import', 'tsx'] : [];
  const path = fileURLToPath(new URL(script, import.meta.url));
  const child = spawn(process.execPath, [...loader, path, ...args], { stdio: ['ignore', 'pipe', 'pipe'] });
  const complaints = text(child.stderr);
  const closed = once(child, 'close');
  defer(() => child.kill() && closed);
  const [printed] = await Promise.race([once(child.stdout, 'data'), closed]);
  const url = /http:\/\/[\d.:]+/.exec(String(printed))?.[0];
  if (!url) throw new Error(`${script} did not start: ${await complaints}`);
  return url;
}

/** Gives each request's key, or undefined to send none. */
export type NextKey = () => string | undefined;

/** Posts an order of about `bytes`, under a new key unless one is given. */
export function postOrders(defer: Defer, url: string, bytes: number, nextKey: NextKey = randomUUID): Call {
  const pool = new Pool(url);
  defer(() => pool.destroy());
  const body = Buffer.from(JSON.stringify(orderOf(bytes)));
  const constant = ['content-type', 'application/json', 'authorization', 'Bearer 4f9d2c7e1b8a'];
  return () =>
    new Promise<void>((resolve, reject) => {
      const key = nextKey();
      const headers = key === undefined ? constant : [...constant, 'idempotency-key', key];
      pool.dispatch(
        { method: 'POST', path: '/orders', headers, body },
        {
          onRequestStart: () => {},
          onResponseStart: (_controller, status) =>
            status === 201 || reject(new Error(`${url} said ${status}.`)),
          onResponseEnd: () => resolve(),
          onResponseError: (_controller, error) => reject(error),
        },
      );
    });
}
