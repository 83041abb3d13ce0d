import { exec } from 'node:child_process';
import type { ProbeSettings } from '../../audit/probe/settings.js';
import { parseDelay } from '../../base/duration.js';
import { invalid } from '../../base/errors.js';
import {
  anyText,
  commandLineOnly,
  type FlagParser,
  type FlagValues,
  flag,
  headerLines,
  httpUrl,
  listOf,
  oneOf,
  repeated,
  toggle,
  wholeNumber,
} from '../flags.js';

const pairs: FlagParser<Record<string, string>> = (flag, text, earlier) => {
  const [, name, value] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  if (name === undefined) throw invalid(`${flag} must be NAME=VALUE.`);
  return { ...earlier, [name]: value as string };
};

const pathOrUrl: FlagParser<string | URL> = (flag, text) =>
  text.startsWith('/') ? text : httpUrl(flag, text);

export const REPORT_FLAGS = {
  format: flag('<format>', 'table, json or html', oneOf('table', 'json', 'html'), 'table'),
  ...commandLineOnly({
    output: flag('<file>', 'also write the report to this .html or .json file', repeated),
    explain: toggle('answer the seven questions in the table too'),
    only: flag('<pattern>', 'audit these writes only, as in "POST /orders" or "/orders/*"', repeated),
    skip: flag('<pattern>', 'leave these writes out', repeated),
    baseline: flag('<file>', 'fail if a risky write with no key is not in this file'),
    saveBaseline: flag('<file>', 'accept the risky writes of today, and list them in this file'),
    key: flag('<place:name>', 'the key of a POST or PATCH that declares none, as in header:X-Key'),
  }),
};

export const PROBE_FLAGS = {
  url: flag('<url>', 'the running API; alone, it shows the plan', httpUrl),
  // Consent to real writes is never taken from the environment, where it could be left over.
  ...commandLineOnly({
    probe: toggle('send real writes to --url'),
    allowHost: flag('<host>', 'a host other than loopback that may be probed', listOf(anyText)),
    path: flag('<name=value>', 'the value of a path parameter', pairs),
    query: flag('<name=value>', 'a query parameter for every request', pairs),
    countUrl: flag('<url>', 'a path or URL whose GET shows the effects', pathOrUrl),
    countCommand: flag('<command>', 'a shell command that prints the number of effects'),
  }),
  header: {
    ...flag('<header>', 'a header for every request, as in "Name: value"', headerLines),
    short: '-H',
  },
  user: flag('<header>', "a header with the first user's credentials", headerLines),
  secondUser: flag('<header>', "a header with a second user's", headerLines),
  late: flag('<duration>', 'the wait before the late repeat', parseDelay, '2s'),
  settle: flag('<duration>', 'how long an effect may take to show', parseDelay, '1s'),
  timeout: flag('<duration>', 'how long to wait for an answer', parseDelay, '10s'),
  burst: flag('<copies>', 'how many copies race', wholeNumber(2, 64), '8'),
};

export type AuditFlags = FlagValues<typeof REPORT_FLAGS & typeof PROBE_FLAGS>;

export function probeSettings(url: URL, flags: AuditFlags): ProbeSettings {
  if (url.search) throw invalid('--url must not have a query. Use --query.');
  const { header: shared, secondUser: own = {}, countUrl, countCommand } = flags;
  if (countUrl && countCommand) throw invalid('Give --count-url or --count-command, not both.');
  const first = { ...shared, ...flags.user };
  const second = Object.keys(own).length > 0 ? { ...shared, ...own } : undefined;
  // With the same credentials, a correct replay would be reported as a leak to another user.
  if (second && Object.entries(own).every(([name, value]) => first[name] === value)) {
    throw invalid("--second-user has the first user's credentials.");
  }
  return {
    url,
    allowedHosts: flags.allowHost ?? [],
    users: { first, second },
    pathValues: flags.path ?? {},
    query: flags.query ?? {},
    countUrl,
    countCommand: countCommand === undefined ? undefined : () => outputOf(countCommand, flags.timeout),
    lateMs: flags.late,
    settleMs: flags.settle,
    timeoutMs: flags.timeout,
    burst: flags.burst,
  };
}

function outputOf(command: string, timeout: number): Promise<string> {
  return new Promise((resolve, reject) => {
    exec(command, { timeout, killSignal: 'SIGKILL' }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      // The command and its complaints may hold a database's password, so neither goes into the report.
      process.stderr.write(stderr);
      reject(new Error(error.killed ? 'it took too long.' : `it exited with ${error.code}.`));
    }).stdin?.end();
  });
}
