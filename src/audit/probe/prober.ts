/** The steps that probes are made of: make a new write, send it, and see what changed. */
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { ApiEndpoint } from '../document/endpoint.js';
import type { JsonSchema } from '../document/schema.js';
import type { DeclaredKey } from '../keys.js';
import { describeChanges, type StateChanges, withoutLogs } from './changes.js';
import { EffectCounter, reflects, type StateSnapshot } from './counter.js';
import { type PathValues, type ProbeWrite, withNewKey } from './requests.js';
import { Resources } from './resources.js';
import { InconclusiveError } from './results.js';
import { sampleBody } from './sample.js';
import type { ProbeSession } from './session.js';
import type { User } from './settings.js';
import { LEVELS, type VariationLevel, varied } from './vary.js';
import { type ProbeAnswer, succeeded, type WireRequest } from './wire.js';

const POLL_MS = 50;
/** After these statuses, trying another body would not help. */
const FINAL_REFUSALS = new Set([401, 403, 404, 405, 415, 501]);

/** A write, its answer, and what it did. */
export interface ProbeTrial {
  write: ProbeWrite;
  answer: ProbeAnswer;
  changes: StateChanges;
  after: StateSnapshot;
}

/** No new write could be made to have an effect. */
export class NoEffectError extends InconclusiveError {}

export class Prober {
  readonly session: ProbeSession;
  readonly endpoint: ApiEndpoint;
  readonly counter: EffectCounter;
  readonly resources: Resources;
  readonly schema: JsonSchema | undefined;
  key: DeclaredKey | undefined;
  /** The least variation that has given a new effect. */
  level: VariationLevel = 'example';
  /** What each new write adds to one resource. Empty if the write only sets a state. */
  added: StateChanges = new Map();
  effectAfter5xx: boolean | undefined;
  readonly #example: unknown;
  #step = 0;
  /** Whether effects show only some time after the answer. Undefined until one has shown. */
  #lags: boolean | undefined;

  constructor(session: ProbeSession) {
    this.session = session;
    this.endpoint = session.plan.endpoint;
    this.key = session.plan.key;
    this.counter = new EffectCounter(session);
    this.resources = new Resources(session);
    const { body } = this.endpoint;
    this.schema = body?.schema;
    this.#example = body && sampleBody(body);
  }

  /** A new intent, not yet sent. */
  newWrite(values: PathValues, user: User = 'first', level = this.level): ProbeWrite {
    const body = varied(this.#example, this.endpoint, level, level === 'numbers' ? ++this.#step : 0);
    return withNewKey({ values, body, user, firstSentAt: new Date() }, this.key);
  }

  requestFor(write: ProbeWrite): WireRequest {
    return this.session.requests.write(this.endpoint, this.endpoint.path, write);
  }

  async send(label: string, write: ProbeWrite): Promise<ProbeAnswer> {
    const answer = await this.session.send(label, this.requestFor(write));
    this.counter.notice(answer);
    return answer;
  }

  /** Sends a write, and reads what has changed since `before`. */
  async attempt(label: string, write: ProbeWrite, before: StateSnapshot): Promise<ProbeTrial> {
    const answer = await this.send(label, write);
    return { write, answer, ...(await this.observe(write, before)) };
  }

  /** Reads the state, once an effect would have had time to show. */
  async observe(write: ProbeWrite, before: StateSnapshot): Promise<Pick<ProbeTrial, 'changes' | 'after'>> {
    if (this.#lags) await sleep(this.session.settings.settleMs);
    return this.#compare(write, before);
  }

  /** A new intent that succeeded and was seen to take effect. It varies the body more and more to get one. */
  async firstWrite(values?: PathValues, user: User = 'first'): Promise<ProbeTrial> {
    const at = values ?? (await this.resources.next());
    const reasons: string[] = [];
    for (const level of LEVELS.slice(LEVELS.indexOf(this.level))) {
      const write = this.newWrite(at, user, level);
      if (reasons.length > 0 && isDeepStrictEqual(write.body, this.#example)) continue;
      const trial = await this.#tryFirst(write);
      const { answer, changes, after } = trial;
      if (answer.status >= 500) this.effectAfter5xx ||= changes.size > 0;
      if (succeeded(answer)) {
        // Growth of a change log counts as the effect only if nothing else changed.
        const overwrote = this.endpoint.method !== 'POST' && reflects(after, write.body);
        const own = withoutLogs(changes);
        if (overwrote || changes.size > 0) {
          this.level = level;
          return { ...trial, changes: overwrote || own.size > 0 ? own : changes };
        }
      }
      const sources = this.session.plan.sources.map(({ label }) => label).join(' or ');
      reasons.push(
        succeeded(answer)
          ? `A write was answered ${answer.status}, but ${sources} showed no effect. If the list is paged, add --count-url or --count-command.`
          : `No write succeeded. The answer was ${this.session.summarize(answer)}.`,
      );
      if (FINAL_REFUSALS.has(answer.status) || changes.size > 0) break;
    }
    throw new NoEffectError(reasons[0]);
  }

  async #tryFirst(write: ProbeWrite): Promise<ProbeTrial> {
    const before = await this.counter.read(write);
    const answer = await this.send('a new write', write);
    const startedAt = performance.now();
    // If earlier effects showed at once, there is no point in waiting for this one.
    const shouldWait = succeeded(answer) && (this.#lags !== false || answer.status === 202);
    for (let polls = 0; ; polls++) {
      // A slow reading may show the state as it was at its start, so the last one starts after the time is up.
      const isEarly = performance.now() - startedAt < this.session.settings.settleMs;
      const seen = await this.#compare(write, before);
      if (seen.changes.size > 0) this.#lags ||= polls > 0 || answer.status === 202;
      else if (shouldWait && isEarly) {
        await sleep(POLL_MS);
        continue;
      }
      return { write, answer, ...seen };
    }
  }

  async #compare(write: ProbeWrite, before: StateSnapshot): Promise<Pick<ProbeTrial, 'changes' | 'after'>> {
    const after = await this.counter.read(write);
    const changes = this.counter.changes(before, after);
    const last = this.session.exchanges.at(-1);
    if (last) last.effect = this.session.redactor.text(describeChanges(changes));
    return { changes, after };
  }
}
