import { access, constants, stat, writeFile } from 'node:fs/promises';
import { dirname, extname } from 'node:path';
import { Audit, checkTargets } from '../audit/audit.js';
import { parseKeyLocation } from '../audit/document/openapi.js';
import { readApi } from '../audit/document/read.js';
import { renderPage } from '../audit/report/page.js';
import type { Report } from '../audit/report/report.js';
import { json } from '../base/display-json.js';
import { invalid, messageOf } from '../base/errors.js';
import { type AuditFlags, probeSettings } from './audit-settings.js';
import { renderText } from './audit-text.js';
import { printable, table } from './output.js';

/** The report goes to standard output, and all else to standard error. */
export async function runAudit(spec: string, flags: AuditFlags): Promise<void> {
  const { url, probe, only, skip, output = [] } = flags;
  if (probe && !url)
    throw invalid('--probe needs --url: the address of the running API, such as http://127.0.0.1:3000.');
  const settings = url && probeSettings(url, flags);
  if (probe && settings) checkTargets(settings);
  const key = flags.key === undefined ? undefined : parseKeyLocation(flags.key);
  const audit = new Audit(await readApi(spec), { only, skip, key });
  for (const path of output) await checkOutput(path, spec);

  if (settings) {
    const plan = audit.plan(settings);
    const heading = probe ? 'Sending real writes to' : 'With --probe, real writes would go to';
    console.error(`${heading} ${plan.url}\n${table(plan.writes.map((row) => ['', ...row]))}\n`);
    if (probe) await audit.probe(settings, (name) => console.error(`Probing ${printable(name)}`));
  }

  const report = audit.report();
  for (const warning of report.warnings) console.error(`retrysafe: warning: ${printable(warning)}`);
  console.log(render(report, flags.format, flags.explain));
  for (const path of output) await writeFile(path, `${render(report, formatOf(path))}\n`);
  if (report.summary.unsafe > 0) process.exitCode = 1;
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

/** Before the probes, so that their results are not lost to a typing mistake. */
async function checkOutput(path: string, spec: string): Promise<void> {
  formatOf(path);
  const [existing, document] = await Promise.all([stat(path).catch(() => undefined), stat(spec)]);
  if (existing?.ino === document.ino && existing.dev === document.dev) {
    throw invalid(`--output ${path} would overwrite the document.`);
  }
  if (existing?.isDirectory()) throw invalid(`Cannot write ${path}: it is a folder.`);
  await access(existing ? path : dirname(path), constants.W_OK).catch((cause: unknown) => {
    throw invalid(`Cannot write ${path}: ${messageOf(cause)}`, { cause });
  });
}
