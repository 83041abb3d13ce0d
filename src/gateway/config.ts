import { readFile } from 'node:fs/promises';
import { parse } from 'yaml';
import { invalid, messageOf } from '../base/errors.js';
import {
  delay,
  duration,
  flag,
  listOf,
  members,
  type OptionReader,
  readOptions,
  required,
  text,
} from '../base/options.js';
import { faultsOfRoute, ROUTE_OPTIONS, routePath } from '../http/route-options.js';
import { secretText, verifyOption } from '../http/signatures/options.js';
import { faultsOfQueue, type GatewayRouteSettings, queueOption } from './queue/options.js';

type Environment = Record<string, string | undefined>;

/** In code a number is milliseconds, but whoever writes `window: 30` in a file may well mean days. */
function withUnit<T>(read: OptionReader<T>): OptionReader<T> {
  return (value, name) => read(String(value), name);
}

/** A secret, or `{ env: NAME }` for one that is kept out of the file. */
function secretIn(environment: Environment): OptionReader<string> {
  const variable = members({ env: required(text) });
  return (value, name) => {
    if (typeof value !== 'object') return secretText(value, name);
    const { env } = variable(value, name);
    return secretText(
      Object.hasOwn(environment, env) ? environment[env] : undefined,
      `${name}, from ${env},`,
    );
  };
}

function routeReader(environment: Environment): OptionReader<GatewayRouteSettings> {
  const routeMembers = members({
    path: required(routePath),
    ...ROUTE_OPTIONS,
    verify: verifyOption(secretIn(environment), withUnit(duration)),
    queue: queueOption(withUnit(delay)),
    receipts: flag,
    window: withUnit(ROUTE_OPTIONS.window),
    wait: withUnit(ROUTE_OPTIONS.wait),
  });
  return (value, name) => {
    const options = routeMembers(value, name);
    const faults = [...faultsOfRoute(options), ...faultsOfQueue(options)];
    if (faults.length > 0) throw invalid(`${name} ${faults.join('; ')}.`);
    return options;
  };
}

/** The routes of a YAML or JSON file. */
export async function readRoutes(path: string, environment: Environment): Promise<GatewayRouteSettings[]> {
  let content: unknown;
  try {
    content = parse(new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path)));
  } catch (cause) {
    throw invalid(`Cannot read ${path}: ${messageOf(cause).split('\n', 1)[0]?.replace(/:$/, '')}`, { cause });
  }
  if (!Object.hasOwn(Object(content), 'routes'))
    throw invalid(`${path} must hold one member, "routes", a list.`);
  return readOptions(path, content, { routes: required(listOf(routeReader(environment))) }).routes;
}
