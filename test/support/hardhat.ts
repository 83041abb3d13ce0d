/**
 * Hardhat's node, driven by the calls that the tests use on anvil. Its pool, state, estimates, receipts and errors are
 * its own. It has no finality and no reorgs, so those are modelled here, by a depth and by snapshots.
 */
import { spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { afterAll } from 'vitest';
import { createRpcClient } from '../../src/rpc/index.js';
import { toHex } from '../../src/senders/evm/hex.js';
import { ROOT } from './processes.js';
import { startFront } from './rpc-server.js';

/** A node takes seconds to start, so the tests of one file share one for each set of flags. */
const nodes = new Map();
const cleanUps = [];
afterAll(() => cleanUps.forEach((cleanUp) => cleanUp()));

async function launchNode(flags: string[]) {
  const flag = (name) => (flags.includes(name) ? flags[flags.indexOf(name) + 1] : undefined);
  const settings = {
    chainId: Number(flag('--chain-id') ?? 31337),
    blockGasLimit: Number(flag('--gas-limit') ?? 30_000_000),
    hardfork: flag('--hardfork'),
  };
  // It gets a home of its own, in which telemetry has been declined.
  const home = mkdtempSync(join(tmpdir(), 'retrysafe-hardhat-'));
  for (const folder of ['hardhat-nodejs', 'Library/Preferences/hardhat-nodejs']) {
    mkdirSync(join(home, folder), { recursive: true });
    writeFileSync(join(home, folder, 'telemetry-consent.json'), '{ "consent": false }');
  }
  const env = {
    HOME: home,
    XDG_CONFIG_HOME: home,
    CI: 'true',
    HARDHAT_DISABLE_TELEMETRY_PROMPT: 'true',
    HARDHAT_NETWORK_SETTINGS: JSON.stringify(settings),
  };
  const command = ['node_modules/hardhat/internal/cli/cli.js', '--config', 'test/support/hardhat.config.cjs'];
  const child = spawn(process.execPath, [...command, 'node', '--hostname', '127.0.0.1', '--port', '0'], {
    cwd: ROOT,
    env,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  cleanUps.push(() => {
    child.kill('SIGKILL');
    rmSync(home, { recursive: true, force: true });
  });
  for await (const line of createInterface(child.stdout)) {
    const url = /server at (http:\/\/[\d.:]+)/.exec(line)?.[1];
    if (!url) continue;
    setImmediate(() => child.stdout.resume());
    return createRpcClient({ urls: [url], attempts: 1, timeout: '30s' });
  }
  throw new Error('Hardhat did not start.');
}

/** Resolves to the URL of an empty chain. */
export async function startHardhat(flags: string[], finality: number) {
  if (!nodes.has(String(flags))) nodes.set(String(flags), launchNode(flags));
  const client = await nodes.get(String(flags));
  const call = (method, ...params) => client.call(method, params);
  await call('hardhat_reset');
  await call('hardhat_setLoggingEnabled', false);
  await call('evm_setAutomine', false);

  const snapshots = new Map();
  const height = async () => Number(await call('eth_blockNumber'));
  const pooled = () => call('eth_pendingTransactions');
  const drop = (transactions) =>
    Promise.all(transactions.map(({ hash }) => call('hardhat_dropTransaction', hash)));
  const mine = async (blocks) => {
    for (let block = 0; block < Number(blocks); block++) {
      snapshots.set(await height(), await call('evm_snapshot'));
      await call('evm_mine');
    }
  };
  const changes = {
    anvil_mine: mine,
    async anvil_reorg(depth) {
      await call('evm_revert', snapshots.get((await height()) - depth));
      await drop(await pooled());
      await call('evm_increaseTime', 100);
      await mine(depth);
    },
    anvil_dropAllTransactions: async () => drop(await pooled()),
    async anvil_dropTransaction(hash) {
      const all = await pooled();
      const first = all.find((item) => item.hash === hash);
      await drop(
        all.filter(({ from, nonce }) => from === first?.from && Number(nonce) >= Number(first.nonce)),
      );
    },
  };
  const reads = {
    async eth_getBlockByNumber(tag, whole) {
      return call(
        'eth_getBlockByNumber',
        tag === 'finalized' ? toHex(Math.max(0, (await height()) - finality)) : tag,
        whole,
      );
    },
    async txpool_content() {
      const all = await pooled();
      const pending = {};
      for (const from of new Set(all.map((item) => item.from))) {
        const byNonce = new Map(
          all.filter((item) => item.from === from).map((item) => [Number(item.nonce), item]),
        );
        pending[from] = [];
        for (
          let nonce = Number(await call('eth_getTransactionCount', from, 'latest'));
          byNonce.has(nonce);
          nonce++
        )
          pending[from].push(byNonce.get(nonce));
      }
      return { pending };
    },
  };

  // A change takes several calls, and nobody may see the chain between them.
  let changing = Promise.resolve();
  const front = await startFront(async (method, params = []) => {
    if (changes[method]) {
      const changed = changing.then(() => changes[method](...params));
      changing = changed.catch(() => {});
      return changed;
    }
    await changing;
    return reads[method]?.(...params) ?? call(method.replace('anvil_', 'hardhat_'), ...params);
  });
  return front.url;
}
