import { type Command, Option } from 'commander';
import { invalid } from '../base/errors.js';

/** Reads a flag's text. `flag` is the name to blame, and `earlier` the value so far of a flag that is repeated. */
export type Parser<T> = (flag: string, text: string, earlier?: T) => T;

interface FlagOptions<T> {
  parse?: Parser<T>;
  /** As the user would type it. */
  default?: string;
}

/** Adds `--some-flag <value>`, which `RETRYSAFE_SOME_FLAG` can also set. */
export function addFlag<T>(
  command: Command,
  flags: string,
  help: string,
  options: FlagOptions<T> = {},
): void {
  const option = withEnvironment(new Option(flags, help));
  const parse = (options.parse ?? nonEmpty) as Parser<unknown>;
  const read = (text: string, earlier?: unknown): unknown => parse(blame(option), text, earlier);
  if (options.default !== undefined) option.default(read(options.default), options.default);
  command.addOption(option.argParser(read));
}

/** Adds a flag that may be repeated, or hold several names with commas between. */
export function addListFlag(command: Command, flags: string, help: string, parse: Parser<string>): void {
  addFlag<string[]>(command, flags, help, {
    parse: (flag, text, earlier = []) => [
      ...earlier,
      ...text.split(',').map((item) => parse(flag, item.trim())),
    ],
  });
}

/** Adds a flag with no value. Commander alone would take a variable set to `false` for on. */
export function addSwitch(command: Command, flags: string, help: string): void {
  const option = new Option(flags, help);
  const variable = variableOf(option);
  option.description += ` (env: ${variable})`;
  command.addOption(option).hook('preAction', () => {
    const text = process.env[variable]?.trim().toLowerCase() || 'false';
    if (/^(?:true|1|yes|on)$/.test(text)) command.setOptionValue(option.attributeName(), true);
    else if (!/^(?:false|0|no|off)$/.test(text))
      throw invalid(`${variable} must be true or false, not "${text}".`);
  });
}

/** The `argParser` of a flag that may be repeated. */
export function collect(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

export const httpUrl: Parser<URL> = (flag, text) => {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  // The text is not repeated: it may hold a password.
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw invalid(
      `${flag} must be a URL that starts with http:// or https://, such as http://127.0.0.1:3000.`,
    );
  }
  if (url.username || url.password) throw invalid(`${flag} must not hold a user name or password.`);
  return url;
};

export function wholeNumber(min: number, max: number): Parser<number> {
  return (flag, text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw invalid(`${flag} must be a whole number from ${min} to ${max}, not "${text}".`);
  };
}

export const portNumber = wholeNumber(0, 65_535);

export function oneOf<T extends string>(...choices: T[]): Parser<T> {
  return (flag, text) => {
    if (choices.includes(text as T)) return text as T;
    throw invalid(`${flag} must be one of ${choices.join(', ')}, not "${text}".`);
  };
}

/** The name of a header or a cookie. */
export const token: Parser<string> = (flag, text) => {
  if (/^[\w!#$%&'*+.^`|~-]+$/.test(text)) return text;
  throw invalid(`${flag} must be the name of a header or cookie, not "${text}".`);
};

/** An empty value usually comes from an unset shell variable, and an empty `--host` would mean every interface. */
const nonEmpty: Parser<string> = (flag, text) => {
  if (text.trim() === '') throw invalid(`${flag} must not be empty.`);
  return text;
};

function withEnvironment(option: Option): Option {
  // Container tools set a variable to nothing where they have no value for it.
  if (process.env[variableOf(option)] === '') delete process.env[variableOf(option)];
  return option.env(variableOf(option));
}

function variableOf(option: Option): string {
  return `RETRYSAFE_${option.name().toUpperCase().replaceAll('-', '_')}`;
}

function blame(option: Option): string {
  const variable = variableOf(option);
  return process.env[variable] === undefined ? `--${option.name()}` : `--${option.name()} (${variable})`;
}
