/**
 * Finds state that an object's enumerable members do not show. Two such objects can look equal and mean different
 * things, and a copy of one is incomplete.
 */

/**
 * Code that reads a `#private` field or a WeakMap of `this`, which is also what compilers turn such a field into.
 * JavaScript has no reflection for either, so the source of the class is the only evidence.
 */
const USES_PRIVATE_STATE =
  /\.#[\p{ID_Continue}$]+(?![\p{ID_Continue}$(])|\.get\(\s*this\s*\)|private_?(?:field_?)?get\w*\(/iu;

/** Code that hands `this` to a function. In a getter, that is all a minifier leaves of a compiled private field. */
const PASSES_THIS = /\(\s*this\s*[,)]/;

const BUILT_IN = new Set<unknown>([Object, Array, Map, Set, Date].map(({ prototype }) => prototype));

/** The answers of `hasPrivateState`, since reading a class's source takes far longer than encoding an instance. */
const knownClasses = new WeakMap<object, boolean>();

/** Whether the instances of the class with this prototype have private or inherited data. */
export function hasPrivateState(prototype: object | null): boolean {
  if (prototype === null || BUILT_IN.has(prototype)) return false;
  let answer = knownClasses.get(prototype);
  if (answer === undefined) {
    answer = declaresState(prototype) || hasPrivateState(Object.getPrototypeOf(prototype));
    knownClasses.set(prototype, answer);
  }
  return answer;
}

/** Whether an object that has `enumerable` visible members also has data under a symbol or a non-enumerable name. */
export function hasHiddenMembers(value: object, enumerable: number): boolean {
  // These two take a third of the time of `Reflect.ownKeys`.
  if (Object.getOwnPropertyNames(value).length + Object.getOwnPropertySymbols(value).length === enumerable)
    return false;
  const visible = new Set<PropertyKey>(Object.keys(value));
  return Reflect.ownKeys(value).some(
    (name) => !visible.has(name) && typeof Reflect.get(value, name) !== 'function',
  );
}

function declaresState(prototype: object): boolean {
  // Data on the prototype of a class is the same for all instances. After `Object.create(defaults)` it is not.
  const isClass = Object.hasOwn(prototype, 'constructor');
  return Reflect.ownKeys(prototype).some((name) => {
    const { value, get } = Object.getOwnPropertyDescriptor(prototype, name) as {
      value?: unknown;
      get?: object;
    };
    if (!get && typeof value !== 'function') return !isClass;
    const source = Function.prototype.toString.call(get ?? value);
    return USES_PRIVATE_STATE.test(source) || (get !== undefined && PASSES_THIS.test(source));
  });
}
