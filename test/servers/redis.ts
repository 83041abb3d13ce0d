import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { freePort, type Server, serverFolder, startServer } from './server.js';

export interface RedisServer extends Server {
  url: string;
  command(...args: string[]): Promise<string>;
}

/** With an append-only file, unless `settings` say otherwise. They are `name value`. */
export async function startRedis(...settings: string[]): Promise<RedisServer> {
  const [folder, port] = [serverFolder(), await freePort()];
  const command = async (...args: string[]): Promise<string> =>
    (await promisify(execFile)('redis-cli', ['-h', '127.0.0.1', '-p', String(port), '-e', ...args])).stdout;
  const all = [`port ${port}`, 'bind 127.0.0.1', 'save ', 'appendonly yes', ...settings];
  const args = all.flatMap((setting) => `--${setting}`.split(' '));
  const server = await startServer({
    program: 'redis-server',
    args,
    folder,
    port,
    probe: () => command('DBSIZE'),
  });
  return { ...server, url: `redis://127.0.0.1:${port}`, command };
}

/** Three primaries, and after them `replicas` for each. */
export async function startRedisCluster(replicas = 0, ...settings: string[]): Promise<RedisServer[]> {
  const nodes: RedisServer[] = [];
  for (let count = 0; count < 3 * (1 + replicas); count++)
    nodes.push(await startRedis('cluster-enabled yes', `cluster-port ${await freePort()}`, ...settings));
  await nodes[0]?.command(
    '--cluster',
    'create',
    ...nodes.map(({ port }) => `127.0.0.1:${port}`),
    '--cluster-replicas',
    String(replicas),
    '--cluster-yes',
  );
  for (const node of nodes) {
    for (let tries = 0; tries < 600 && !(await node.command('CLUSTER', 'INFO')).includes('state:ok'); tries++)
      await sleep(50);
  }
  return nodes;
}
