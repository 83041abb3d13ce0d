import type { Command } from 'commander';
import { auditClient } from '../audit/client-audit.js';
import { json } from '../base/display-json.js';
import { parseDelay } from '../base/duration.js';
import { invalid } from '../base/errors.js';
import { FAULT_TYPES, type FaultRates, type FaultType } from '../faults/faults.js';
import { startFaultProxy } from '../faults/proxy.js';
import { hasMisbehaved, renderClientReport } from './chaos-text.js';
import { addFlag, oneOf, type Parser } from './flags.js';
import { addProxyFlags, type ProxyFlags, upstreamOf } from './proxy-flags.js';
import { stopSignal } from './stop-signal.js';

interface Flags extends ProxyFlags {
  seed?: string;
  delay: number;
  format: 'table' | 'json';
  strict?: boolean;
}

const HELP: Record<FaultType, string> = {
  'drop-request': 'lost on the way to the upstream',
  'drop-response': 'applied, and their response lost',
  'cut-request': 'cut off half way through the body',
  'cut-response': 'applied, and their response cut off',
  'delay-request': 'delivered late',
  'delay-response': 'answered late',
  duplicate: 'delivered twice',
  refuse: 'answered 429 with Retry-After: 1',
};

/** One request in four. No duplicates: those test the upstream, not the client. */
const USUAL_RATES: FaultRates = {
  'drop-request': 0.05,
  'drop-response': 0.05,
  'cut-response': 0.05,
  'delay-response': 0.05,
  refuse: 0.05,
};

const rate: Parser<number> = (flag, text) => {
  const [, number, percent] = /^(\d*\.?\d+)(%?)$/.exec(text) ?? [];
  const share = Number(number) / (percent ? 100 : 1);
  if (share <= 1) return share;
  throw invalid(`${flag} must be a share from 0 to 1, or a percentage such as 10%, not "${text}".`);
};

export function define(command: Command): void {
  addProxyFlags(command, '8081');
  addFlag(command, '--seed <seed>', "replays an earlier run's faults");
  for (const type of FAULT_TYPES)
    addFlag(command, `--${type} <rate>`, `the share of requests ${HELP[type]}`, { parse: rate });
  addFlag(command, '--delay <duration>', 'how long a delay lasts', { parse: parseDelay, default: '1s' });
  addFlag(command, '--format <format>', 'table or json', { parse: oneOf('table', 'json'), default: 'table' });
  command.option('--strict', 'exit with 1 if the client misbehaved');
  command.action(() => {
    const given = FAULT_TYPES.map((type) => {
      return [type, command.getOptionValue(type.replace('-r', 'R')) as number | undefined] as const;
    }).filter(([, share]) => share !== undefined);
    return serve(command.opts<Flags>(), given.length > 0 ? Object.fromEntries(given) : USUAL_RATES);
  });
}

async function serve(flags: Flags, rates: FaultRates): Promise<void> {
  const { host, port, seed, delay, format } = flags;
  const upstream = upstreamOf(flags);
  const client = auditClient();
  const proxy = await startFaultProxy({
    upstream,
    host,
    port,
    seed,
    delay,
    rates,
    onExchange: client.observe,
  });
  const stopping = stopSignal();
  const announce = format === 'json' ? console.error : console.log;
  announce(
    `retrysafe chaos listening on ${proxy.url}, in front of ${upstream.href}, with --seed ${proxy.seed}`,
  );
  await stopping;
  await proxy.close();
  const report = client.report();
  console.log(format === 'json' ? json({ seed: String(proxy.seed), ...report }) : renderClientReport(report));
  if (flags.strict && hasMisbehaved(report)) process.exitCode = 1;
}
