import type { Command } from 'commander';
import { parseDelay, parseDuration } from '../base/duration.js';
import { hasCode, invalid, messageOf } from '../base/errors.js';
import { isLoopback } from '../base/listen.js';
import type { Admin } from '../gateway/admin.js';
import type { UpstreamDatabase } from '../gateway/receipts/table.js';
import { MIB } from '../http/messages.js';
import { MAX_BODY_MIB } from '../http/route-options.js';
import type { Ledger } from '../ledger/front.js';
import { consoleBanner, TOKEN_FLAG } from './console-command.js';
import {
  addFlags,
  type FlagValues,
  flag,
  httpUrl,
  listOf,
  nonEmpty,
  oneOf,
  portNumber,
  toggle,
  token,
  wholeNumber,
} from './flags.js';
import { ARCHIVE_FLAG, describeStore, STORE_FLAGS, withLedger } from './open-store.js';
import { PROXY_FLAGS, upstreamOf } from './proxy-flags.js';
import { parseStoreLocation, printableAddress } from './store-location.js';
import { log, stopSignal } from './terminal.js';
import { withUpstreamDatabase } from './upstream-database.js';

const FLAGS = {
  ...PROXY_FLAGS,
  port: flag('<number>', 'the port to listen on', portNumber, '8080'),
  ...STORE_FLAGS,
  archive: ARCHIVE_FLAG,
  config: flag('<file>', 'a YAML or JSON file of routes'),
  requireKey: toggle('refuse a POST or PATCH that has no key'),
  notApplied: flag(
    '<statuses>',
    'statuses that the upstream gives only before any work',
    listOf(wholeNumber(300, 599)),
  ),
  window: flag(
    '<duration>',
    'how long a response is replayed, or "forever"',
    (flag, text) => (text === 'forever' ? text : parseDuration(flag, text)),
    '30d',
  ),
  lease: flag('<duration>', 'how long after a crash its requests become unknown', parseDelay, '30s'),
  wait: flag('<duration>', 'how long a duplicate waits for the first request', parseDelay),
  upstreamTimeout: flag('<duration>', 'how long a client waits for the upstream', parseDelay, '60s'),
  upstreamWait: flag(
    '<duration>',
    'how long a keyed request is held while the upstream is down, or 0',
    (flag, text) => (/^0(?:m?s)?$/.test(text) ? 0 : parseDelay(flag, text)),
    '5s',
  ),
  hostHeader: flag(
    '<whose>',
    'the Host to send: "client" (default for http) or "upstream" (for https)',
    oneOf('client', 'upstream'),
  ),
  authUrl: flag('<url>', 'an endpoint that names the account of each keyed request', httpUrl),
  scopeHeader: flag('<name>', 'the header that names the account, from a trusted proxy or --auth-url', token),
  credentialHeader: flag('<names>', 'further headers that identify a caller', listOf(token)),
  credentialCookie: flag('<names>', 'the only cookies that identify a caller', listOf(token)),
  ignoreHeader: flag(
    '<names>',
    'headers that say nothing about the caller; a name may end in *',
    listOf(token),
  ),
  ignoreCookie: flag('<names>', 'the same for cookies', listOf(token)),
  acceptKeyChange: flag('<code>', 'start although keys were named otherwise; the refusal gives the code'),
  checkUrl: flag('<url>', 'an endpoint that says whether an attempt was applied', httpUrl),
  receipts: flag(
    '<path-or-url>',
    "the upstream's own database, in which every instance writes receipts",
    parseStoreLocation,
  ),
  receiptsTable: flag('<name>', 'their table, if not retrysafe_receipts'),
  receiptsKeep: flag('<duration>', 'how long a receipt is kept', parseDuration, '7d'),
  checkEvery: flag(
    '<duration>',
    'how soon an unknown record is checked (default: 30s, or 2s with --receipts)',
    parseDelay,
  ),
  maxRequests: flag(
    '<number>',
    'keyed requests in flight, past which new ones get 503',
    wholeNumber(1, 1e6),
    '1024',
  ),
  maxHeldMib: flag('<number>', 'the same for the mebibytes of their bodies', wholeNumber(10, 1e6), '256'),
  maxBodyMib: flag(
    '<number>',
    'the largest body that a keyed request may have',
    wholeNumber(1, MAX_BODY_MIB),
    '10',
  ),
  adminPort: flag('<number>', 'a port for the console, metrics, health and readiness', portNumber),
  adminHost: flag('<address>', 'its address', nonEmpty, '127.0.0.1'),
  consoleToken: TOKEN_FLAG,
};

type Flags = FlagValues<typeof FLAGS>;

export function define(command: Command): void {
  addFlags(command, FLAGS).action((flags: Flags) => {
    if (command.getOptionValueSource('store') === 'default' && !isLoopback(flags.host)) {
      throw invalid(
        `A gateway on ${flags.host} needs --store. The default is a file in the working directory, and a restart anywhere else would forget every key. To go on with that file, pass --store ${flags.store.address}.`,
      );
    }
    const { receipts } = flags;
    if (!receipts) return serve(flags);
    return withUpstreamDatabase(receipts, async (database) => {
      // A driver's own error does not say which of the gateway's two databases it is about.
      await database
        .connect(async () => {})
        .catch((cause: unknown) => {
          if (hasCode(cause, 'INVALID_ARGUMENT')) throw cause;
          throw new Error(`Cannot open --receipts ${printableAddress(receipts)}: ${messageOf(cause)}`, {
            cause,
          });
        });
      return serve(flags, database);
    });
  });
}

async function serve(flags: Flags, database?: UpstreamDatabase): Promise<void> {
  const { host, port, authUrl, scopeHeader, checkUrl } = flags;
  const url = upstreamOf(flags);
  const routes = flags.config
    ? await (await import('../gateway/config.js')).readRoutes(flags.config, process.env)
    : [];
  const { startGateway } = await import('../gateway/gateway.js');

  const listen = async (ledger: Ledger): Promise<void> => {
    const store = await describeStore(flags, ledger);
    const gateway = await startGateway({
      ledger,
      upstream: {
        url,
        timeoutMs: flags.upstreamTimeout,
        waitMs: flags.upstreamWait,
        hostHeader: flags.hostHeader,
      },
      capacity: { requests: flags.maxRequests, bytes: flags.maxHeldMib * MIB },
      host,
      port,
      defaults: {
        requireKey: flags.requireKey ?? false,
        notApplied: flags.notApplied,
        maxBodyBytes: flags.maxBodyMib * MIB,
        callers: {
          credentialHeaders: flags.credentialHeader?.map((name) => name.toLowerCase()),
          credentialCookies: flags.credentialCookie,
          ignoredHeaders: flags.ignoreHeader?.map((name) => name.toLowerCase()),
          ignoredCookies: flags.ignoreCookie,
        },
      },
      routes,
      acceptedKeyChange: flags.acceptKeyChange,
      authUrl,
      scopeHeader,
      checkUrl,
      receipts: database && { database, table: flags.receiptsTable, keepMs: flags.receiptsKeep },
      log,
    });
    let admin: Admin | undefined;
    let serving = true;
    try {
      admin = await openAdmin(flags, ledger, () => serving);
      const stopping = stopSignal();
      const banner = `retrysafe gateway listening on ${gateway.url}, in front of ${url.href}\n${store}`;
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
    inThread: true,
    window: flags.window,
    lease: flags.lease,
    wait: flags.wait,
    archive: flags.archive,
    sweepEvery: undefined,
    reconcileEvery: (checkUrl || database) && (flags.checkEvery ?? (database ? '2s' : '30s')),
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
