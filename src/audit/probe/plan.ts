/** What will be sent for an endpoint, decided before anything is. */
import { methodProperties } from '../../retry/methods.js';
import { type ApiEndpoint, nameOf, PATH_PARAMETER } from '../document/endpoint.js';
import type { DeclaredKey } from '../keys.js';
import type { RelatedEndpoint, Routes } from '../routes.js';
import { asText } from './encode.js';
import type { ProbeSettings } from './settings.js';

export const BURST_ROUNDS = 3;
/** For everything but the bursts. A sound endpoint takes about fifteen. */
const OTHER_WRITES = 80;

export type StateSource =
  | { type: 'get'; label: string; path: string; endpoint?: ApiEndpoint }
  /** Counts the ids in answers that this GET finds. It can show a duplicate, but cannot rule one out. */
  | { type: 'by-id'; label: string; path: string; endpoint: ApiEndpoint }
  | { type: 'url'; label: string; url: URL }
  | { type: 'command'; label: string; run: () => Promise<string> };

/** Where a path parameter's value comes from. With neither member, it is made up. */
export interface PathValuePlan {
  name: string;
  creator?: RelatedEndpoint;
  value?: string;
}

export interface ProbePlan {
  endpoint: ApiEndpoint;
  key: DeclaredKey | undefined;
  sources: StateSource[];
  pathValues: PathValuePlan[];
  /** An idempotent method with no key is only sent twice. */
  twiceOnly: boolean;
  maxWrites: number;
  /** Set if nothing will be sent. */
  obstacle?: string;
}

export function planFor(
  endpoint: ApiEndpoint,
  key: DeclaredKey | undefined,
  routes: Routes,
  settings: ProbeSettings,
  isSelected: (other: ApiEndpoint) => boolean,
): ProbePlan {
  const pathValues = [...endpoint.path.matchAll(PATH_PARAMETER)].map(([, name = '']): PathValuePlan => {
    if (Object.hasOwn(settings.pathValues, name)) return { name, value: settings.pathValues[name] };
    const example = endpoint.parameters.find((each) => each.in === 'path' && each.name === name)?.example;
    // An id beyond 2^53 was rounded when it was read, and would name another resource.
    const usable = example !== undefined && (typeof example !== 'number' || Number.isSafeInteger(example));
    const creator = routes.creatorOf(endpoint, name);
    return {
      name,
      creator: creator && isSelected(creator.endpoint) ? creator : undefined,
      value: usable ? asText(example) : undefined,
    };
  });
  const sources = sourcesFor(endpoint, routes, settings);
  const twiceOnly = !key && methodProperties(endpoint.method).idempotent;
  // A PUT may make its own resource. For any other method, a guessed id could only hit somebody's data.
  const guessable = endpoint.method === 'PUT' ? pathValues.at(-1) : undefined;
  const missing = pathValues.find((each) => !each.creator && each.value === undefined && each !== guessable);
  let obstacle: string | undefined;
  if (missing) obstacle = `Nothing gives a value for {${missing.name}}. Add --path ${missing.name}=VALUE.`;
  if (sources.length === 0) obstacle = 'No GET shows its effects. Add --count-url or --count-command.';
  const maxWrites = twiceOnly ? OTHER_WRITES / 4 : OTHER_WRITES + BURST_ROUNDS * settings.burst;
  return { endpoint, key, sources, pathValues, twiceOnly, maxWrites, obstacle };
}

function sourcesFor(endpoint: ApiEndpoint, routes: Routes, settings: ProbeSettings): StateSource[] {
  const { countCommand, countUrl: url = endpoint.count } = settings;
  if (countCommand) return [{ type: 'command', label: 'the count command', run: countCommand }];
  if (url instanceof URL) return [{ type: 'url', label: `GET ${url.origin}${url.pathname}`, url }];
  if (url) return [{ type: 'get', label: `GET ${url.split('?', 1)[0]}`, path: url }];
  const readers = routes.readersOf(endpoint);
  if (readers.length > 0)
    return readers.map((each) => ({ type: 'get', label: nameOf(each.endpoint), ...each }));
  const item = routes.itemReaderOf(endpoint);
  return item ? [{ type: 'by-id', label: nameOf(item.endpoint), ...item }] : [];
}

export function describePlan({ sources, pathValues, twiceOnly, maxWrites, obstacle }: ProbePlan): string {
  if (obstacle) return `nothing is sent. ${obstacle}`;
  const values = pathValues.map(({ name, creator, value }) => {
    if (!creator) return `{${name}} is ${value ?? 'made up'}`;
    return `{${name}} is made by ${nameOf(creator.endpoint)}${value === undefined ? '' : `, or else is ${value}`}`;
  });
  const what = `${twiceOnly ? 'sent twice' : 'every probe'}, ${maxWrites} writes at most`;
  return [what, `counted by ${sources.map(({ label }) => label).join(' and ')}`, ...values].join('; ');
}
