import { invalid } from '../base/errors.js';
import { methodProperties } from '../retry/methods.js';
import { defencesFor } from './defences.js';
import { type Api, type Endpoint, type KeyLocation, nameOf } from './document/endpoint.js';
import { findDeclaredKey } from './keys.js';
import type { Evidence } from './probe/endpoint.js';
import { describePlan, type Plan, planFor } from './probe/plan.js';
import type { ProbeSettings } from './probe/settings.js';
import { checkHost } from './probe/target.js';
import { answerQuestions } from './questions.js';
import { Redactor } from './report/redact.js';
import type { OperationReport, Report, Verdict } from './report/report.js';
import { judge } from './report/verdict.js';
import { Routes } from './routes.js';
import { shapeOf } from './shape.js';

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
  readonly #writes: Map<Endpoint, Evidence>;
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
    this.#writes = new Map(
      selected.map((endpoint) => {
        const assumed = methodProperties(endpoint.method).idempotent ? undefined : key;
        return [endpoint, { key: findDeclaredKey(endpoint) ?? assumed, probes: [], doubt: 'Not probed.' }];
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
    const { probeEndpoint } = await import('./probe/endpoint.js');
    const redactor = new Redactor(settings);
    this.#probed = redactor.text(settings.url.href);
    for (const plan of this.#plans(settings)) {
      if (!plan.obstacle) onStart?.(nameOf(plan.endpoint));
      this.#writes.set(plan.endpoint, await probeEndpoint(plan, settings, redactor));
    }
  }

  report(): Report {
    const operations = [...this.#writes].map(([endpoint, evidence]) => this.#operation(endpoint, evidence));
    const count = (verdict: Verdict): number => operations.filter((each) => each.verdict === verdict).length;
    return {
      title: this.#api.title,
      probed: this.#probed,
      summary: {
        writes: operations.length,
        keyed: operations.filter(({ key }) => key).length,
        safe: count('safe'),
        unsafe: count('unsafe'),
        unverified: count('unverified'),
      },
      warnings: [...this.#api.warnings, ...this.#basePathHint(operations)],
      operations,
    };
  }

  /** Deletes go last, since another probe may need what they remove. */
  #plans(settings: ProbeSettings): Plan[] {
    const isLast = ({ endpoint }: Plan): number => Number(endpoint.method === 'DELETE');
    return [...this.#writes]
      .map(([endpoint, { key }]) =>
        planFor(endpoint, key, this.#routes, settings, (other) => this.#writes.has(other)),
      )
      .sort((a, b) => isLast(a) - isLast(b));
  }

  #operation(endpoint: Endpoint, evidence: Evidence): OperationReport {
    const { method, path } = endpoint;
    const { key, probes, doubt } = evidence;
    const { idempotent } = methodProperties(method);
    const shape = shapeOf(endpoint);
    return {
      method,
      path,
      key: key ? { in: key.in, name: key.name } : null,
      ...judge(probes, doubt),
      retryable: idempotent ? 'by-default' : key ? 'with-key' : 'no',
      shape,
      questions: answerQuestions({ ...evidence, api: this.#api, routes: this.#routes, endpoint }),
      defences: defencesFor(shape, idempotent, key),
      probes,
    };
  }

  #basePathHint(operations: OperationReport[]): string[] {
    const { basePath } = this.#api;
    const statuses = operations.flatMap(({ probes }) => probes[0]?.exchanges[0]?.response?.status ?? []);
    const allMissed = statuses.length > 0 && statuses.every((status) => status === 404);
    if (!allMissed || !basePath || this.#probed?.includes(basePath)) return [];
    return [`Every write got 404. The document's paths are under ${basePath}, which --url must include.`];
  }
}

export function checkTargets({ url, counter, allowedHosts }: ProbeSettings): void {
  checkHost(url, allowedHosts);
  if (counter && 'url' in counter) checkHost(counter.url, allowedHosts);
}

function matches({ method, path }: Endpoint, pattern: string): boolean {
  const [, verb, glob] = /^([a-z]*)\s*(.*)$/is.exec(pattern.trim()) ?? [];
  if (verb && verb.toUpperCase() !== method) return false;
  const source = glob?.replace(/[^\w/*]/g, '\\$&').replaceAll('*', '.*');
  return source ? new RegExp(`^${source}$`).test(path) : Boolean(verb);
}
