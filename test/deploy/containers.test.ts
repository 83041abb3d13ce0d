// No container engine runs here. These tests carry out the files' own commands, in a folder that stands for the image.
import { execSync } from 'node:child_process';
import { chmodSync, cpSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { read } from '../docs/pages.js';
import { freePort, serverFolder } from '../servers/server.js';
import { startApi } from '../support/api.js';
import { send } from '../support/client.js';
import { describeOn } from '../support/databases.js';
import { launch, ROOT } from '../support/processes.js';

const root = serverFolder();
const image = { workdir: root, env: {}, entrypoint: [], cmd: [] };

/** Moves the image's paths into our folder, and keeps its listeners on loopback. */
const local = (text: string) =>
  text
    .replace(/(?<=^|[ =])\/(?=app\b|data\b)/g, `${root}/`)
    .replace('-o node', `-o ${userInfo().username}`)
    .replaceAll('0.0.0.0', '127.0.0.1');

const variables = (pairs: string[]) => Object.fromEntries(pairs.map((pair) => local(pair).split('=')));

function shell(command: string, cwd: string) {
  // The variables that `npm test` sets would point npm at this repository.
  const inherited = Object.entries(process.env).filter(([name]) => !/^npm_(?!config_registry)/.test(name));
  const env = {
    ...Object.fromEntries(inherited),
    npm_config_prefer_offline: 'true',
    npm_config_update_notifier: 'false',
  };
  execSync(command, { cwd, env, stdio: 'pipe' });
}

/** Packs a copy with no scripts, since `prepare` would rewrite dist/ under the other tests. */
function pack(folder: string) {
  const manifest = JSON.parse(read('package.json'));
  for (const path of manifest.files) cpSync(join(ROOT, path), join(folder, path), { recursive: true });
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ ...manifest, scripts: {} }));
  shell('npm pack', folder);
}

beforeAll(() => {
  const context = join(root, 'context');
  pack(context);
  const instructions = {
    WORKDIR: (path) => mkdirSync((image.workdir = local(path))),
    COPY: (paths) => shell(`cp ${context}/${paths}`, image.workdir),
    RUN: (command) => shell(local(command), image.workdir),
    // Stands in for a user who does not own the folder.
    USER: () => chmodSync(image.workdir, 0o555),
    ENV: (pairs) => Object.assign(image.env, variables(pairs.split(' '))),
    ENTRYPOINT: (list) => (image.entrypoint = JSON.parse(list).map(local)),
    CMD: (list) => (image.cmd = JSON.parse(list)),
  };
  for (const [, name, rest] of read('examples/deploy/Dockerfile').matchAll(/^([A-Z]+) (.+)/gm))
    if (!['FROM', 'EXPOSE'].includes(name)) instructions[name](rest);
});
afterAll(() => {
  chmodSync(image.workdir, 0o755);
  rmSync(root, { recursive: true, force: true });
});

function run(env: object, args = image.cmd) {
  // Root could otherwise write anywhere.
  const limits = process.getuid() === 0 ? ['setpriv', '--bounding-set=-dac_override'] : [];
  const [program, ...rest] = [...limits, ...image.entrypoint, ...args.map(local)];
  return launch(program, rest, { cwd: image.workdir, env: { ...image.env, ...env } });
}

test("the image refuses to start with no store, and with the manual's volume a new container replays", async () => {
  const api = await startApi();
  const settings = { RETRYSAFE_UPSTREAM: api.url, RETRYSAFE_PORT: '0' };
  expect(await run(settings).exited).toMatchObject({
    stdout: '',
    stderr: expect.stringContaining('retrysafe.db'),
  });

  const inManual = variables(read('docs/deploying.md').match(/(?<=-e )RETRYSAFE_\S+/g));
  for (const replayed of [false, true]) {
    const container = run({ ...inManual, ...settings });
    const [, url] = await container.printed(/listening on (\S+),/);
    expect(await send(url, { key: 'k1' })).toMatchObject({ status: 201, replayed });
    expect((await container.kill('SIGTERM')).code).toBe(0);
  }
  expect(api.effects).toHaveLength(1);
});

describeOn(['Postgres'], (kind) => {
  test("the pod's gateway passes its probes, and finishes a request while it is being stopped", async () => {
    const api = await startApi();
    const [deployment, service] = parseAllDocuments(read('examples/deploy/kubernetes.yaml')).map((each) =>
      each.toJS(),
    );
    const { containers, initContainers } = deployment.spec.template.spec;
    const [[gateway], [app]] = [containers, initContainers];
    const ports = { 3000: new URL(api.url).port, 8080: await freePort(), 8090: await freePort() };
    const secret = {
      store: await kind.server.createDatabase(),
      receipts: await kind.server.createDatabase(),
      'console-token': 'a-token-that-is-only-for-this-test',
    };
    const env = gateway.env.map(({ name, valueFrom }) => [name, secret[valueFrom.secretKeyRef.key]]);
    const container = run(
      { ...Object.fromEntries(env), RETRYSAFE_PORT: ports[8080] },
      gateway.args.map((arg) => arg.replace(/3000|8090/, (port) => ports[port])),
    );
    await container.printed(/listening on/);

    const origin = (port) => `http://127.0.0.1:${ports[port]}`;
    const probe = async ({ httpGet: { port, path } }) =>
      (await send(origin(port), { method: 'GET', path })).status;
    const probes = [gateway.livenessProbe, gateway.readinessProbe, app.readinessProbe];
    expect(await Promise.all(probes.map(probe))).toEqual([200, 200, 201]);

    const { arrived, release } = api.hold();
    const answer = send(origin(service.spec.ports[0].targetPort), { key: 'k1' });
    await arrived;
    const [program, ...args] = gateway.lifecycle.preStop.exec.command;
    expect((await launch(program, args).exited).code).toBe(0);
    const stopped = container.kill('SIGTERM');
    await expect.poll(() => probe(gateway.readinessProbe)).toBe(503);
    expect(await probe(gateway.livenessProbe)).toBe(200);
    release();
    expect([(await answer).status, (await stopped).code]).toEqual([201, 0]);
  });
});
