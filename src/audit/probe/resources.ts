import { findDeclaredKey } from '../keys.js';
import type { RelatedEndpoint } from '../routes.js';
import { createdId } from './counter.js';
import { type PathValues, withNewKey } from './requests.js';
import { InconclusiveError } from './results.js';
import { sampleBody } from './sample.js';
import type { ProbeSession } from './session.js';
import { uniqueValue } from './unique.js';
import { varied } from './vary.js';
import { succeeded } from './wire.js';

/** Values for a write's path. Where the API can make the resource, probes act on one of their own. */
export class Resources {
  readonly #session: ProbeSession;
  /** Values that every trial shares: all but the last, and any whose creator failed. */
  readonly #settled: PathValues = {};

  constructor(session: ProbeSession) {
    this.#session = session;
  }

  /** Whether each call of `next` gives a new resource. */
  get renewable(): boolean {
    const last = this.#session.plan.pathValues.at(-1);
    return last !== undefined && !Object.hasOwn(this.#settled, last.name);
  }

  async next(): Promise<PathValues> {
    const { endpoint, pathValues } = this.#session.plan;
    const values = { ...this.#settled };
    for (const each of pathValues.filter(({ name }) => !Object.hasOwn(values, name))) {
      const { name, creator, value } = each;
      const isLast = each === pathValues.at(-1);
      const made = creator && (await this.#create(creator, name, values));
      const schema = endpoint.parameters.find((parameter) => parameter.name === name)?.schema;
      const chosen =
        made ?? value ?? (endpoint.method === 'PUT' && isLast ? String(uniqueValue(schema)) : undefined);
      if (chosen === undefined) {
        throw new InconclusiveError(
          `POST ${creator?.endpoint.path} gave no value for {${name}}. Add --path ${name}=VALUE.`,
        );
      }
      values[name] = chosen;
      if (!isLast || made === undefined) this.#settled[name] = chosen;
    }
    return values;
  }

  /** Tries a varied body first. Given the document's example, the API might return somebody else's existing resource. */
  async #create(
    { endpoint, path }: RelatedEndpoint,
    name: string,
    values: PathValues,
  ): Promise<string | undefined> {
    const key = findDeclaredKey(endpoint);
    for (const level of ['prose', 'strings', 'example'] as const) {
      const body = endpoint.body && varied(sampleBody(endpoint.body), endpoint, level, 0);
      const write = withNewKey({ values, body, user: 'first', firstSentAt: new Date() }, key);
      const request = this.#session.requests.write(endpoint, path, write);
      const answer = await this.#session.send(`the request that makes {${name}}`, request);
      if (succeeded(answer)) return createdId(answer, name);
    }
    return undefined;
  }
}
