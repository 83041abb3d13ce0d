import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startRedis, startRedisCluster } from '../servers/redis.js';
import { listen, startApi } from '../support/api.js';
import { cli, listOps, startGateway } from '../support/cli.js';
import { send } from '../support/client.js';
import { connectForTest, describeOn } from '../support/databases.js';
import { charge } from '../support/ledger.js';
import { describeWith } from '../support/programs.js';

async function expectSharedByGateways(store) {
  const api = await startApi();
  const gateways = await Promise.all([1, 2].map(() => startGateway(api.url, ['--table', 'shop'], { store })));
  await Promise.all([...gateways, ...gateways].map(({ url }) => send(url, { key: 'k' })));
  expect([(await send(gateways[1].url, { key: 'k' })).replayed, api.effects.length]).toEqual([true, 1]);
  expect(await listOps(store, '--table', 'shop')).toMatchObject([{ key: 'k', state: 'done' }]);
  expect((await gateways[0].kill('SIGTERM')).code).toBe(0);
}

describeOn(['SQLite', 'Postgres', 'MySQL'], (kind) => {
  test('two gateways share the store', async () => expectSharedByGateways((await kind.fresh()).url));

  test('ops refuses a database with no ledger, until migrate has run', async () => {
    const { url } = await kind.fresh();
    expect(await cli('ops', 'list', '--store', url)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('not been set up'),
    });
    for (const _twice of [1, 2]) expect(await cli('migrate', '--store', url)).toMatchObject({ code: 0 });
    expect(await listOps(url)).toEqual([]);
  });

  test('the printed SQL sets up a store for an app that runs no DDL', async () => {
    const { url, pool, open } = await kind.fresh({ multipleStatements: true });
    await expect(open({}, { migrate: false })).rejects.toThrow('retrysafe migrate --print');
    const { stdout } = await cli('migrate', '--print', '--store', url.replace(/\/\/.*/, '//'));
    await (kind.dialect === 'sqlite' ? pool.exec(stdout) : pool.query(stdout));
    expect((await (await open({}, { migrate: false })).transaction(charge, () => 1)).value).toBe(1);
    expect((await cli('migrate', '--print', '--from', '1', '--store', url)).stdout).toBe('');
  });

  test('sweep shows its progress, and ops finds what it archived', async () => {
    const { url, open } = await kind.fresh();
    const ledger = await open({ window: 1 });
    await Promise.all(
      Array.from({ length: 150 }, (_, at) => ledger.run({ kind: 'k', key: String(at) }, () => at)),
    );
    await sleep(5);
    expect(await cli('sweep', '--archive', '--store', url)).toMatchObject({
      stdout: 'Swept 150 records.\n',
      stderr: expect.stringContaining('64 so far'),
    });
    expect(await listOps(url)).toEqual([]);
    const [{ id }] = await listOps(url, '--archived', '--key', '7');
    const shown = await cli('ops', 'show', id, '--archived', '--result', '--json', '--store', url);
    expect(JSON.parse(shown.stdout).result).toBe(7);
  });

  if (kind.dialect === 'sqlite') return;
  test('a user who may only read and write rows is told to migrate, and can then do all the rest', async () => {
    const { url, sql } = await kind.fresh();
    const user = kind.dialect === 'mysql' ? `app@'127.0.0.1'` : 'app';
    const rights = `GRANT SELECT, INSERT, UPDATE, DELETE ON ${kind.dialect === 'mysql' ? '*' : 'ALL TABLES IN SCHEMA public'} TO ${user}`;
    for (const statement of [`CREATE USER ${user}`, rights]) await sql.run(statement);
    const app = connectForTest(url.replace(/\w+@/, 'app@'));
    await expect(app.open()).rejects.toThrow('Run "retrysafe migrate" as a user who may');
    await cli('migrate', '--store', url);
    await sql.run(rights);
    const ledger = await app.open({ window: 1, archive: true });
    await ledger.transaction(charge, () => 1);
    await expect.poll(() => ledger.sweep()).toEqual({ removed: 1 });
  });
});

describeWith(['redis-server'], 'Redis', () => {
  test.for([
    ['a server', async () => [await startRedis()]],
    ['a cluster', startRedisCluster],
  ])('two gateways share %s', async ([, start]) => {
    const nodes = await start();
    onTestFinished(() => Promise.all(nodes.map((node) => node.stop())));
    await expectSharedByGateways(nodes[0].url);
  });

  test('one that would lose records needs --allow-data-loss', async () => {
    const server = await startRedis('appendonly no');
    onTestFinished(() => server.stop());
    expect(await cli('ops', 'list', '--store', server.url)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('appendonly'),
    });
    expect(await listOps(server.url, '--allow-data-loss')).toEqual([]);
  });
});

test.for([
  ['postgres://me:hunter2@127.0.0.1:1/db', 'Cannot connect to Postgres: connect ECONNREFUSED'],
  ['mysql://me:hunter2@127.0.0.1:1/db', 'Cannot connect to MySQL: connect ECONNREFUSED'],
  ['redis://me:hunter2@127.0.0.1:1', 'Cannot connect to Redis: connect ECONNREFUSED'],
  ['postgres://me:hunter2#@127.0.0.1:1/db', 'not a valid URL'],
  ['mongodb://me:hunter2@127.0.0.1:1', 'not mongodb:'],
  ['file:ops.db', 'not file:'],
  [':memory:', 'must name a file'],
])('--store %s gets one line that names the cause, and no password', async ([store, cause]) => {
  const { code, stderr } = await cli('migrate', '--store', store);
  expect([code > 0, stderr]).toEqual([true, expect.stringMatching(/^retrysafe: [^\n]+\n$/)]);
  expect(stderr).toContain(cause);
  expect(stderr).not.toContain('hunter2');
});

test('the command ends although a server that wants a password keeps the connection open', async () => {
  // A stand-in for Postgres, which would hang up after a minute: it offers SCRAM, and then says nothing more.
  const authentication = (code, text) => {
    const message = Buffer.from(`R${'\0'.repeat(8)}${text}`);
    message.writeInt32BE(message.length - 1, 1);
    message.writeInt32BE(code, 5);
    return message;
  };
  const server = createServer((socket) => {
    const replies = [authentication(10, 'SCRAM-SHA-256\0\0'), authentication(11, 'r=a,s=YQ==,i=1')];
    socket.on('data', () => socket.write(replies.shift() ?? '')).on('error', () => {});
  });
  const store = (await listen(server)).replace('http://', 'postgres://me@');
  expect(await cli('migrate', '--store', store)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('password'),
  });
});
