import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createConnection } from 'node:net';
import { join } from 'node:path';
import { connect } from 'amqplib';
import { freePort, type Server, serverFolder, startServer } from './server.js';

/** The script on the PATH would switch to the system's user and folders. */
const DEBIAN = '/usr/lib/rabbitmq/bin/rabbitmq-server';

export async function accepts(port: number): Promise<void> {
  const socket = createConnection(port, '127.0.0.1');
  await once(socket, 'connect').finally(() => socket.destroy());
}

/** With a port mapper of its own, since Erlang would start one that listens everywhere and never ends. */
export async function startRabbit(): Promise<Server & { url: string }> {
  const [folder, port, mapperPort] = [serverFolder(), await freePort(), await freePort()];
  const mapper = await startServer({
    program: 'epmd',
    args: ['-address', '127.0.0.1', '-port', String(mapperPort)],
    folder: serverFolder(),
    port: mapperPort,
    probe: () => accepts(mapperPort),
  });
  writeFileSync(
    join(folder, 'rabbitmq.conf'),
    `listeners.tcp.1 = 127.0.0.1:${port}\nlog.console.level = warning\n`,
  );
  writeFileSync(join(folder, 'plugins'), '[].');
  const url = `amqp://127.0.0.1:${port}`;
  const server = await startServer({
    program: 'sh',
    args: [DEBIAN],
    folder,
    port,
    env: {
      HOME: folder,
      ERL_EPMD_ADDRESS: '127.0.0.1',
      ERL_EPMD_PORT: String(mapperPort),
      RABBITMQ_NODENAME: `test${port}@localhost`,
      RABBITMQ_DIST_PORT: String(await freePort()),
      RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS:
        '-kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none',
      RABBITMQ_CONF_ENV_FILE: join(folder, 'none'),
      RABBITMQ_CONFIG_FILE: join(folder, 'rabbitmq.conf'),
      RABBITMQ_ENABLED_PLUGINS_FILE: join(folder, 'plugins'),
      RABBITMQ_MNESIA_BASE: join(folder, 'data'),
      RABBITMQ_LOG_BASE: folder,
      RABBITMQ_LOGS: '-',
    },
    probe: async () => (await connect(url)).close(),
  });
  return { ...server, url, stop: () => server.stop().then(() => mapper.stop()) };
}
