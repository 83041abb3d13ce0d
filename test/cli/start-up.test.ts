import { existsSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseDestination } from '../../src/cli/relay/brokers.js';
import { startApi } from '../support/api.js';
import { cli, launchCli, routes, startGateway } from '../support/cli.js';
import { send } from '../support/client.js';
import { scratch } from '../support/scratch.js';

const UPSTREAM = ['--upstream', 'http://127.0.0.1:1'];

function file(content) {
  const path = scratch('file');
  writeFileSync(path, content);
  return path;
}

test.for(
  [
    [() => [], '--upstream is required'],
    [() => ['--upstream', 'localhost:3000'], '--upstream must be a URL that starts with http://'],
    [() => ['--upstream', 'http://me:hunter2@127.0.0.1'], 'must not hold a user name or password'],
    [() => [...UPSTREAM, '--prot', '1'], "unknown option '--prot'"],
    [() => [...UPSTREAM, '--port', '80a'], '--port must be a whole number'],
    [() => [...UPSTREAM, '--host', ''], '--host must not be empty'],
    // It is loopback, but not by a name that says so.
    [() => [...UPSTREAM, '--host', '127.1'], 'A gateway on 127.1 needs --store'],
    [() => [...UPSTREAM, '--lease', '30'], '--lease must be a positive duration'],
    [
      () => [...UPSTREAM, '--store', file('These are my notes, long enough to be no empty database.')],
      'not a database',
    ],
    [() => [...UPSTREAM, '--store', scratch('missing/ops.db')], 'no such file or directory'],
    [() => [...UPSTREAM, '--store', scratch()], 'Cannot open'],
    [() => [...UPSTREAM, '--config', scratch('missing.yaml')], 'missing.yaml'],
    [() => [...UPSTREAM, '--config', file('routes:\n  - path: [\n')], 'line 3'],
    [() => [...UPSTREAM, '--config', file('')], '"routes"'],
    [
      () => [...UPSTREAM, ...routes({ path: '/a', repeatible: true })],
      'routes[0] has no option "repeatible"',
    ],
    [() => [...UPSTREAM, ...routes({ path: '/a', window: 30 })], 'routes[0].window'],
    [() => [...UPSTREAM, '--not-applied', '401,200'], '--not-applied must be a whole number from 300 to 599'],
    [() => [...UPSTREAM, ...routes({ path: '/a', key: 'id' })], '{ field: NAME }'],
    [() => [...UPSTREAM, ...routes({ path: '/a', key: { param: 'id' } })], 'no :id in its path'],
    [() => [...UPSTREAM, ...routes({ path: '/a', eventId: { field: 'id' } })], 'needs "onUnknown"'],
    [
      () => [...UPSTREAM, ...routes({ path: '/a', eventId: { field: 'id' }, onUnknown: 'check' })],
      'needs --check-url',
    ],
  ].map(([flags, cause]) => ({ flags, cause })),
)('the gateway stops with one line that says $cause', async ({ flags, cause }) => {
  const { code, stderr } = await launchCli(['gateway', '--port', '0', ...flags()], { cwd: scratch() }).exited;
  expect(code).toBeGreaterThan(0);
  expect(stderr).toMatch(/^retrysafe: [^\n]+\n$/);
  expect(stderr).toContain(cause);
  expect(stderr).not.toContain('hunter2');
});

test('a port that is taken is named', async () => {
  const { port } = new URL((await startApi()).url);
  const { stderr } = await cli('gateway', ...UPSTREAM, '--port', port, '--store', scratch('ops.db'));
  expect(stderr).toMatch(new RegExp(`^retrysafe: Port ${port} is already in use.*\n$`));
});

test('ops does not mistake a mistyped path for an empty store', async () => {
  const path = scratch('typo.db');
  expect(await cli('ops', 'list', '--store', path)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no store'),
  });
  expect(existsSync(path)).toBe(false);
});

test.for([
  ['true', 400],
  ['false', 201],
  ['', 201],
])('flags come from the environment too, with RETRYSAFE_REQUIRE_KEY=%s', async ([required, status]) => {
  const { url: upstream } = await startApi();
  const env = {
    RETRYSAFE_UPSTREAM: upstream,
    RETRYSAFE_PORT: '0',
    RETRYSAFE_HOST: '',
    RETRYSAFE_REQUIRE_KEY: required,
  };
  const cwd = scratch();
  const [url] = await launchCli(['gateway'], { env, cwd }).printed(/http:\/\/127\.0\.0\.1:\d+/);
  expect((await send(url)).status).toBe(status);
  expect(existsSync(`${cwd}/retrysafe.db`)).toBe(true);
});

test('a config file with a BOM, CRLF and comments reads like a clean one', async () => {
  const config = file('\ufeff# Orders\r\nroutes:\r\n  - path: /orders\r\n    key: { field: amount }\r\n');
  const { url } = await startGateway((await startApi()).url, ['--config', config]);
  await send(url);
  expect((await send(url)).replayed).toBe(true);
});

test.for([
  [['--help'], /gateway +Give an HTTP API.*chaos +Put faults/s],
  [['help', 'gateway'], /--upstream <url>/],
  [['ops', '--help'], /list +List records.*replay +Have a parked/s],
  [['ops', 'help', 'resolve'], /ops resolve \[options\] \[ids\.\.\.\].*--not-applied/s],
])('%j finds the commands, which are loaded on demand', async ([args, text]) => {
  expect(await cli(...args)).toMatchObject({ code: 0, stdout: expect.stringMatching(text) });
});

test("a broker's password may hold a bare percent sign", () => {
  expect(parseDestination('--to', 'nats://me:100%@127.0.0.1:1').name).toBe('nats://127.0.0.1:1');
});
