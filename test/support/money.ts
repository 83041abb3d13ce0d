const secrets = new WeakMap();
const CENTS = Symbol('cents');
const read = (owner, map) => map.get(owner);

export class Money {
  currency = 'EUR';
  readonly #cents: number;
  constructor(cents) {
    this.#cents = cents;
  }
  get cents() {
    return this.#cents;
  }
}

class InWeakMap {
  currency = 'EUR';
  constructor(cents) {
    secrets.set(this, cents);
  }
  cents() {
    return secrets.get(this);
  }
}

/** As a minifier leaves a private field that was compiled for an old target. */
class Minified {
  currency = 'EUR';
  constructor(cents) {
    secrets.set(this, cents);
  }
  get cents() {
    return read(this, secrets);
  }
}

class Basket extends Array {
  #cents;
  static worth(cents) {
    const basket = new Basket();
    basket.#cents = cents;
    return basket;
  }
  get cents() {
    return this.#cents;
  }
}

class Price extends Money {}

class Open {
  currency = 'EUR';
}

/** Ways in which an instance keeps its amount out of its enumerable members. */
export const HIDING_INSTANCES = {
  'a private field': (cents) => new Money(cents),
  "a parent's private field": (cents) => new Price(cents),
  'a WeakMap': (cents) => new InWeakMap(cents),
  'minified code': (cents) => new Minified(cents),
  'a subclass of Array': (cents) => Basket.worth(cents),
  'its prototype': (cents) => Object.assign(Object.create({ cents }), { currency: 'EUR' }),
  "an instance's symbol": (cents) => Object.assign(new Open(), { [CENTS]: cents }),
  "an instance's closure": (cents) => Object.assign(new Open(), { cents: () => cents }),
};

/** The same for a plain object. */
export const HIDING_OBJECTS = {
  'a symbol': (cents) => ({ currency: 'EUR', [CENTS]: cents }),
  'a closure': (cents) => ({ currency: 'EUR', cents: () => cents }),
  'a non-enumerable member': (cents) => Object.defineProperty({ currency: 'EUR' }, 'cents', { value: cents }),
};
