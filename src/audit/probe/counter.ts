/** Reads the API's state, and says what has changed in it. */
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../../base/errors.js';
import { isNode, nodeOf } from '../document/files.js';
import { changesBetween, idOf, type StateChanges, where } from './changes.js';
import type { StateSource } from './plan.js';
import type { ProbeWrite } from './requests.js';
import { InconclusiveError } from './results.js';
import type { ProbeSession } from './session.js';
import type { ProbeAnswer, WireRequest } from './wire.js';

export type StateSnapshot = Map<StateSource, unknown>;

export class EffectCounter {
  /** Why the count may show a duplicate but cannot rule one out, as when only the parent resource's GET can be used. */
  doubt: string | undefined;
  readonly #session: ProbeSession;
  #sources: StateSource[];
  /** Places that change with no write, such as a count of reads. */
  #volatilePlaces: StateChanges | undefined;
  readonly #ids = { unchecked: new Set<string>(), found: new Set<string>() };

  constructor(session: ProbeSession) {
    this.#session = session;
    this.#sources = session.plan.sources;
    const partial = this.#sources.find(({ type }) => type === 'by-id');
    if (partial)
      this.doubt = `No duplicate was found, but ${partial.label} shows only what a response names. Add --count-url or --count-command.`;
  }

  async read(write: ProbeWrite): Promise<StateSnapshot> {
    if (!this.#volatilePlaces) await this.#calibrate(write);
    return this.#readAll(write);
  }

  changes(before: StateSnapshot, after: StateSnapshot): StateChanges {
    const { method, path } = this.#session.plan.endpoint;
    const all = this.#sources.flatMap((source) => {
      const isCollection = method === 'POST' && !path.endsWith('}') && !source.label.endsWith('}');
      return [...changesBetween(before.get(source), after.get(source), source.label, isCollection)];
    });
    return where(new Map(all), (_change, place) => !this.#volatilePlaces?.has(place));
  }

  /** Remembers the id that an answer names, for a source that looks items up by id. */
  notice(answer: ProbeAnswer): void {
    const id = createdId(answer);
    if (id !== undefined && !this.#ids.found.has(id)) this.#ids.unchecked.add(id);
  }

  /** Reads the state twice, to find what changes with no write. Drops a source that cannot be read, if another can. */
  async #calibrate(write: ProbeWrite): Promise<void> {
    const first: StateSnapshot = new Map();
    let obstacle: unknown;
    for (const source of this.#sources) {
      try {
        first.set(source, await this.#readOne(source, write));
      } catch (error) {
        obstacle ??= error;
        if (source === this.#sources[0]) this.doubt ??= messageOf(error);
      }
    }
    if (first.size === 0) throw obstacle;
    this.#sources = [...first.keys()];
    this.#volatilePlaces = this.changes(first, await this.#readAll(write));
  }

  async #readAll(write: ProbeWrite): Promise<StateSnapshot> {
    const snapshot: StateSnapshot = new Map();
    for (const source of this.#sources) snapshot.set(source, await this.#readOne(source, write));
    return snapshot;
  }

  async #readOne(source: StateSource, { values, user }: ProbeWrite): Promise<unknown> {
    const { requests } = this.#session;
    switch (source.type) {
      case 'get':
        return this.#get(source, requests.read(source.endpoint, source.path, values, user));
      case 'url':
        return this.#get(source, requests.readUrl(source.url, user));
      case 'command':
        return source.run().then(stateOf, (error: unknown) => {
          throw new InconclusiveError(`The count command failed: ${messageOf(error)}`);
        });
      case 'by-id':
        for (const created of this.#ids.unchecked) {
          const request = requests.read(source.endpoint, source.path, { ...values, created }, user);
          if ((await this.#get(source, request)) === undefined) continue;
          this.#ids.found.add(created);
          this.#ids.unchecked.delete(created);
        }
        return [...this.#ids.found];
    }
  }

  async #get({ label }: StateSource, request: WireRequest): Promise<unknown> {
    const answer = await this.#session.send(label, request);
    if (answer.status === 404 || answer.status === 410) return undefined;
    if (answer.status < 300) return stateOf(answer.body);
    throw new InconclusiveError(
      `Effects cannot be counted, since ${label} answered ${this.#session.summarize(answer)}.`,
    );
  }
}

/** Whether the state holds every field of `body` as it was sent, as it does after an overwrite. */
export function reflects(snapshot: StateSnapshot, body: unknown): boolean {
  const fields = Object.entries(nodeOf(body));
  const holds = (state: unknown): boolean =>
    isNode(state) && fields.every(([name, value]) => isDeepStrictEqual(state[name], value));
  return (
    fields.length > 0 &&
    [...snapshot.values()].some((state) => [state, ...Object.values(nodeOf(state))].some(holds))
  );
}

/** The id of what a response says was made. `name` is what the path calls it. */
export function createdId({ body, headers }: ProbeAnswer, name?: string): string | undefined {
  const state = stateOf(body);
  const inBody = [state, ...Object.values(nodeOf(state))].map((each) => idOf(each, name)).find(Boolean);
  return inBody ?? /([\w.~-]+)\/?(?:\?.*)?$/.exec(headers.location ?? '')?.[1];
}

/** JSON, which includes a bare number, or else lines of text. */
function stateOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    const lines = text.split('\n').filter((line) => line.trim());
    return { lines, text: lines.join('\n') };
  }
}
