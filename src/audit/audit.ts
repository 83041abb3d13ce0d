import { invalid } from '../base/errors.js';
import { methodProperties } from '../retry/methods.js';
import { defencesFor } from './defences.js';
import { type Api, type ApiEndpoint, type KeyLocation, nameOf } from './document/endpoint.js';
import { findDeclaredKey } from './keys.js';
import { describePlan, type ProbePlan, planFor } from './probe/plan.js';
import { isConclusive } from './probe/results.js';
import { checkTargets, type ProbeSettings } from './probe/settings.js';
import type { Evidence } from './probe/suite.js';
import { answerQuestions } from './questions.js';
import { Redactor } from './report/redact.js';
import type { OperationReport, Report, SafetyVerdict } from './report/report.js';
import { judge } from './report/report.js';
import { riskOf } from './risk.js';
import { Routes } from './routes.js';
import { shapeOf } from './shape.js';
import { undeclaredKeyFinder } from './statements.js';

export interface Selection {
  /** Patterns such as `POST /orders`, `/orders/*` or `DELETE`. */
  only?: string[];
  skip?: string[];
  /** The key of each POST and PATCH that declares none. */
  key?: KeyLocation;
}

/** The audit of an API's writes. */
export class Audit {
  readonly #api: Api;
  readonly #routes: Routes;
  readonly #writes: Map<ApiEndpoint, Evidence>;
  readonly #undeclaredKeyOf: (endpoint: ApiEndpoint) => string | undefined;
  #probed: string | null = null;

  constructor(api: Api, { only = [], skip = [], key }: Selection = {}) {
    this.#api = api;
    this.#routes = new Routes(api);
    const writes = api.endpoints.filter(({ method }) => !methodProperties(method).safe);
    // A mistyped --skip would send the very writes that it was meant to prevent.
    const unmatched = [...only, ...skip].find((pattern) => !writes.some((each) => matches(each, pattern)));
    if (unmatched !== undefined) throw invalid(`No write in the document matches "${unmatched}".`);
    const selected = writes
      .filter((each) => only.length === 0 || only.some((pattern) => matches(each, pattern)))
      .filter((each) => !skip.some((pattern) => matches(each, pattern)));
    const declared = new Map(writes.map((endpoint) => [endpoint, findDeclaredKey(endpoint)]));
    const keys = [...declared.values()].filter((each) => each !== undefined);
    this.#undeclaredKeyOf = undeclaredKeyFinder(api, keys);
    this.#writes = new Map(
      selected.map((endpoint) => {
        const assumed = methodProperties(endpoint.method).idempotent ? undefined : key;
        return [endpoint, { key: declared.get(endpoint) ?? assumed, probes: [], doubt: 'Not probed.' }];
      }),
    );
  }

  /** Where `probe` would send, and what: a name and a sentence for each write. It may end up in a log. */
  plan(settings: ProbeSettings): { url: string; writes: [string, string][] } {
    const redactor = new Redactor(settings);
    return {
      url: redactor.text(settings.url.href),
      writes: this.#plans(settings).map((plan) => [nameOf(plan.endpoint), redactor.text(describePlan(plan))]),
    };
  }

  /** Sends real writes, one endpoint at a time so that their effects do not mix. */
  async probe(settings: ProbeSettings, onStart?: (name: string) => void): Promise<void> {
    checkTargets(settings);
    const { probeEndpoint } = await import('./probe/suite.js');
    const redactor = new Redactor(settings);
    this.#probed = redactor.text(settings.url.href);
    for (const plan of this.#plans(settings)) {
      if (!plan.obstacle) onStart?.(nameOf(plan.endpoint));
      this.#writes.set(plan.endpoint, await probeEndpoint(plan, settings, redactor));
    }
  }

  report(): Report {
    const operations = [...this.#writes].map(([endpoint, evidence]) => this.#operation(endpoint, evidence));
    const count = (verdict: SafetyVerdict): number =>
      operations.filter((each) => each.verdict === verdict).length;
    return {
      title: this.#api.title,
      probed: this.#probed,
      incomplete: this.#probed ? this.#whyIncomplete(operations) : null,
      summary: {
        writes: operations.length,
        keyed: operations.filter(({ key }) => key).length,
        risky: operations.filter(({ risk, verdict }) => risk === 'high' && verdict === 'unverified').length,
        safe: count('safe'),
        unsafe: count('unsafe'),
        unverified: count('unverified'),
      },
      warnings: [...this.#api.warnings],
      operations,
    };
  }

  /** Deletes go last, since another probe may need what they remove. */
  #plans(settings: ProbeSettings): ProbePlan[] {
    const isLast = ({ endpoint }: ProbePlan): number => Number(endpoint.method === 'DELETE');
    return [...this.#writes]
      .map(([endpoint, { key }]) =>
        planFor(endpoint, key, this.#routes, settings, (other) => this.#writes.has(other)),
      )
      .sort((a, b) => isLast(a) - isLast(b));
  }

  #operation(endpoint: ApiEndpoint, evidence: Evidence): OperationReport {
    const { method, path } = endpoint;
    const { key, probes, doubt } = evidence;
    const { idempotent } = methodProperties(method);
    const shape = shapeOf(endpoint);
    const undeclaredKey = key || idempotent ? undefined : this.#undeclaredKeyOf(endpoint);
    const assessed = {
      key: key ? { in: key.in, name: key.name } : null,
      ...judge(probes, doubt),
      retryable: idempotent ? 'by-default' : key ? 'with-key' : 'no',
      shape,
    } as const;
    return {
      method,
      path,
      risk: riskOf(assessed),
      ...assessed,
      undeclaredKey: undeclaredKey ?? null,
      questions: answerQuestions(this.#api, this.#routes, endpoint, { ...evidence, undeclaredKey }),
      defences: defencesFor(shape, idempotent, key, undeclaredKey !== undefined),
      probes,
    };
  }

  #whyIncomplete(operations: OperationReport[]): string | null {
    const probes = operations.flatMap((each) => each.probes);
    const unanswered = probes.find((probe) => probe.unanswered);
    if (unanswered) return `The API did not answer every probe. ${unanswered.detail}`;
    if (probes.some(isConclusive)) return null;
    const { basePath } = this.#api;
    const statuses = probes.flatMap(({ exchanges }) => exchanges[0]?.response?.status ?? []);
    const allMissed = statuses.length > 0 && statuses.every((status) => status === 404);
    if (allMissed && basePath && !this.#probed?.includes(basePath))
      return `Every write got 404. The document's paths are under ${basePath}, which --url must include.`;
    return `No write could be tested. ${operations[0]?.reason ?? 'None is selected.'}`;
  }
}

function matches({ method, path }: ApiEndpoint, pattern: string): boolean {
  const [, verb, glob] = /^([a-z]*)\s*(.*)$/is.exec(pattern.trim()) ?? [];
  if (verb && verb.toUpperCase() !== method) return false;
  const source = glob?.replace(/[^\w/*]/g, '\\$&').replaceAll('*', '.*');
  return source ? new RegExp(`^${source}$`).test(path) : Boolean(verb);
}
