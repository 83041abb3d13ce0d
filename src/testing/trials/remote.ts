/** Makes a call of `method`, whose name is `point`. */
type CallRemote = (point: string, method: () => unknown) => Promise<unknown>;

/** Stands for `target`, and hands each call of it, or of a method at any depth in it, to `call`. */
export function interceptCalls<T extends object>(
  name: string,
  target: T,
  call: CallRemote,
  self?: object,
): T {
  // A proxy must report the members of a frozen target unchanged, so it is made on a blank one.
  const blank = typeof target === 'function' ? (): void => {} : {};
  return new Proxy(blank, {
    apply: (_, __, args) => call(name, () => Reflect.apply(target as () => unknown, self, args)),
    has: (_, key) => key in target,
    set: (_, key, value) => Reflect.set(target, key, value),
    get(_, key) {
      const member: unknown = Reflect.get(target, key);
      const mayHaveMethods = Object(member) === member && !Array.isArray(member);
      if (typeof key === 'symbol' || key in Object.prototype || !mayHaveMethods) return member;
      // `bank.charge.bind(bank)` must give a function that is intercepted, and is no call to the bank itself.
      if (typeof target === 'function' && key in Function.prototype) return member;
      return interceptCalls(`${name}.${key}`, member as object, call, target);
    },
  }) as T;
}
