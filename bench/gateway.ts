import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { postgresUrl } from './databases.js';
import { type Comparison, type Defer, type Side, scratchPath } from './harness.js';
import { type NextKey, postOrders, startServer } from './http-load.js';

const CLI = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));

/** Starts a proxy before the API at this URL, and resolves to its own. */
type StartProxy = (defer: Defer, api: string) => Promise<string>;

const PEERS = { 'http-proxy': 'servers/http-proxy.ts', 'a bare proxy': 'servers/bare-proxy.ts' };

function gateway(...more: string[]): StartProxy {
  return (defer, api) => {
    const flags = ['--upstream', api, '--port', '0', '--store', scratchPath(defer, 'gateway.db'), ...more];
    return startServer(defer, CLI, 'gateway', ...flags);
  };
}

function through(startProxy: StartProxy, bytes: number, key?: NextKey): Side {
  return async (defer) => {
    const api = await startServer(defer, 'servers/echo-api.ts');
    return postOrders(defer, await startProxy(defer, api), bytes, key);
  };
}

/** The app writes its receipts on both sides, so this is the cost of the gateway's looking them up. */
function beforeShop(hasReceipts: boolean): Side {
  return async (defer) => {
    const database = await postgresUrl(defer);
    execFileSync(process.execPath, [CLI, 'migrate', '--store', database, '--part', 'receipts']);
    const api = await startServer(defer, 'servers/receipts-api.ts', database);
    const flags = ['--upstream', api, '--port', '0', '--store', scratchPath(defer, 'gateway.db')];
    if (hasReceipts) flags.push('--receipts', database);
    return postOrders(defer, await startServer(defer, CLI, 'gateway', ...flags), 200);
  };
}

function against(peerName: keyof typeof PEERS, name: string, bytes: number, key?: NextKey): Comparison {
  const ours = timed(through(gateway(), bytes, key));
  const peer = timed(through((defer, api) => startServer(defer, PEERS[peerName], api), bytes, key));
  const remark = async (): Promise<string> => `99th percentile ${ours.slowMs()} ms against ${peer.slowMs()}`;
  return { name, peerName, ours: ours.side, peer: peer.side, remark };
}

/** The side, and the 99th percentile of its calls. The first third of them count as warming up. */
function timed(side: Side): { side: Side; slowMs(): string } {
  const times: number[] = [];
  return {
    async side(defer) {
      const call = await side(defer);
      return async () => {
        const start = performance.now();
        await call();
        times.push(performance.now() - start);
      };
    },
    slowMs() {
      const sorted = times.slice(times.length / 3).sort((a, b) => a - b);
      return (sorted[Math.floor(0.99 * sorted.length)] as number).toFixed(1);
    },
  };
}

export const gatewayComparisons = [
  against('http-proxy', 'Gateway on SQLite, 200 bytes', 200),
  against('http-proxy', 'Gateway on SQLite, 5 kB each way', 5000),
  against('http-proxy', 'Gateway on SQLite, 100 kB each way', 100_000),
  { ...against('http-proxy', 'Gateway on SQLite, one caller', 200), callers: 1 },
  against('a bare proxy', 'Gateway, requests with no key', 200, () => undefined),
  {
    name: 'Gateway with receipts in Postgres',
    ours: beforeShop(true),
    peer: beforeShop(false),
    peerName: 'without',
  } satisfies Comparison,
  {
    name: 'Gateway with metrics',
    ours: through(gateway('--admin-port', '0'), 200),
    peer: through(gateway(), 200),
    peerName: 'without',
  } satisfies Comparison,
];
