import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

export type Switchboard = Awaited<ReturnType<typeof startSwitchboard>>;

/** One address for whichever server is the primary, as a DNS name or a virtual IP is. Open connections stay where they are. */
export async function startSwitchboard(firstPort: number) {
  const links = new Set<{ sockets: Socket[]; isDead: boolean }>();
  let port = firstPort;
  let isSilent = false;
  let swallowed = 0;
  const server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    const upstream = connect({ host: '127.0.0.1', port, noDelay: true, allowHalfOpen: true });
    const link = { sockets: [client, upstream], isDead: isSilent };
    links.add(link);
    if (isSilent) swallowed++;
    for (const [from, to] of [link.sockets, link.sockets.toReversed()] as [Socket, Socket][]) {
      from.on('error', () => {}).on('data', (bytes) => link.isDead || to.write(bytes));
      from.on('end', () => link.isDead || to.end());
      from.on('close', () => link.isDead || (links.delete(link) && to.destroySoon()));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const own = (server.address() as AddressInfo).port;
  const cutAll = (): void => links.forEach(({ sockets }) => sockets.forEach((socket) => socket.destroy()));
  return {
    port: own,
    /** `url` with this address in it. */
    before: (url: string): string => url.replace(/:\d+(?=\/|$)/, `:${own}`),
    pointTo: (next: number): void => void (port = next),
    /** No byte and no close gets through from now on. A connection that has met this never works again. */
    fallSilent(): void {
      isSilent = true;
      for (const link of links) link.isDead = true;
    },
    /** How many new connections have met the silence. */
    swallowed: (): number => swallowed,
    comeBack: (): void => void (isSilent = false),
    cutAll,
    stop(): void {
      server.close();
      cutAll();
    },
  };
}
