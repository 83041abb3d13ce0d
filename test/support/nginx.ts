import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { freePort, serverFolder, startServer } from '../servers/server.js';
import { send } from './client.js';

const TEMP_PATHS = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi']
  .map((name) => `${name}_temp_path ${name};`)
  .join(' ');

/** nginx until the test ends. `config` is the inside of its one server, or makes the whole file from a port. */
export async function startNginx(config: string | ((port: number) => string)) {
  const [folder, port] = [serverFolder(), await freePort()];
  const whole =
    typeof config === 'function'
      ? config(port)
      : `daemon off; pid nginx.pid; events {} http { access_log off; ${TEMP_PATHS} server { listen 127.0.0.1:${port}; ${config} } }`;
  writeFileSync(join(folder, 'nginx.conf'), whole);
  const url = `http://127.0.0.1:${port}`;
  const args = ['-p', folder, '-e', 'stderr', '-c', 'nginx.conf'];
  const nginx = await startServer({
    program: 'nginx',
    args,
    folder,
    port,
    probe: () => send(url, { method: 'GET' }),
  });
  onTestFinished(() => nginx.stop());
  return url;
}
