import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { freePort, serverFolder, startServer } from '../servers/server.js';
import { startNginx } from '../support/nginx.js';
import { ROOT } from '../support/processes.js';

export async function isListening(port: number) {
  const socket = connect(port, '127.0.0.1');
  await once(socket, 'connect');
  socket.destroy();
}

const TEMP_PATHS = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
  (name) => `${name}_temp_path ${name};`,
);

async function startFromFile(program: string, args: string[], configFor: (port: number) => string) {
  const [folder, port] = [serverFolder(), await freePort()];
  writeFileSync(join(folder, 'config'), configFor(port));
  const env = { HOME: folder, XDG_CONFIG_HOME: folder, XDG_DATA_HOME: folder, NO_PROXY: '*' };
  const server = await startServer({ program, args, env, folder, port, probe: () => isListening(port) });
  onTestFinished(() => server.stop());
  return `http://127.0.0.1:${port}`;
}

/** For each proxy: its snippet, how that names several servers, and how it starts. */
const PROXIES = {
  nginx: {
    path: 'examples/deploy/nginx.conf',
    listing: (text, addresses) =>
      text.replace(/server APP.*/g, (line) => addresses.map((each) => line.replace('APP', each)).join('\n')),
    start: (configFor) =>
      startNginx(
        (port) =>
          `daemon off; pid nginx.pid; events {} http { access_log off; ${TEMP_PATHS.join(' ')}\n${configFor(port)} }`,
      ),
  },
  haproxy: {
    path: 'examples/deploy/haproxy.cfg',
    listing: (text, addresses) =>
      text.replaceAll('server app1 APP', addresses.map((each, at) => `server app${at} ${each}`).join('\n')),
    start: (configFor) => startFromFile('haproxy', ['-db', '-f', 'config'], configFor),
  },
  caddy: {
    path: 'examples/deploy/Caddyfile',
    listing: (text, addresses) => text.replaceAll('APP', addresses.join(' ')),
    start: (configFor) =>
      startFromFile('caddy', ['run', '--adapter', 'caddyfile', '--config', 'config'], configFor),
  },
};

export const PROXY_NAMES = Object.keys(PROXIES);

/** A proxy on its shipped snippet, before the apps on these ports, until the test ends. Resolves to its URL. */
export function startProxy(name: string, appPorts: number[], edit = (text: string) => text): Promise<string> {
  const { path, listing, start } = PROXIES[name];
  const snippet = edit(readFileSync(join(ROOT, path), 'utf8')).replaceAll('127.0.0.1:3000', 'APP');
  const addresses = appPorts.map((port) => `127.0.0.1:${port}`);
  return start((port) => listing(snippet.replace(':8000', `:${port}`), addresses));
}
