import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { freePort, runTool, type Server, serverFolder, startServer } from './server.js';

export interface DatabaseServer extends Server {
  /** Resolves to the URL of a new, empty database. */
  createDatabase(): Promise<string>;
}

const urlOf = (port: number, database = 'postgres'): string =>
  `postgres://postgres@127.0.0.1:${port}/${database}`;

async function query(url: string, sql: string): Promise<void> {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  await client.query(sql).finally(() => client.end());
}

async function serve(folder: string, settings: string[]): Promise<Server> {
  const port = await freePort();
  const all = [`port=${port}`, 'listen_addresses=127.0.0.1', 'unix_socket_directories=', ...settings];
  const args = ['-D', 'data', ...all.flatMap((setting) => ['-c', setting])];
  return startServer({ program: 'postgres', args, folder, port, probe: () => query(urlOf(port), 'SELECT') });
}

/** With the server's own durability. `settings` are `name=value`. */
export async function startPostgres(...settings: string[]): Promise<DatabaseServer> {
  const folder = serverFolder();
  await runTool('initdb', '-D data -U postgres -A trust -E UTF8 --locale=C --no-sync'.split(' '), folder);
  const server = await serve(folder, ['deadlock_timeout=50ms', ...settings]);
  let count = 0;
  return {
    ...server,
    async createDatabase() {
      const name = `test_${++count}`;
      await query(urlOf(server.port), `CREATE DATABASE ${name}`);
      return urlOf(server.port, name);
    },
  };
}

export async function startStandby(primary: Pick<Server, 'port'>, ...settings: string[]): Promise<Server> {
  const folder = serverFolder();
  await runTool(
    'pg_basebackup',
    ['-d', urlOf(primary.port), ...'-D data -R -c fast --no-sync'.split(' ')],
    folder,
  );
  return serve(folder, settings);
}

/** Postgres behind PgBouncer in transaction mode. */
export async function startPgBouncer(): Promise<DatabaseServer> {
  const postgres = await startPostgres();
  const bouncer = await startPgBouncerBefore(postgres.port);
  return {
    ...bouncer,
    stop: () => bouncer.stop().then(() => postgres.stop()),
    createDatabase: async () =>
      (await postgres.createDatabase()).replace(`:${postgres.port}/`, `:${bouncer.port}/`),
  };
}

export async function startPgBouncerBefore(serverAt: number): Promise<Server> {
  const [folder, port] = [serverFolder(), await freePort()];
  writeFileSync(join(folder, 'users'), '"postgres" ""\n');
  const settings = `[databases]
* = host=127.0.0.1 port=${serverAt}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
server_idle_timeout = 2
server_login_retry = 1
`;
  writeFileSync(join(folder, 'pgbouncer.ini'), settings);
  const probe = (): Promise<void> => query(urlOf(port), 'SELECT');
  return startServer({ program: 'pgbouncer', args: ['pgbouncer.ini'], folder, port, probe });
}
