/**
 * Keeps what one handler does to its session, such as choosing a tenant, from the next handler on that connection.
 *
 * It reads each statement as the handler sends it. Ahead of one that may change the session, it saves the settings
 * that the statement names, and it restores them when the handler ends. On Postgres the transaction then ends too,
 * since nothing else undoes every `SET LOCAL`. A false alarm costs only time.
 */
import type { Clock } from '../../base/clock.js';
import type { Dialect, SqlSession, StoreTransaction } from '../store/store.js';
import { SESSION_RULES, type SessionRules, type Undo } from './session-rules.js';

/** A routine that is created or replaced is noticed this much later at most. */
const READ_ROUTINES_EVERY_MS = 5000;
const SENDS_SQL = new Set<unknown>(['query', 'execute', 'prepare']);

/** A client whose statements are not the arguments of its methods has this method, which takes a `StatementListener`. */
export const ON_STATEMENT = Symbol.for('retrysafe.onStatement');
export type StatementListener = (text: string, values: unknown[]) => void;

export type HandlerTransaction<Client> = Pick<StoreTransaction<Client>, 'client' | 'session' | 'savepoint'>;

/** By the name of a routine, or of a table with a trigger: the sources of what it runs that may change the session. */
type ChangesByName = Map<string, string>;

/** Whether handlers may share a transaction of the user's ORM, whose statements we cannot read. */
export function mayShareUnwatched(dialect: Dialect): boolean {
  return !SESSION_RULES[dialect]?.hasLocalSettings;
}

/** The database's stored routines and triggers, through which a statement may change the session without saying so. */
export class StoredRoutines {
  readonly #clock: Clock;
  #changes: ChangesByName = new Map();
  #staleAt = Number.NEGATIVE_INFINITY;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async read(session: SqlSession, rules: SessionRules): Promise<ChangesByName> {
    if (this.#clock.now() < this.#staleAt) return this.#changes;
    const rows = await session.rows(rules.routinesSql);
    const routines = rows.map(({ name, source }) => ({
      name: String(name).toLowerCase(),
      source: String(source),
    }));
    const changes: ChangesByName = new Map();
    const add = (name: string, change: string): void => {
      const known = changes.get(name) ?? '';
      if (known.includes(change)) return;
      changes.set(name, `${known};${change}`);
      for (const caller of routines) if (wordsOf(caller.source).includes(name)) add(caller.name, change);
    };
    for (const { name, source } of routines) if (rules.changesSession.test(source)) add(name, source);
    this.#staleAt = this.#clock.now() + READ_ROUTINES_EVERY_MS;
    return (this.#changes = changes);
  }
}

export class SessionIsolation<Client> {
  /** A handler may have changed something that only the end of the transaction undoes. */
  mustCommit = false;
  readonly #watched: HandlerTransaction<Client>;
  readonly #rules: SessionRules;
  readonly #routines: ChangesByName;
  #isOpen = false;
  /** These three are about the handler that is running. */
  readonly #saved = new Set<string>();
  #undos: Promise<Undo | undefined>[] = [];
  #mustRestore = false;

  /** Undefined for SQLite, which has no session variables, roles or current schema. */
  static async of<Client>(
    transaction: HandlerTransaction<Client>,
    routines: StoredRoutines,
  ): Promise<SessionIsolation<Client> | undefined> {
    const rules = SESSION_RULES[transaction.session.dialect];
    return rules && new SessionIsolation(transaction, rules, await routines.read(transaction.session, rules));
  }

  private constructor(
    { client, session }: HandlerTransaction<Client>,
    rules: SessionRules,
    routines: ChangesByName,
  ) {
    this.#rules = rules;
    this.#routines = routines;
    const onStatement = Reflect.get(client as object, ON_STATEMENT) as
      | ((listener: StatementListener) => void)
      | undefined;
    onStatement?.((text, values) => this.#before(text, values));
    const watched = new Proxy(client as object, {
      get: (target, name) => {
        const member = Reflect.get(target, name) as (...args: unknown[]) => unknown;
        if (!SENDS_SQL.has(name) || typeof member !== 'function') return member;
        return (...args: unknown[]) => {
          this.#before(args[0], args[1]);
          return member.apply(target, args);
        };
      },
    });
    this.#watched = { client: onStatement ? client : (watched as Client), session };
  }

  async run<T>(handler: (transaction: HandlerTransaction<Client>) => Promise<T>): Promise<T> {
    this.#isOpen = true;
    try {
      const result = await handler(this.#watched);
      if (this.#undos.length > 0) await this.#restore();
      return result;
    } catch (error) {
      // MySQL's settings outlive a rollback. Postgres refuses this after a failed statement, and rolls them back.
      await this.#restore().catch(() => {});
      throw error;
    } finally {
      this.#isOpen = false;
    }
  }

  /** Every driver sends statements in order, so what is saved here is read before the handler's statement runs. */
  #before(query: unknown, values: unknown): void {
    const config = Object(query) as { text?: string; sql?: string; values?: unknown };
    const statement = typeof query === 'string' ? query : (config.text ?? config.sql);
    // After the handler, the connection may be another caller's.
    if (!this.#isOpen || typeof statement !== 'string') return;
    const called =
      this.#routines.size > 0 ? wordsOf(statement).flatMap((word) => this.#routines.get(word) ?? []) : [];
    if (called.length === 0 && !this.#rules.changesSession.test(statement)) return;

    const { settingsIn, save, outlivesTransaction, hasLocalSettings } = this.#rules;
    const routines = [...new Set(called)].join(';');
    const names = [...new Set(settingsIn(statement, routines, [values ?? config.values].flat()))];
    const unsaved = names.filter((name) => !this.#saved.has(name));
    for (const name of unsaved) this.#saved.add(name);
    // A name that cannot be saved is no setting, or the connection has failed, which the next statement will show.
    if (unsaved.length > 0)
      this.#undos.push(...save(this.#watched.session, unsaved).map((undo) => undo.catch(() => undefined)));
    this.#mustRestore ||= outlivesTransaction(`${statement};${routines}`);
    this.mustCommit ||= hasLocalSettings;
  }

  async #restore(): Promise<void> {
    const undos = await Promise.all(this.#undos);
    const mustRestore = this.#mustRestore;
    [this.#undos, this.#mustRestore] = [[], false];
    this.#saved.clear();
    for (const undo of mustRestore ? undos : [])
      if (undo) await this.#watched.session.run(undo.sql, undo.values);
  }
}

function wordsOf(sql: string): string[] {
  return sql.toLowerCase().match(/[\p{L}\d_$]+/gu) ?? [];
}
