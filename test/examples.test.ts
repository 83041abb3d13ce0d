import { execSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { startApi } from './support/api.js';
import { send } from './support/client.js';
import { launchScript, ROOT } from './support/processes.js';
import { scratch } from './support/scratch.js';

test("the demo shows two orders without the gateway and one with it, then serves the README's curl lines", async () => {
  const demo = launchScript('examples/demo.ts', ['--port', '0'], { endWith: 'SIGTERM' });
  const [, url] = await demo.printed(/is at (\S+) until/);
  expect(demo.output.stdout).toMatch(/lost.*Orders placed: 2.*lost.*201, replayed\s+Orders placed: 1/s);
  expect(demo.output.stdout).toMatch(
    /before its commit.*\n.*502, not-applied\n +retry +201\n +Orders placed: 1/,
  );
  expect(demo.output.stdout).toMatch(
    /after its commit.*\n +POST \/orders +201, replayed\n +Orders placed: 1/,
  );

  const lines = readFileSync(`${ROOT}/README.md`, 'utf8').match(/^curl .*/gm);
  const curl = (line) => execSync(line.replace('http://127.0.0.1:8080', url), { stdio: 'pipe' }).toString();
  expect(lines.map(curl)).toEqual([
    expect.stringMatching(/^HTTP\/1.1 201(?!.*Replayed)/s),
    expect.stringContaining('Idempotent-Replayed: true'),
    expect.stringContaining('key-reused'),
  ]);
  const [, link] = await demo.printed(/console: (\S+#token=\S+)\n/);
  expect(await (await fetch(link)).text()).toContain('<title>retrysafe');
  expect(await demo.kill('SIGINT')).toMatchObject({ code: 0 });
});

test("with --upstream, the demo fronts the user's API and sends it nothing of its own", async () => {
  const api = await startApi();
  const demo = launchScript(
    'examples/demo.ts',
    ['--upstream', api.url, '--port', '0', '--store', scratch('ops.db')],
    { endWith: 'SIGTERM' },
  );
  const [, url] = await demo.printed(/listening on (\S+),/);
  for (const replayed of [false, true]) expect(await send(url, { key: 'k' })).toMatchObject({ replayed });
  expect(api.effects).toHaveLength(1);
});

test('the charge example charges once', async () => {
  const { stdout } = await launchScript('examples/charge.ts').exited;
  expect(stdout).toBe(
    'OUTCOME_UNKNOWN\nOUTCOME_UNKNOWN\n{ value: { cents: 500 }, replayed: true }\nCharges: 1\n',
  );
});

test('a retry pays twice behind a lock, and once in a transaction', async () => {
  const { stdout } = await launchScript('examples/lock-or-transaction.ts').exited;
  expect(stdout).toBe('Payments with a lock: 2\nPayments with a transaction: 1\n');
});
