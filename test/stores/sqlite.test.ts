import { copyFileSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DatabaseSync } from '@photostructure/sqlite';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { openDatabase } from '../../src/stores/sqlite/database.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { storeContract } from '../../src/testing/index.js';
import { charge } from '../support/ledger.js';
import { launch } from '../support/processes.js';
import { scratch } from '../support/scratch.js';
import { testSharedHandle } from '../support/shared-handle.js';

async function open(source, options = {}) {
  const ledger = await openLedger({ store: sqliteStore(source), ...options });
  onTestFinished(() => ledger.close());
  return ledger;
}

describe.for([
  ['a path', (path) => path],
  ['a handle', (path) => new DatabaseSync(path)],
])('on %s', ([, source]) => {
  test.for(storeContract)('$name', (contract) => {
    const path = scratch('ops.db');
    return contract.run(() => sqliteStore(source(path)));
  });
});

describe('on a shared handle', () => testSharedHandle(DatabaseSync));
describe.runIf(process.versions.sqlite)('on a shared handle of node:sqlite', () =>
  testSharedHandle(process.getBuiltinModule('node:sqlite')?.DatabaseSync),
);

test.for([{ migrate: 'false' }, { migrate: 0 }, { table: 5 }, { table: null }, null])(
  'the options %j are refused, and no file is made',
  (options) => {
    const path = scratch('ops.db');
    expect(() => sqliteStore(path, options)).toThrow(expect.objectContaining({ code: 'INVALID_ARGUMENT' }));
    expect(readdirSync(dirname(path))).toEqual([]);
  },
);

test('once the ledger is closed, the file alone holds its records', async () => {
  const [path, copy] = [scratch('ops.db'), scratch('copy.db')];
  const ledger = await open(path);
  await ledger.run(charge, () => 1);
  await ledger.close();
  copyFileSync(path, copy);
  expect(await (await open(copy)).run(charge, () => 2)).toEqual({ value: 1, replayed: true });
});

test('a file that has grown large keeps a short log, so that no checkpoint takes long', async () => {
  const ledger = await openLedger({ store: sqliteStore(scratch('large.db')) });
  onTestFinished(() => ledger.close());
  const inTransaction = async (key, work) => (await ledger.transaction({ kind: 'k', key }, work)).value;
  const logPages = (db) => db.prepare('PRAGMA wal_autocheckpoint').get().wal_autocheckpoint;
  expect(await inTransaction('small', logPages)).toBe(10_000);
  await inTransaction('fill', (db) => db.exec('CREATE TABLE filling AS SELECT zeroblob(70000000)'));
  expect(await inTransaction('large', logPages)).toBe(1200);
});

test('the file and its journal are for their owner only', async () => {
  const path = scratch('ops.db');
  await (await open(path)).run(charge, () => 1);
  const files = readdirSync(dirname(path));
  expect(files).toEqual(['ops.db', 'ops.db-shm', 'ops.db-wal']);
  for (const file of files) expect(statSync(join(dirname(path), file)).mode & 0o777).toBe(0o600);
});

test('a handle is made durable, and stays open after the ledger closes', async () => {
  const database = new DatabaseSync(scratch('app.db'));
  database.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL');
  await (await open(database)).close();
  expect(database.prepare('PRAGMA synchronous').get().synchronous).toBe(2);
});

test("a claim never joins the user's open transaction, whose rollback would free it", async () => {
  const database = new DatabaseSync(scratch('app.db'));
  const ledger = await open(database);
  const events = [];
  database.exec('BEGIN');
  const running = ledger.run(charge, () => events.push('effect'));
  await sleep(50);
  database.exec('ROLLBACK');
  events.push('rollback');
  await running;
  await ledger.run(charge, () => events.push('effect'));
  expect(events).toEqual(['rollback', 'effect']);
});

test.for([0, 1, 2, 3, 'after a wait for the lock'])(
  'a statement on a lent handle does not join a transaction that the user begins meanwhile (%s)',
  async (moment) => {
    const path = scratch('app.db');
    const [database, rival] = [new DatabaseSync(path), new DatabaseSync(path)];
    database.exec('PRAGMA journal_mode = WAL; CREATE TABLE parked (id)');
    const { transactions } = (await open(database)).engine;
    if (typeof moment === 'string') rival.exec('BEGIN IMMEDIATE');
    const parking = transactions.connect((session) => session.run('INSERT INTO parked VALUES (1)'));
    if (typeof moment === 'string') await sleep(10).then(() => rival.exec('ROLLBACK'));
    else for (let tick = 0; tick < moment; tick++) await Promise.resolve();
    database.exec('BEGIN');
    await sleep(30);
    database.exec('ROLLBACK');
    await parking;
    expect(database.prepare('SELECT * FROM parked').all()).toHaveLength(1);
  },
);

test('a lock held elsewhere refuses the call by its cause, and the effect never starts', async () => {
  const path = scratch('ops.db');
  const ledger = await open(path);
  // By the same SQLite: two copies of it in one process do not see each other's locks.
  const rival = openDatabase(path);
  let effects = 0;
  rival.exec('BEGIN IMMEDIATE');
  await expect(ledger.run(charge, () => ++effects)).rejects.toMatchObject({
    code: 'STORE_UNAVAILABLE',
    message: expect.stringContaining('another transaction has held'),
  });
  rival.exec('ROLLBACK');
  expect(await ledger.run(charge, () => ++effects)).toEqual({ value: 1, replayed: false });
});

test('processes that start together on a new file all migrate it, and one runs the effect', async () => {
  const program = `
    import { openLedger } from 'retrysafe';
    import { sqliteStore } from 'retrysafe/sqlite';
    const [path, startAt] = process.argv.slice(1);
    await new Promise((resolve) => setTimeout(resolve, startAt - Date.now()));
    const ledger = await openLedger({ store: sqliteStore(path), wait: '30s' });
    await ledger.run({ kind: 'k', key: 'k' }, () => console.log('ran'));
    await ledger.close();`;
  const args = [
    '--no-warnings',
    '--input-type=module',
    '-e',
    program,
    scratch('ops.db'),
    String(Date.now() + 1000),
  ];
  const results = await Promise.all(Array.from({ length: 8 }, () => launch(process.execPath, args).exited));
  expect(results.map(({ code, stderr }) => [code, stderr])).toEqual(results.map(() => [0, '']));
  expect(results.map(({ stdout }) => stdout).join('')).toBe('ran\n');
});

test('a store from a newer release is refused by name', async () => {
  const path = scratch('ops.db');
  await (await open(path)).close();
  new DatabaseSync(path).exec('INSERT INTO retrysafe_operations_migrations VALUES (99)');
  await expect(open(path)).rejects.toMatchObject({
    code: 'STORE_INCOMPATIBLE',
    message: expect.stringMatching(/ops\.db.*newer retrysafe.*version 99/),
  });
});

test('a file that is no database is refused and left as it was', async () => {
  const path = scratch('notes.txt');
  writeFileSync(path, 'These are my notes, and there are enough of them to fill a header.');
  await expect(open(path)).rejects.toThrow(/notes\.txt: file is not a database/);
  expect(readFileSync(path, 'utf8')).toMatch(/^These are my notes/);
});

test("a server's URL is refused, and not repeated", () => {
  expect(() => sqliteStore('postgres://shop:secret@127.0.0.1/shop')).toThrow(/^(?!.*secret).*not a URL/);
});
