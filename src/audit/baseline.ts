/** The risky writes that a project has accepted, so that its CI can refuse any more. */
import { invalid } from '../base/errors.js';
import { json } from '../base/json.js';
import { nameOf } from './document/endpoint.js';
import { nodeOf, parseText, readText } from './document/files.js';
import type { Report } from './report/report.js';
import { addsWithoutKey } from './risk.js';
import { patternOf } from './routes.js';

/** Sorted, with a line for each write, so that a change is easy to review. */
export function renderBaseline(report: Report): string {
  return json({ acceptedWithoutKey: riskyWritesOf(report).sort() });
}

export function readBaseline(path: string): string[] {
  const { acceptedWithoutKey: accepted } = nodeOf(parseText(path, readText(path)));
  if (Array.isArray(accepted) && accepted.every((name) => typeof name === 'string')) return accepted;
  throw invalid(`${path} is not a baseline. Make one with --save-baseline.`);
}

/** The risky writes that are not accepted, be they new or have lost their key. Renaming a path parameter makes no new write. */
export function gainedSince(accepted: string[], report: Report): string[] {
  const known = new Set(accepted.map(patternOf));
  return riskyWritesOf(report).filter((name) => !known.has(patternOf(name)));
}

function riskyWritesOf({ operations }: Report): string[] {
  return operations.filter(addsWithoutKey).map(nameOf);
}
