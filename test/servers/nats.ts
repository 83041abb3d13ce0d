import { connect } from '@nats-io/transport-node';
import { freePort, type Server, serverFolder, startServer } from './server.js';

/** With JetStream, on files. */
export async function startNats(): Promise<Server & { url: string }> {
  const [folder, port] = [serverFolder(), await freePort()];
  const url = `nats://127.0.0.1:${port}`;
  const server = await startServer({
    program: 'nats-server',
    args: ['--addr', '127.0.0.1', '--port', String(port), '--jetstream', '--store_dir', folder],
    folder,
    port,
    probe: async () => (await connect({ servers: url, reconnect: false })).close(),
  });
  return { ...server, url };
}
