// Starts every process of the shop, with faulty wires between them.
import { startFaultProxy } from '../../src/chaos/index.js';
import { freePort } from '../servers/server.js';
import { Party } from './party.js';
import { type Front, LEASE_MS, STALL_MS } from './plan.js';
import type { Servers } from './servers.js';

const HTTP_FAULTS = {
  'drop-request': 0.005,
  'drop-response': 0.01,
  'cut-request': 0.005,
  'cut-response': 0.005,
  'delay-request': 0.002,
  'delay-response': 0.002,
  duplicate: 0.01,
  refuse: 0.003,
};

export type System = Awaited<ReturnType<typeof startSystem>>;

const urlOf = (port: number) => `http://127.0.0.1:${port}`;

export async function startSystem(servers: Servers, stage: string, { seed, unprotected, cutRate }) {
  const parties = new Map<string, Party>();
  const proxies = [];
  const tally = { httpFaults: 0 };
  const ports = new Set<number>();
  while (ports.size < 8) ports.add(await freePort());
  const [databasePort, recordsPort, brokerPort, apiPort, ...frontPorts] = ports;

  async function faulty(upstream: string): Promise<string> {
    const proxy = await startFaultProxy({
      upstream,
      host: '127.0.0.1',
      seed: `${seed}/${proxies.length}`,
      rates: HTTP_FAULTS,
      delay: STALL_MS,
      onExchange: ({ fault }) => fault && tally.httpFaults++,
    });
    proxies.push(proxy);
    return proxy.url;
  }

  const shared = {
    seed,
    unprotected,
    database: servers.database.replace(`:${servers.postgres.port}/`, `:${databasePort}/`),
    records: servers.records.url.replace(`:${servers.records.port}/`, `:${recordsPort}/`),
    broker: `nats://127.0.0.1:${brokerPort}`,
    chain: await faulty(servers.anvil.url),
    privateKey: servers.privateKey,
  };
  const start = (name: string, args: string[], own = {}) =>
    parties.set(name, new Party(args, stage, { ...shared, ...own }));
  const command = (name: string, flags: object) => [
    'dist/cli/main.js',
    name,
    ...Object.entries({ store: shared.database, ...flags }).map(([flag, value]) => `--${flag}=${value}`),
  ];
  const allReady = () => Promise.all([...parties.values()].map((party) => party.ready()));

  start('database-link', ['link.js'], { port: databasePort, to: servers.postgres.port, cutRate });
  start('records-link', ['link.js'], { port: recordsPort, to: servers.records.port, cutRate });
  start('broker-link', ['link.js'], { port: brokerPort, to: servers.nats.port, cutRate });
  await allReady();

  const fronts: Record<Front, string[]> = { gateway: [], app: [] };
  start('api', ['api.js'], { port: apiPort });
  for (const n of [1, 2]) {
    const [gatewayPort, appPort] = frontPorts.splice(0, 2);
    const gateway = command('gateway', {
      store: shared.records,
      host: '127.0.0.1',
      port: gatewayPort,
      upstream: urlOf(apiPort),
      lease: `${LEASE_MS}ms`,
      'upstream-timeout': '1500ms',
      'check-url': `${urlOf(apiPort)}/check`,
      'check-every': '2s',
      // These differ between the calls for one order, and would make each look like another caller's.
      'ignore-header': 'x-call,x-mischief',
    });
    start(`gateway-${n}`, gateway);
    start(`app-${n}`, ['app.js'], { port: appPort });
    start(`balances-${n}`, ['balances.js']);
    start(`payer-${n}`, ['payer.js']);
    start(`flows-${n}`, ['flows.js']);
    fronts.gateway.push(await faulty(urlOf(unprotected ? apiPort : gatewayPort)));
    fronts.app.push(await faulty(urlOf(appPort)));
  }
  // A relay refuses to start until an app has made the outbox's table.
  await parties.get('app-1').ready();
  const relay = { to: shared.broker, poll: '200ms', 'relay-lease': `${LEASE_MS}ms`, 'confirm-timeout': '2s' };
  for (const n of [1, 2]) start(`relay-${n}`, command('relay', relay));
  await allReady();

  return {
    parties,
    fronts,
    tally,
    async heal() {
      for (const proxy of proxies) proxy.setRates();
      for (const name of ['database-link', 'records-link', 'broker-link']) parties.get(name).signal('SIGHUP');
      await allReady();
    },
    /** Resolves when no request of a caller's, delayed or not, is still on its way. */
    idle: () => Promise.all(proxies.slice(1).map((proxy) => proxy.idle())),
  };
}
