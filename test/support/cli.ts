import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { launch, ROOT } from './processes.js';
import { scratch } from './scratch.js';

export function launchCli(args: string[], { command = join(ROOT, 'dist/cli/main.js'), ...options } = {}) {
  return launch(process.execPath, [command, ...args], options);
}

export function cli(...args: string[]) {
  return launchCli(args).exited;
}

export async function listOps(store: string, ...filter: string[]) {
  const { code, stdout, stderr } = await cli('ops', 'list', '--store', store, '--json', ...filter);
  if (code !== 0) throw new Error(stderr);
  return JSON.parse(stdout);
}

/** The real command, on a free port. */
export async function startGateway(
  upstream: string,
  flags: string[] = [],
  { store = scratch('ops.db'), ...options } = {},
) {
  const gateway = launchCli(
    ['gateway', '--upstream', upstream, '--port', '0', '--store', store, ...flags],
    options,
  );
  const [, url] = await gateway.printed(/listening on (\S+),/);
  const logs = () =>
    gateway.output.stderr
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  return { ...gateway, url, store, logs };
}

/** The flags that give a gateway these routes. */
export function routes(...list: object[]) {
  const path = scratch('routes.json');
  writeFileSync(path, JSON.stringify({ routes: list }));
  return ['--config', path];
}
