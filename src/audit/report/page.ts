/** The report as one page. It has no script, and loads nothing. */
import { nameOf } from '../document/endpoint.js';
import { worstFirst } from '../risk.js';
import { html, type Markup } from './markup.js';
import type {
  ExchangeReport,
  Finding,
  OperationReport,
  ProbeReport,
  Question,
  Report,
  ShownMessage,
} from './report.js';
import { STYLE } from './style.js';
import {
  counted,
  describeRetry,
  describeRisk,
  describeSummary,
  describeUndeclaredKey,
  HOW_TO_PROBE,
} from './wording.js';

export function renderPage(report: Report): string {
  const operations = worstFirst(report.operations);
  const title = `Retry audit${report.title && `: ${report.title}`}`;
  const undeclaredKey = describeUndeclaredKey(report);
  return html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
${STYLE}
<h1>${title}</h1>
${[report.incomplete ?? undefined, describeRisk(report)].map((text) => text && html`<p class="alert">${text}</p>`)}
<p>${describeSummary(report)}
<span class="soft">${report.probed ? `Probed at ${report.probed}` : HOW_TO_PROBE}</span></p>
${undeclaredKey && html`<p>${undeclaredKey}</p>`}
${report.warnings.length > 0 && warnings(report.warnings)}
<table class="overview">
<thead><tr><th>Write<th>Risk<th>Verdict<th>Retryable<th>${report.probed ? 'Why' : 'Looks like'}</thead>
<tbody>${operations.map((each, at) => overviewRow(each, at, report.probed !== null))}</tbody>
</table>
${operations.map(section)}
</html>
`.text;
}

function tag(word: string): Markup {
  return html`<span class="tag ${word.replace(' ', '-')}">${word}</span>`;
}

function warnings(all: string[]): Markup {
  return html`<details class="soft"><summary>${counted(all.length, 'part')} of the document could not be read</summary>
<ul>${all.map((warning) => html`<li>${warning}`)}</ul></details>`;
}

function overviewRow(operation: OperationReport, at: number, probed: boolean): Markup {
  const { risk, verdict, reason, shape } = operation;
  return html`<tr class="risk-${risk}"><th><a href="#write-${at}"><code>${nameOf(operation)}</code></a>
<td>${tag(risk)}<td>${probed ? tag(verdict) : html`<span class="soft">${verdict}</span>`}
<td>${describeRetry(operation)}<td>${probed ? reason : shape.replace('-', ' ')}</tr>`;
}

function section(operation: OperationReport, at: number): Markup {
  const { verdict, shape, reason, findings, questions, defences, probes } = operation;
  return html`<section id="write-${at}">
<h2><code>${nameOf(operation)}</code> ${tag(verdict)}</h2>
<p class="soft">Looks like: ${shape.replace('-', ' ')}. ${findings.length === 0 && reason}</p>
${findings.map((each) => finding(each, probes))}
<h3>Seven questions</h3>
<table class="questions"><tbody>${questions.map(questionRow)}</tbody></table>
${verdict !== 'safe' && html`<h3>What to adopt, in order</h3><ol>${defences.map((step) => html`<li>${step}`)}</ol>`}
${probes.length > 0 && html`<h3>Probes</h3>${probes.map(probe)}`}
</section>`;
}

function finding({ title, evidence, fix, probe: name }: Finding, probes: ProbeReport[]): Markup {
  const exchanges = probes.find((each) => each.name === name)?.exchanges ?? [];
  return html`<div class="finding"><h3>${title}</h3><p>${evidence}</p><p><b>Fix:</b> ${fix}</p>
<details><summary>The exchanges behind this</summary>${exchanges.map(exchange)}</details></div>`;
}

function questionRow({ question, answer, evidence, fix }: Question, at: number): Markup {
  // "No" is the normal answer to the first question for a POST. It is a fault only where it comes with a fix.
  const mark = answer === 'no' && !fix ? html`<span class="tag">no</span>` : tag(answer);
  return html`<tr><th>${at + 1}. ${question}<td>${mark}
<td><div class="lines">${evidence}</div>${fix && html`<div class="soft">Fix: ${fix}</div>`}</tr>`;
}

function probe({ name, result, detail, exchanges }: ProbeReport): Markup {
  return html`<details><summary>${tag(result)} <b>${name}</b> <span class="soft">${detail}</span></summary>
${exchanges.length > 0 ? exchanges.map(exchange) : html`<p class="soft">Nothing was sent.</p>`}</details>`;
}

function exchange({ label, request, response, error, effect }: ExchangeReport): Markup {
  return html`<div class="exchange"><p>Sent ${label}. ${effect && html`<span class="soft">Counted: ${effect}.</span>`}</p>
<pre>${message(`${request.method} ${request.url}`, request)}</pre>
<pre>${response ? message(String(response.status), response) : `No response: ${error}.`}</pre></div>`;
}

function message(start: string, { headers, body }: ShownMessage): string {
  const fields = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
  return [start, ...fields, '', body].join('\n').trimEnd();
}
