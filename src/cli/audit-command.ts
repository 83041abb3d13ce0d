import { type Command, Option } from 'commander';
import { parseDelay } from '../base/duration.js';
import { runAudit } from './audit-run.js';
import type { AuditFlags } from './audit-settings.js';
import { addFlag, collect, httpUrl, oneOf, wholeNumber } from './flags.js';

export function define(command: Command): void {
  command.argument('<spec>', 'an OpenAPI document, or a list of endpoints');
  const repeatable = (flags: string, help: string, variable?: string): void => {
    const option = new Option(flags, help).argParser(collect);
    command.addOption(variable ? option.env(variable) : option);
  };

  addFlag(command, '--format <format>', 'table, json or html', {
    parse: oneOf('table', 'json', 'html'),
    default: 'table',
  });
  repeatable('--output <file>', 'also write the report to this .html or .json file');
  command.option('--explain', 'answer the seven questions in the table too');
  repeatable('--only <pattern>', 'audit these writes only, as in "POST /orders" or "/orders/*"');
  repeatable('--skip <pattern>', 'leave these writes out');
  command.option('--key <place:name>', 'the key of a POST or PATCH that declares none, as in header:X-Key');

  command.optionsGroup('Probing:');
  addFlag(command, '--url <url>', 'the running API; alone, it shows the plan', { parse: httpUrl });
  // Consent to real writes is never taken from the environment, where it could be left over.
  command.option('--probe', 'send real writes to --url');
  repeatable('--allow-host <host>', 'a host other than loopback that may be probed');
  repeatable('-H, --header <header>', 'a header for every request, as in "Name: value"', 'RETRYSAFE_HEADER');
  repeatable('--user <header>', "a header with the first user's credentials", 'RETRYSAFE_USER');
  repeatable('--second-user <header>', "a header with a second user's", 'RETRYSAFE_SECOND_USER');
  repeatable('--path <name=value>', 'the value of a path parameter');
  repeatable('--query <name=value>', 'a query parameter for every request');
  command.option('--count-url <url>', 'a path or URL whose GET shows the effects');
  command.option('--count-command <command>', 'a shell command that prints the number of effects');
  addFlag(command, '--late <duration>', 'the wait before the late repeat', {
    parse: parseDelay,
    default: '2s',
  });
  addFlag(command, '--settle <duration>', 'how long an effect may take to show', {
    parse: parseDelay,
    default: '1s',
  });
  addFlag(command, '--timeout <duration>', 'how long to wait for an answer', {
    parse: parseDelay,
    default: '10s',
  });
  addFlag(command, '--burst <copies>', 'how many copies race', { parse: wholeNumber(2, 64), default: '8' });
  command.action((spec: string) => runAudit(spec, command.opts<AuditFlags>()));
}
