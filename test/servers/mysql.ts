import { realpathSync } from 'node:fs';
import { basename, join } from 'node:path';
import mysql from 'mysql2/promise';
import { findProgram } from './find-program.js';
import type { DatabaseServer } from './postgres.js';
import { freePort, runTool, serverFolder, startServer } from './server.js';

/** MySQL is used if its `mysqld` comes first on the PATH. MariaDB may go by that name too. */
export function isMariaDb(): boolean {
  const mysqld = findProgram('mysqld');
  return !mysqld || basename(realpathSync(mysqld)) === 'mariadbd';
}

/** `settings` are `name=value`. */
export async function startMysql(...settings: string[]): Promise<DatabaseServer> {
  const [folder, port] = [serverFolder(), await freePort()];
  const common = ['--no-defaults', `--datadir=${join(folder, 'data')}`, `--tmpdir=${folder}`];
  const program = isMariaDb() ? 'mariadbd' : 'mysqld';
  if (program === 'mysqld') await runTool(program, [...common, '--initialize-insecure'], folder);
  else
    await runTool(
      'mariadb-install-db',
      [...common, '--auth-root-authentication-method=normal', '--skip-test-db'],
      folder,
    );

  const origin = `mysql://root@127.0.0.1:${port}`;
  const query = async (sql: string): Promise<void> => {
    const connection = await mysql.createConnection(origin);
    await connection.query(sql).finally(() => connection.end());
  };
  const all = [
    `port=${port}`,
    'bind-address=127.0.0.1',
    `socket=${join(folder, 'socket')}`,
    'loose-mysqlx=0',
    `secure-file-priv=${folder}`,
    'character-set-server=utf8mb4',
    ...settings,
  ];
  const args = [...common, ...all.map((setting) => `--${setting}`)];
  const server = await startServer({ program, args, folder, port, probe: () => query('SELECT 1') });
  let count = 0;
  return {
    ...server,
    async createDatabase() {
      const name = `test_${++count}`;
      await query(`CREATE DATABASE ${name}`);
      return `${origin}/${name}`;
    },
  };
}
