import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';

/** Resolves to the server's origin, with the port that it got. */
export async function listenOn(server: Server, host: string, port: number): Promise<string> {
  await once(server.listen({ host, port, backlog: 4096 }), 'listening');
  const bound = server.address() as AddressInfo;
  return `http://${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`;
}

/** For a host name or an address. A name is not resolved, since what it points to can change. */
export function isLoopback(host: string): boolean {
  return /^(?:localhost|::1|\[::1\]|127(?:\.\d+){3})$/i.test(host);
}
