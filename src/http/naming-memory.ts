/**
 * A store remembers each naming that it has been used with, for as long as that naming's records can last. A request is
 * looked for under all of them, so a change of settings, or two instances that differ, cannot make it run again.
 */
import { sleep } from '../base/clock.js';
import { digest } from '../base/digest.js';
import { invalid } from '../base/errors.js';
import {
  type Engine,
  operationId,
  policyFor,
  type RecordAccess,
  readDocument,
  rewriteDocument,
  StoreUnavailableError,
} from '../ledger/front.js';
import { findKey } from './key-sources.js';
import { KeyedRequest } from './keyed-request.js';
import { pathOf, type RequestHead } from './messages.js';
import {
  areKeptApart,
  conflictsOf,
  type Naming,
  NO_SCOPE,
  namingOf,
  namingShownBy,
  routesOf,
} from './naming.js';
import { findLiteralRoute, findRoute, type Route } from './routes.js';
import type { Rules } from './rules.js';
import { bodyOf, isCompressed } from './whole-request.js';

/**
 * How long an instance goes by what it last read, counted from before that read. One with a new naming waits as long,
 * counted from after its commit, so that the others know of it.
 */
const FRESH_MS = 1000;
const DAY_MS = 86_400_000;
const SAMPLE_SIZE = 2000;

/** A stored format. Its times are on the instances' clocks, and are allowed to be a day out. */
interface Remembered extends Naming {
  /** When it was added. It is removed once an instance has waited for the others to learn of this naming. */
  newSince?: number | undefined;
  /** When the last record that it named will have expired. Null for never. */
  keepUntil: number | null;
  /** An operator has accepted that a gateway which conflicts with it takes its place. */
  replaced?: true | undefined;
}

type KnownNaming = Remembered & { compiled: Route[]; isOwn: boolean };

export interface NamingMemoryOptions {
  /** With one that takes every path at the end. */
  routes: Route[];
  /** Of a gateway. */
  scope?: string;
  /** The code from a refusal to start, by which an operator accepts its conflicts. */
  acceptedChange?: string | undefined;
  /** For a middleware on one route whose path we do not know. It looks under the other namings, and adds none. */
  isPartial?: boolean;
}

export interface OtherNames {
  names: KeyedRequest[];
  /** On the engine's clock. Until then, no instance can be using a naming that is missing here. */
  completeUntil: number;
}

export class NamingMemory {
  readonly #options: NamingMemoryOptions;
  readonly #own: Naming;
  readonly #document: { kind: string; key: string };
  #known: KnownNaming[] = [];
  #freshUntil = Number.NEGATIVE_INFINITY;
  #reading: Promise<void> | undefined;
  #hasJoined = false;
  /** The `newSince` that this instance has waited for. */
  #waitedFor: number | undefined;

  constructor(options: NamingMemoryOptions) {
    this.#options = options;
    this.#own = namingOf(options.routes, options.scope);
    // A gateway and a middleware behind it may share a store, and must not take each other's records for their own.
    this.#document = {
      kind: 'retrysafe:namings',
      key: options.scope === undefined ? 'middleware' : 'gateway',
    };
  }

  /** The routes of the other namings, whose unknown records still need their checks. */
  get otherRoutes(): Route[] {
    return this.#known.filter(({ isOwn }) => !isOwn).flatMap(({ compiled }) => compiled);
  }

  /** Reads the store's namings. The first time, it adds its own, and throws if that conflicts with one of them. */
  refresh(engine: Engine): Promise<void> {
    this.#reading ??= this.#read(engine).finally(() => {
      this.#reading = undefined;
    });
    return this.#reading;
  }

  /** The same request under each other name that it has in the store's namings. */
  async otherNamesOf(engine: Engine, request: KeyedRequest): Promise<OtherNames> {
    // A read that is under way may have begun too long ago, and then a second one is needed.
    for (const askedAt = engine.clock.now(); askedAt >= this.#freshUntil; ) await this.refresh(engine);
    return { names: this.#namesUnder(this.#known, request), completeUntil: this.#freshUntil };
  }

  /** The same, read in an open transaction, which may hold the store's only connection. */
  async otherNamesWithin(transaction: RecordAccess, request: KeyedRequest): Promise<KeyedRequest[]> {
    const all = await readDocument<Remembered[]>(transaction, this.#document);
    return this.#namesUnder(this.#compile(all), request);
  }

  #namesUnder(known: KnownNaming[], request: KeyedRequest): KeyedRequest[] {
    const others = this.#namesInFormat1(request);
    for (const naming of known) {
      // A framework may give a route options of its own, so even our own naming can have another name for it.
      if (naming.isOwn && this.#options.routes.some(({ rules }) => rules === request.rules)) continue;
      if (!naming.replaced && naming.scope !== this.#own.scope)
        throw new StoreUnavailableError(
          new Error(
            `a gateway with ${naming.scope} has taken it over. Restart this one with the same flags.`,
          ),
        );
      const head = { ...request.whole.head };
      others.push(renamed(request, head, findRoute(naming.compiled, head)?.rules, naming.scope));
    }
    if (others.length === 0) return [];
    const byId = new Map(
      others.filter((other) => other !== undefined).map((other) => [other.name.id, other]),
    );
    return [...byId.values()];
  }

  #compile(all: Remembered[] = []): KnownNaming[] {
    return all
      .filter(isLive)
      .map((naming) => ({ ...naming, compiled: routesOf(naming), isOwn: isSame(naming, this.#own) }));
  }

  /** With these same routes, format 1 saw no key in a compressed body, and took a decorated path as it was spelled. */
  #namesInFormat1(request: KeyedRequest): (KeyedRequest | undefined)[] {
    const { whole, rules } = request;
    const { routes, scope } = this.#options;
    const names =
      rules.otherwise && isCompressed(whole) ? [renamed(request, whole.head, rules.otherwise, scope)] : [];
    if (routes.length === 1 || !/[.%]/.test(pathOf(whole.head))) return names;
    const literal = findLiteralRoute(routes, whole.head);
    return [
      ...names,
      renamed(request, { ...whole.head, params: literal?.params }, literal?.route.rules, scope),
    ];
  }

  async #read(engine: Engine): Promise<void> {
    const { records, clock } = engine;
    const startedAt = clock.now();
    let all = await readDocument<Remembered[]>(records, this.#document);
    const own = all?.find((naming) => isLive(naming) && isSame(naming, this.#own));
    if (!this.#options.isPartial && (!this.#hasJoined || !own)) {
      const earlier = all ?? (await this.#fromRecords(engine));
      all = await rewriteDocument<Remembered[]>(records, this.#document, (stored = earlier) =>
        this.#join(engine, stored),
      );
    } else if (own && this.#isEndingSoon(engine, own)) {
      void this.#amendOwn(engine, (naming) => ({ ...naming, keepUntil: this.#keepUntil(engine) }));
    }
    this.#known = this.#compile(all);
    const newSince = this.#known.find(({ isOwn }) => isOwn)?.newSince;
    this.#hasJoined = true;
    if (newSince !== undefined && newSince !== this.#waitedFor) {
      await this.#waitForOthers(engine, newSince);
      // Another naming may have been added during the wait.
      return this.#read(engine);
    }
    this.#freshUntil = startedAt + FRESH_MS;
  }

  /** The whole wait starts now, because no stored time can tell how late the naming was committed. */
  async #waitForOthers(engine: Engine, newSince: number): Promise<void> {
    await sleep(engine.clock, FRESH_MS);
    this.#waitedFor = newSince;
    await this.#amendOwn(engine, (naming) =>
      naming.newSince === newSince ? { ...naming, newSince: undefined } : naming,
    );
  }

  /** A failure is ignored, since a full disk must not stop replays. A later read or start makes the change. */
  async #amendOwn({ records }: Engine, change: (own: Remembered) => Remembered): Promise<void> {
    await rewriteDocument<Remembered[]>(records, this.#document, (stored = []) =>
      stored.map((naming) => (isSame(naming, this.#own) ? change(naming) : naming)),
    ).catch(() => {});
  }

  /** For a store that has no namings yet. */
  async #fromRecords(engine: Engine): Promise<Remembered[]> {
    // A middleware with no parameter in any path has nothing that the records could contradict.
    if (this.#own.scope === undefined && !this.#own.routes.some(({ path }) => path.includes('/:'))) return [];
    const shown = namingShownBy((await engine.records.sample(SAMPLE_SIZE)).records, this.#own);
    return isSame(shown, this.#own) ? [] : [{ ...shown, keepUntil: this.#keepUntil(engine) }];
  }

  #join(engine: Engine, stored: Remembered[]): Remembered[] {
    const { routes, scope } = this.#options;
    const conflicts = (naming: Remembered): string[] =>
      scope === undefined || naming.replaced ? [] : conflictsOf(naming, routes, scope);
    const live = stored.filter(isLive);
    const causes = [...new Set(live.flatMap(conflicts))].sort().join(' ');
    const code = digest(causes).replace(/\W/g, '').slice(0, 8);
    if (causes && this.#options.acceptedChange !== code) {
      throw invalid(
        `With these settings, a request that is finished in this store could run again. ${causes} Put the settings back, or give this gateway a --store or --table of its own. If the change is meant, make it while no retries are due, and start with --accept-key-change ${code}.`,
      );
    }
    const own = live.find((naming) => isSame(naming, this.#own));
    if (own && !own.replaced && !causes) return stored;
    const others = live
      .filter((naming) => naming !== own)
      .map((naming) => (conflicts(naming).length > 0 ? { ...naming, replaced: true as const } : naming));
    const newSince = others.length > 0 ? Date.now() : undefined;
    return [...others, { ...this.#own, newSince, keepUntil: this.#keepUntil(engine) }];
  }

  #isEndingSoon(engine: Engine, { keepUntil }: Remembered): boolean {
    return keepUntil !== null && keepUntil < (this.#keepUntil(engine) ?? Number.POSITIVE_INFINITY) - DAY_MS;
  }

  #keepUntil({ settings }: Engine): number | null {
    const windows = this.#options.routes.map(({ rules }) => policyFor(settings, rules.kind, rules).windowMs);
    return windows.includes(null) ? null : Date.now() + Math.max(...(windows as number[])) + 2 * DAY_MS;
  }
}

/** The request as other rules would name it, if they would, and that is not its name now. */
function renamed(
  request: KeyedRequest,
  head: RequestHead,
  other: Rules | undefined,
  scopeSource: string | undefined,
): KeyedRequest | undefined {
  const { whole, name } = request;
  for (let rules = other; rules; rules = rules.otherwise) {
    const { kind, key: sources, event } = rules;
    // An event's fingerprint is too slight to tell one app's delivery from another's.
    if ((event || request.rules.event) && areKeptApart(rules, request.rules)) return undefined;
    const found = findKey(
      sources,
      head,
      sources.some((source) => 'field' in source) ? bodyOf(whole) : undefined,
    );
    if (!('key' in found)) continue;
    // A gateway gives an event no scope, whatever its flags.
    const scope = scopeSource === NO_SCOPE || (scopeSource && event) ? '' : name.scope;
    if (operationId({ kind, scope, key: found.key }) === name.id) return undefined;
    return new KeyedRequest(whole, {
      rules: { ...request.rules, kind, key: sources, event },
      scope,
      key: found.key,
    });
  }
  return undefined;
}

function isLive({ keepUntil }: Remembered): boolean {
  return keepUntil === null || keepUntil > Date.now();
}

function isSame(a: Naming, b: Naming): boolean {
  return JSON.stringify([a.scope, a.routes]) === JSON.stringify([b.scope, b.routes]);
}
