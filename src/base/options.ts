/**
 * The one way to check what users pass as options. An option that is misspelt, or has the wrong type, would otherwise
 * switch a protection off in silence.
 */
import { type Duration, parseDelay, parseDuration } from './duration.js';
import { invalid } from './errors.js';

/** Checks a value and gives the form to use. `name` says where the value is, such as `routes[0].window`. */
export type OptionReader<T> = (value: unknown, name: string) => T;

type RequiredReader<T> = OptionReader<T> & { isRequired: true };
type OptionShape = Record<string, OptionReader<unknown>>;

/** What `members(shape)` gives: each member is optional unless its reader is `required`. */
export type OptionValues<S extends OptionShape> = {
  [Name in keyof S as S[Name] extends RequiredReader<unknown> ? Name : never]: ReturnType<S[Name]>;
} & { [Name in keyof S as S[Name] extends RequiredReader<unknown> ? never : Name]?: ReturnType<S[Name]> };

/** Reads the options of `what`, such as `openLedger`. One error names every fault. */
export function readOptions<S extends OptionShape>(what: string, given: unknown, shape: S): OptionValues<S> {
  if (typeof given !== 'object' || given === null || Array.isArray(given))
    throw invalid(`${what} needs an object.`);
  assertMembers(what, given, Object.keys(shape));
  return readKnownOptions(what, given, shape);
}

/** As `readOptions`, for an object that may also hold members of other libraries, such as a `fetch` init. */
export function readKnownOptions<S extends OptionShape>(
  what: string,
  given: object,
  shape: S,
): OptionValues<S> {
  return readMembers(given, shape, `${what}: `, '');
}

/** An option that is an object of further options. */
export function members<S extends OptionShape>(shape: S): OptionReader<OptionValues<S>> {
  const object = matching(
    'an object',
    (value) => typeof value === 'object' && value && !Array.isArray(value),
  );
  return (value, name) => {
    assertMembers(name, object(value, name), Object.keys(shape));
    return readMembers(value as object, shape, '', `${name}.`);
  };
}

/** Only refuses the members that `what` does not have. For the arguments of calls that are made for each operation. */
export function assertMembers(what: string, value: unknown, allowed: readonly string[]): void {
  if (typeof value !== 'object' || value === null) throw invalid(`${what} needs an object.`);
  for (const member in value) {
    if (!allowed.includes(member)) throw invalid(`${what} has no option "${member}".`);
  }
}

/** A reader for the values that pass `test`. `expected` completes the sentence "it must be ...". */
export function matching<T>(expected: string, test: (value: unknown) => unknown): OptionReader<T> {
  return (value, name) => {
    if (test(value)) return value as T;
    throw invalid(`${name} must be ${expected}.`);
  };
}

/** Makes `members` and `readOptions` give an absent member to its reader, which then refuses it. */
export function required<T>(read: OptionReader<T>): RequiredReader<T> {
  return Object.assign<OptionReader<T>, { isRequired: true }>((value, name) => read(value, name), {
    isRequired: true,
  });
}

/**
 * For an option that may be left out, but not given as undefined. `scope: user?.id` with no user would otherwise put
 * all such callers in one scope.
 */
export function definedIfGiven<T>(read: OptionReader<T>): OptionReader<T> {
  const reader: OptionReader<T> = (value, name) => {
    if (value === undefined) throw invalid(`${name} is undefined. Give it a value, or leave it out.`);
    return read(value, name);
  };
  return Object.assign(reader, { readsUndefined: true });
}

export const flag = matching<boolean>('true or false', (value) => typeof value === 'boolean');
export const text = matching<string>('text that is not empty', (value) => typeof value === 'string' && value);
export const anyText = matching<string>('text', (value) => typeof value === 'string');
export const headerName = matching<string>(
  'the name of a header',
  (value) => typeof value === 'string' && /^[\w!#$%&'*+.^`|~-]+$/.test(value),
);
/** Takes text or a `URL`. The message does not repeat the value, which may hold a password. */
export const httpUrl: OptionReader<URL> = (value, name) => {
  const url = URL.canParse(String(value)) ? new URL(String(value)) : undefined;
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url;
  throw invalid(`${name} must be a URL that starts with http:// or https://.`);
};
export const abortSignal = matching<AbortSignal | null>(
  'an AbortSignal, such as controller.signal',
  (value) => value === null || value instanceof AbortSignal,
);

export const anObject = matching<object>('an object', (value) => typeof value === 'object' && value);
export const objectOrFunction = matching('an object or a function', (value) => Object(value) === value);

/** Recognises an object of another module or library by one of its methods. */
export function having<T>(method: string, expected: string): OptionReader<T> {
  return matching(expected, (value) => typeof Object(value)[method] === 'function');
}

export const openedLedger = having(
  'run',
  'what openLedger resolves to (is an await missing?), or what createLedger returns',
);

/** These two give milliseconds. A `delay` is short enough for a timer. */
export const duration: OptionReader<number> = (value, name) => parseDuration(name, value as Duration);
export const delay: OptionReader<number> = (value, name) => parseDelay(name, value as Duration);

export function callback<F>(): OptionReader<F> {
  return matching('a function', (value) => typeof value === 'function');
}

export function wholeNumber(min: number, max = Number.POSITIVE_INFINITY): OptionReader<number> {
  return matching(
    `a whole number from ${min}${Number.isFinite(max) ? ` to ${max}` : ''}`,
    (value) => Number.isInteger(value) && (value as number) >= min && (value as number) <= max,
  );
}

export function oneOf<const T>(...choices: T[]): OptionReader<T> {
  return matching(`one of ${choices.join(', ')}`, (value) => choices.includes(value as T));
}

/** Also takes one special value as it is: `or('forever', duration)`. */
export function or<const Special, T>(special: Special, read: OptionReader<T>): OptionReader<Special | T> {
  return (value, name) => (value === special ? special : read(value, name));
}

export function listOf<T>(read: OptionReader<T>): OptionReader<T[]> {
  const list = matching<unknown[]>('a list', Array.isArray);
  return (value, name) => list(value, name).map((item, index) => read(item, `${name}[${index}]`));
}

/** One value or a list of them, as a list that is not empty. */
export function oneOrMore<T>(read: OptionReader<T>): OptionReader<T[]> {
  return (value, name) => {
    if (!Array.isArray(value)) return [read(value, name)];
    if (value.length === 0) throw invalid(`${name} must not be an empty list.`);
    return listOf(read)(value, name);
  };
}

function readMembers<S extends OptionShape>(
  given: object,
  shape: S,
  messagePrefix: string,
  namePrefix: string,
): OptionValues<S> {
  const read: Record<string, unknown> = {};
  const faults: string[] = [];
  for (const [name, reader] of Object.entries(shape)) {
    const value: unknown = Reflect.get(given, name);
    const isRead =
      value !== undefined || 'isRequired' in reader || ('readsUndefined' in reader && name in given);
    try {
      if (isRead) read[name] = reader(value, namePrefix + name);
    } catch (fault) {
      faults.push((fault as Error).message);
    }
  }
  if (faults.length > 0) throw invalid(messagePrefix + faults.join(' '));
  return read as OptionValues<S>;
}

export function assertSignal(signal: unknown): void {
  if (signal !== undefined) abortSignal(signal, 'signal');
}
