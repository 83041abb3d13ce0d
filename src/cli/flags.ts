import { validateHeaderName, validateHeaderValue } from 'node:http';
import { type Command, Option } from 'commander';
import { invalid } from '../base/errors.js';
import { httpUrl as readHttpUrl } from '../base/options.js';

/** Reads a flag's text. `flag` is its name, for error messages, and `earlier` the value so far of a flag that is repeated. */
export type FlagParser<T> = (flag: string, text: string, earlier?: T) => T;

/** A flag of a command. `Value` is what the command's action gets for it. */
export interface Flag<Value> {
  /** What the help calls its value, such as `<url>`. A switch has none. */
  placeholder?: string;
  help: string;
  parse: (flag: string, text: string, earlier: never) => Value;
  /** The default, as the user would type it. */
  fallback?: string;
  /** Such as `-H`. */
  short?: string;
  ignoresEnvironment?: boolean;
  isRequired?: boolean;
  /** The flags that may not be given with it. */
  conflicts?: string[];
}

/** Flags by name: `someFlag` is `--some-flag`, which `RETRYSAFE_SOME_FLAG` can also set. */
export type FlagTable = Record<string, Flag<unknown>>;

export type FlagValues<Table extends FlagTable> = {
  [Name in keyof Table]: Table[Name] extends Flag<infer Value> ? Value : never;
};

export function flag(placeholder: string, help: string): Flag<string | undefined>;
export function flag<T>(placeholder: string, help: string, parse: FlagParser<T>): Flag<T | undefined>;
export function flag<T>(placeholder: string, help: string, parse: FlagParser<T>, fallback: string): Flag<T>;
export function flag(
  placeholder: string,
  help: string,
  parse: Flag<unknown>['parse'] = nonEmpty,
  fallback?: string,
): Flag<unknown> {
  return { placeholder, help, parse, fallback };
}

/** A flag with no value. */
export function toggle(help: string): Flag<boolean | undefined> {
  return { help, parse: trueOrFalse };
}

/** The same flags, but no environment variable sets them. */
export function commandLineOnly<Table extends FlagTable>(flags: Table): Table {
  const entries = Object.entries(flags).map(([name, each]) => [name, { ...each, ignoresEnvironment: true }]);
  return Object.fromEntries(entries);
}

export function addFlags(command: Command, flags: FlagTable): Command {
  for (const [member, each] of Object.entries(flags)) addFlag(command, member, each);
  return command;
}

function addFlag(command: Command, member: string, declared: Flag<unknown>): void {
  const { placeholder, help, parse, fallback, short, ignoresEnvironment, isRequired, conflicts } = declared;
  const name = member.replace(/[A-Z]/g, '-$&').toLowerCase();
  const option = new Option([short && `${short},`, `--${name}`, placeholder].filter(Boolean).join(' '), help);
  const variable = `RETRYSAFE_${name.toUpperCase().replaceAll('-', '_')}`;
  // Container tools set a variable to nothing where they have no value for it.
  if (process.env[variable] === '') delete process.env[variable];
  const inEnvironment = ignoresEnvironment ? undefined : process.env[variable];
  const read = (text: string, earlier?: unknown): unknown =>
    parse(inEnvironment ? `--${name} (${variable})` : `--${name}`, text, earlier as never);

  if (placeholder) option.argParser(read);
  if (fallback !== undefined) option.default(read(fallback), fallback);
  if (!ignoresEnvironment && placeholder) option.env(variable);
  // Commander would take a switch's variable for on, even if it is set to `false`.
  if (!ignoresEnvironment && !placeholder) option.description += ` (env: ${variable})`;
  if (inEnvironment && !placeholder)
    command.hook('preAction', () => void (read(inEnvironment) && command.setOptionValue(member, true)));
  command.addOption(option.makeOptionMandatory(isRequired === true).conflicts(conflicts ?? []));
}

/** For a flag that may be repeated. */
export const repeated: FlagParser<string[]> = (_flag, text, earlier = []) => [...earlier, text];

/** For a flag that may be repeated, or hold several items with commas between. */
export function listOf<T>(parse: FlagParser<T>): FlagParser<T[]> {
  return (flag, text, earlier = []) => [
    ...earlier,
    ...text.split(',').map((item) => parse(flag, item.trim())),
  ];
}

export const anyText: FlagParser<string> = (_flag, text) => text;

const trueOrFalse: FlagParser<boolean> = (flag, text) => {
  if (/^\s*(?:true|1|yes|on)\s*$/i.test(text)) return true;
  if (/^\s*(?:false|0|no|off|)\s*$/i.test(text)) return false;
  throw invalid(`${flag} must be true or false, not "${text}".`);
};

export const httpUrl: FlagParser<URL> = (flag, text) => {
  const url = readHttpUrl(text, flag);
  if (url.username || url.password) throw invalid(`${flag} must not hold a user name or password.`);
  return url;
};

export function wholeNumber(min: number, max: number): FlagParser<number> {
  return (flag, text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw invalid(`${flag} must be a whole number from ${min} to ${max}, not "${text}".`);
  };
}

export const portNumber = wholeNumber(0, 65_535);

export function oneOf<T extends string>(...choices: T[]): FlagParser<T> {
  return (flag, text) => {
    if (choices.includes(text as T)) return text as T;
    throw invalid(`${flag} must be one of ${choices.join(', ')}, not "${text}".`);
  };
}

/** The name of a header or a cookie. */
export const token: FlagParser<string> = (flag, text) => {
  if (/^[\w!#$%&'*+.^`|~-]+$/.test(text)) return text;
  throw invalid(`${flag} must be the name of a header or cookie, not "${text}".`);
};

/** Collects `Name: value` lines, by lower-case name. The message does not repeat a line, which may be a credential. */
export const headerLines: FlagParser<Record<string, string>> = (flag, text, earlier) => {
  const headers = { ...earlier };
  for (const line of text.trim().split(/\s*\n/)) {
    const [, name = '', value = ''] = /^\s*([^:]+):\s*(\S.*?)\s*$/.exec(line) ?? [];
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    } catch {
      throw invalid(`${flag} must be a header with a value, such as "Authorization: Bearer TOKEN".`);
    }
    headers[name.toLowerCase()] = value;
  }
  return headers;
};

/** An empty value usually comes from an unset shell variable, and an empty `--host` would mean every interface. */
export const nonEmpty: FlagParser<string> = (flag, text) => {
  if (text.trim() === '') throw invalid(`${flag} must not be empty.`);
  return text;
};

export const JSON_FLAG = commandLineOnly({ json: toggle('print JSON') });
