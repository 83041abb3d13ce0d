import type { Command } from 'commander';
import { parseDelay, parseDuration } from '../base/duration.js';
import type { Admin } from '../gateway/admin.js';
import type { Ledger } from '../ledger/ledger.js';
import { addTokenFlag, consoleBanner } from './console-command.js';
import { addFlag, addListFlag, addSwitch, httpUrl, oneOf, portNumber, token, wholeNumber } from './flags.js';
import { addArchiveFlag, addStoreFlags, type StoreFlags, withLedger } from './open-store.js';
import { log } from './output.js';
import { addProxyFlags, type ProxyFlags, upstreamOf } from './proxy-flags.js';
import { stopSignal } from './stop-signal.js';

interface Flags extends StoreFlags, ProxyFlags {
  archive?: boolean;
  config?: string;
  requireKey?: boolean;
  window: number | 'forever';
  lease: number;
  wait?: number;
  upstreamTimeout: number;
  hostHeader?: 'client' | 'upstream';
  authUrl?: URL;
  scopeHeader?: string;
  credentialHeader?: string[];
  credentialCookie?: string[];
  checkUrl?: URL;
  checkEvery: number;
  maxRequests: number;
  maxHeldMib: number;
  adminPort?: number;
  adminHost: string;
  consoleToken?: string;
}

export function define(command: Command): void {
  addProxyFlags(command, '8080');
  addStoreFlags(command);
  addArchiveFlag(command);
  addFlag(command, '--config <file>', 'a YAML or JSON file of routes');
  addSwitch(command, '--require-key', 'refuse a POST or PATCH that has no key');
  addFlag(command, '--window <duration>', 'how long a response is replayed, or "forever"', {
    parse: (flag, text) => (text === 'forever' ? text : parseDuration(flag, text)),
    default: '30d',
  });
  addFlag(command, '--lease <duration>', 'how long after a crash its requests become unknown', {
    parse: parseDelay,
    default: '30s',
  });
  addFlag(command, '--wait <duration>', 'how long a duplicate waits for the first request', {
    parse: parseDelay,
  });
  addFlag(command, '--upstream-timeout <duration>', 'how long a client waits for the upstream', {
    parse: parseDelay,
    default: '60s',
  });
  addFlag(
    command,
    '--host-header <whose>',
    'the Host to send: "client" (default for http) or "upstream" (for https)',
    {
      parse: oneOf('client', 'upstream'),
    },
  );
  addFlag(command, '--auth-url <url>', 'an endpoint that names the account of each keyed request', {
    parse: httpUrl,
  });
  addFlag(
    command,
    '--scope-header <name>',
    'the header that names the account, from a trusted proxy or --auth-url',
    {
      parse: token,
    },
  );
  addListFlag(command, '--credential-header <names>', 'further headers that identify a caller', token);
  addListFlag(command, '--credential-cookie <names>', 'the only cookies that identify a caller', token);
  addFlag(command, '--check-url <url>', 'an endpoint that says whether an attempt was applied', {
    parse: httpUrl,
  });
  addFlag(command, '--check-every <duration>', 'how often to ask it about unknown records', {
    parse: parseDelay,
    default: '30s',
  });
  addFlag(command, '--max-requests <number>', 'keyed requests in flight, past which new ones get 503', {
    parse: wholeNumber(1, 1e6),
    default: '1024',
  });
  addFlag(command, '--max-held-mib <number>', 'the same for the mebibytes of their bodies', {
    parse: wholeNumber(10, 1e6),
    default: '256',
  });
  addFlag(command, '--admin-port <number>', 'a port for the console, metrics, health and readiness', {
    parse: portNumber,
  });
  addFlag(command, '--admin-host <address>', 'its address', { default: '127.0.0.1' });
  addTokenFlag(command);
  command.action(() => serve(command.opts<Flags>()));
}

async function serve(flags: Flags): Promise<void> {
  const { host, port, authUrl, scopeHeader, checkUrl } = flags;
  const url = upstreamOf(flags);
  const routes = flags.config ? await (await import('../gateway/config.js')).readRoutes(flags.config) : [];
  const { startGateway } = await import('../gateway/gateway.js');

  const listen = async (ledger: Ledger): Promise<void> => {
    const gateway = await startGateway({
      ledger,
      upstream: { url, timeoutMs: flags.upstreamTimeout, hostHeader: flags.hostHeader },
      capacity: { maxRequests: flags.maxRequests, maxBytes: flags.maxHeldMib * 2 ** 20 },
      host,
      port,
      requireKey: flags.requireKey ?? false,
      credentials: {
        headers: flags.credentialHeader?.map((name) => name.toLowerCase()),
        cookies: flags.credentialCookie,
      },
      routes,
      authUrl,
      scopeHeader,
      checkUrl,
      log,
    });
    let admin: Admin | undefined;
    let serving = true;
    try {
      admin = await openAdmin(flags, ledger, () => serving);
      const stopping = stopSignal();
      const banner = `retrysafe gateway listening on ${gateway.url}, in front of ${url.href}`;
      console.log(admin ? `${banner}\n${consoleBanner(admin.link, flags.consoleToken)}` : banner);
      log({ level: 'info', message: `${await stopping}: finishing the requests under way.` });
    } finally {
      serving = false;
      await gateway.close();
      admin?.close();
    }
  };
  await withLedger(flags, listen, {
    create: true,
    window: flags.window,
    lease: flags.lease,
    wait: flags.wait,
    archive: flags.archive,
    sweepEvery: undefined,
    reconcileEvery: checkUrl && flags.checkEvery,
    onAlarm: ({ code, message, operationId }) =>
      log({ level: 'error', message, alarm: code, operation: operationId }),
  });
}

async function openAdmin(flags: Flags, ledger: Ledger, isServing: () => boolean): Promise<Admin | undefined> {
  const { adminHost: host, adminPort: port, consoleToken: token } = flags;
  if (port === undefined) return undefined;
  const { startAdmin } = await import('../gateway/admin.js');
  return startAdmin({ ledger, host, port, token, isServing });
}
