import type { Command } from 'commander';
import { auditClient } from '../../audit/client-audit.js';
import { parseDelay } from '../../base/duration.js';
import { invalid } from '../../base/errors.js';
import { json } from '../../base/json.js';
import { FAULT_TYPES, type FaultRates, type FaultType } from '../../chaos/faults.js';
import { startFaultProxy } from '../../chaos/proxy.js';
import {
  addFlags,
  commandLineOnly,
  type FlagParser,
  type FlagValues,
  flag,
  oneOf,
  portNumber,
  toggle,
} from '../flags.js';
import { PROXY_FLAGS, upstreamOf } from '../proxy-flags.js';
import { stopSignal } from '../terminal.js';
import { hasMisbehaved, renderClientReport } from './text.js';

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

/** Gives one request in four a fault. Duplicates are left out, since they test the upstream and not the client. */
const USUAL_RATES: FaultRates = {
  'drop-request': 0.05,
  'drop-response': 0.05,
  'cut-response': 0.05,
  'delay-response': 0.05,
  refuse: 0.05,
};

const rate: FlagParser<number> = (flag, text) => {
  const [, number, percent] = /^(\d*\.?\d+)(%?)$/.exec(text) ?? [];
  const share = Number(number) / (percent ? 100 : 1);
  if (share <= 1) return share;
  throw invalid(`${flag} must be a share from 0 to 1, or a percentage such as 10%, not "${text}".`);
};

/** The name in `FLAGS` of a fault's rate, such as `dropRequest`. */
const flagNameOf = (type: FaultType): string => type.replace('-r', 'R');

const FLAGS = {
  ...PROXY_FLAGS,
  port: flag('<number>', 'the port to listen on', portNumber, '8081'),
  seed: flag('<seed>', "replays an earlier run's faults"),
  ...Object.fromEntries(
    FAULT_TYPES.map((type) => [
      flagNameOf(type),
      flag('<rate>', `the share of requests ${HELP[type]}`, rate),
    ]),
  ),
  delay: flag('<duration>', 'how long a delay lasts', parseDelay, '1s'),
  format: flag('<format>', 'table or json', oneOf('table', 'json'), 'table'),
  ...commandLineOnly({ strict: toggle('exit with 1 if the client misbehaved') }),
};

type ChaosFlags = FlagValues<typeof FLAGS>;

export function define(command: Command): void {
  addFlags(command, FLAGS).action(serve);
}

async function serve(flags: ChaosFlags & Record<string, unknown>): Promise<void> {
  const given = FAULT_TYPES.filter((type) => flagNameOf(type) in flags);
  const rates =
    given.length > 0 ? Object.fromEntries(given.map((type) => [type, flags[flagNameOf(type)]])) : USUAL_RATES;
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
