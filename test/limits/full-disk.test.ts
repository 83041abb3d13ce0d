import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, rmdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { startApi } from '../support/api.js';
import { startGateway } from '../support/cli.js';
import { expectProblem, send } from '../support/client.js';

const BYTES = 2 ** 21;

/** A small file system, until the test ends. Where it may not be mounted, as in most containers, the test is skipped. */
function mountDisk(skip) {
  const folder = mkdtempSync(join(tmpdir(), 'retrysafe-disk-'));
  onTestFinished(() => rmdirSync(folder));
  const { status, stderr, error } = spawnSync('mount', [
    '-t',
    'tmpfs',
    '-o',
    `size=${BYTES}`,
    'tmpfs',
    folder,
  ]);
  skip(status !== 0, `cannot mount a tmpfs: ${error?.message ?? String(stderr).trim()}`);
  // Lazily, since the SQLite port keeps a closed file open until its statements are collected.
  onTestFinished(() => void execFileSync('umount', ['--lazy', folder]));
  const filler = join(folder, 'filler');
  return {
    store: join(folder, 'ops.db'),
    fill: () => expect(() => writeFileSync(filler, Buffer.alloc(BYTES))).toThrow('ENOSPC'),
    free: () => rmSync(filler),
  };
}

async function openOn({ store }) {
  const ledger = await openLedger({ store: sqliteStore(store) });
  onTestFinished(() => ledger.close({ timeout: 1 }));
  return ledger;
}

test('the gateway refuses new keys, and with room again has lost no result and repeats nothing', async ({
  skip,
}) => {
  const disk = mountDisk(skip);
  const api = await startApi();
  const { url } = await startGateway(api.url, [], disk);
  await send(url, { key: 'before' });
  const held = api.hold();
  const during = send(url, { key: 'during' });
  await held.arrived;
  disk.fill();
  held.release();
  expect((await during).text).toBe('{"order":2}');
  expectProblem(await send(url, { key: 'during' }), 409, 'in-progress', 'unknown');
  expectProblem(await send(url, { key: 'after' }), 503, 'unavailable', 'unknown');
  expect([(await send(url, { key: 'before' })).replayed, api.effects.length]).toEqual([true, 2]);

  disk.free();
  await expect
    .poll(() => send(url, { key: 'during' }))
    .toMatchObject({ text: '{"order":2}', replayed: true });
  expect([(await send(url, { key: 'after' })).status, api.effects.length]).toEqual([201, 3]);
});

test('a gateway that is killed on a full disk leaves its unrecorded result unknown', async ({ skip }) => {
  const disk = mountDisk(skip);
  const api = await startApi((response) => (disk.fill(), response.end()));
  const first = await startGateway(api.url, ['--lease', '3s'], disk);
  expect((await send(first.url, { key: 'a' })).status).toBe(200);
  await first.kill();

  disk.free();
  const { url } = await startGateway(api.url, [], disk);
  await expect.poll(async () => (await send(url, { key: 'a' })).text).toContain('/outcome-unknown');
  expect(api.effects).toHaveLength(1);
});

test('of calls that meet a full disk, those that ran are told so, and each runs once', async ({ skip }) => {
  const disk = mountDisk(skip);
  const ledger = await openOn(disk);
  const keys = Array.from({ length: 40 }, (_, at) => `k${at}`);
  const effects = [];
  const effect = ({ key }) => (effects.push(key) === 10 && disk.fill(), key);
  const runAll = (some) =>
    Promise.all(
      some.map((key) =>
        ledger.run({ kind: 'a', key }, effect).then(
          ({ value }) => value,
          ({ code }) => code,
        ),
      ),
    );
  await runAll(keys.slice(0, 9));
  expect(await runAll(keys.slice(0, 20))).toEqual(keys.slice(0, 20));
  const [recorded, unrecorded, refused] = [keys.slice(0, 9), keys.slice(9, 20), keys.slice(20)];
  expect(await runAll(keys)).toEqual([
    ...recorded,
    ...unrecorded.map(() => 'IN_PROGRESS'),
    ...refused.map(() => 'STORE_UNAVAILABLE'),
  ]);
  expect(effects).toEqual(keys.slice(0, 20));

  disk.free();
  await expect.poll(() => runAll(keys)).toEqual(keys);
  expect(effects.toSorted()).toEqual(keys.toSorted());
});

test('a transaction that meets a full disk leaves no row, and its retry writes one', async ({ skip }) => {
  const disk = mountDisk(skip);
  const ledger = await openOn(disk);
  const query = (key, sql) => ledger.transaction({ kind: 'a', key }, (tx) => tx.prepare(sql).all());
  const insert = (key, bytes = 1) => query(key, `INSERT INTO orders VALUES ('${key}', zeroblob(${bytes}))`);
  await query('create', 'CREATE TABLE orders (key, content)');
  await insert('before');
  disk.fill();
  await expect(insert('at commit')).rejects.toMatchObject({ code: 'NOT_APPLIED' });
  // More than the page cache holds, so that the statement itself writes to the disk.
  await expect(insert('in handler', 40e6)).rejects.toThrow('disk is full');
  expect((await insert('before')).replayed).toBe(true);

  disk.free();
  const keys = ['before', 'at commit', 'in handler'];
  for (const key of keys) await insert(key);
  expect((await query('read', 'SELECT key FROM orders')).value).toEqual(keys.map((key) => ({ key })));
});
