import { access, constants, stat, writeFile } from 'node:fs/promises';
import { dirname, extname } from 'node:path';
import type { Command } from 'commander';
import { Audit } from '../../audit/audit.js';
import { gainedSince, readBaseline, renderBaseline } from '../../audit/baseline.js';
import { parseKeyLocation } from '../../audit/document/openapi.js';
import { readApi } from '../../audit/document/read.js';
import { checkTargets } from '../../audit/probe/settings.js';
import { renderPage } from '../../audit/report/page.js';
import type { Report } from '../../audit/report/report.js';
import { counted } from '../../audit/report/wording.js';
import { invalid, messageOf } from '../../base/errors.js';
import { json } from '../../base/json.js';
import { addFlags } from '../flags.js';
import { printable, table } from '../terminal.js';
import { type AuditFlags, PROBE_FLAGS, probeSettings, REPORT_FLAGS } from './settings.js';
import { renderText } from './text.js';

const EXIT = { found: 1, incomplete: 3 };

export function define(command: Command): void {
  addFlags(command, REPORT_FLAGS).argument('<spec>', 'an OpenAPI document, or a list of endpoints');
  addFlags(command.optionsGroup('Probing:'), PROBE_FLAGS).action(runAudit);
}

/** The report goes to standard output, and all else to standard error. */
async function runAudit(spec: string, flags: AuditFlags): Promise<void> {
  const { url, probe, only, skip, output = [], saveBaseline } = flags;
  if (probe && !url)
    throw invalid('--probe needs --url: the address of the running API, such as http://127.0.0.1:3000.');
  const settings = url && probeSettings(url, flags);
  if (probe && settings) checkTargets(settings);
  const key = flags.key === undefined ? undefined : parseKeyLocation(flags.key);
  const audit = new Audit(await readApi(spec), { only, skip, key });
  if (flags.baseline && saveBaseline)
    throw invalid('Give --baseline or --save-baseline, not both: the check would always pass next time.');
  const accepted = flags.baseline === undefined ? undefined : readBaseline(flags.baseline);
  const outputs = output.map((path) => ({ path, format: formatOf(path) }));
  for (const path of saveBaseline ? [...output, saveBaseline] : output)
    await checkOutput(path, { document: spec, baseline: flags.baseline });

  if (settings) {
    const plan = audit.plan(settings);
    const heading = probe ? 'Sending real writes to' : 'With --probe, real writes would go to';
    console.error(`${heading} ${plan.url}\n${table(plan.writes.map((row) => ['', ...row]))}\n`);
    if (probe) await audit.probe(settings, (name) => console.error(`Probing ${printable(name)}`));
  }

  const report = audit.report();
  warn(report.warnings, flags.explain);
  console.log(render(report, flags.format, flags.explain));
  for (const { path, format } of outputs) await writeFile(path, `${render(report, format)}\n`);
  if (saveBaseline) await writeFile(saveBaseline, `${renderBaseline(report)}\n`);

  const gained = accepted ? gainedSince(accepted, report) : [];
  if (gained.length > 0) {
    console.error(
      `retrysafe: the baseline does not accept ${counted(gained.length, 'risky write')} with no key:`,
    );
    console.error(table(gained.map((name) => ['', name])));
    console.error('Declare a key for each, or accept them with --save-baseline.');
  }
  if (report.incomplete) console.error(`retrysafe: ${printable(report.incomplete)}`);
  if (report.summary.unsafe > 0 || gained.length > 0) process.exitCode = EXIT.found;
  else if (report.incomplete) process.exitCode = EXIT.incomplete;
}

/** A large document may have hundreds of warnings, which would bury the report. */
function warn(warnings: string[], explain = false): void {
  const more = explain || warnings.length < 2 ? '' : ` --explain lists ${warnings.length - 1} more.`;
  for (const warning of explain ? warnings : warnings.slice(0, 1))
    console.error(`retrysafe: warning: ${printable(warning)}${more}`);
}

function render(report: Report, format: AuditFlags['format'], explain = false): string {
  if (format === 'table') return renderText(report, explain);
  return format === 'json' ? json(report) : renderPage(report);
}

function formatOf(path: string): 'html' | 'json' {
  const extension = extname(path).toLowerCase();
  if (extension === '.json') return 'json';
  if (extension === '.html' || extension === '.htm') return 'html';
  throw invalid(`--output must name a .html or .json file, not "${path}".`);
}

/** Runs before the probes, so that their results are not lost to a typing mistake. */
async function checkOutput(path: string, inputs: { document: string; baseline?: string }): Promise<void> {
  const existing = await stat(path).catch(() => undefined);
  for (const [name, input] of Object.entries(inputs)) {
    const read = input && (await stat(input));
    if (read && existing?.ino === read.ino && existing.dev === read.dev)
      throw invalid(`Writing ${path} would overwrite the ${name}.`);
  }
  if (existing?.isDirectory()) throw invalid(`Cannot write ${path}: it is a folder.`);
  await access(existing ? path : dirname(path), constants.W_OK).catch((cause: unknown) => {
    throw invalid(`Cannot write ${path}: ${messageOf(cause)}`, { cause });
  });
}
