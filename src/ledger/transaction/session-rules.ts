/** How a statement changes its session in each database, and how that is undone. */
import { digest } from '../../base/digest.js';
import type { Dialect, SqlSession } from '../store/store.js';

export interface Undo {
  sql: string;
  values?: unknown[];
}

export interface SessionRules {
  /** Gives the `name` and `source` of each routine. A trigger goes by its table's name. */
  routinesSql: string;
  /** Matches a statement, or a routine's source, that may change the session. */
  changesSession: RegExp;
  /** Whether a change can be local to the transaction, and so be undone by ending it. */
  hasLocalSettings: boolean;
  outlivesTransaction: (sql: string) => boolean;
  /** The settings that a statement may change, given the sources of the routines that it calls. More do no harm. */
  settingsIn: (statement: string, routines: string, values: unknown[]) => string[];
  /** Sends, without waiting, the statements that read these settings. */
  save: (session: SqlSession, settings: string[]) => Promise<Undo>[];
}

/** Where a statement can start: also after a comment, in a routine's body, or in a string that is executed. */
const START = String.raw`(?:^|[;'$]|\*/|(?:--|#)[^\n]{0,500}\n|\b(?:begin|then|else|loop))\s*`;

const POSTGRES_CHANGE = new RegExp(String.raw`${START}(?:re)?set\s|set_config`, 'i');
const POSTGRES_LOCAL_CHANGE = new RegExp(
  String.raw`${START}set\s+(?:local|constraints|transaction)\s|set_config\s*\((?:[^()]|\([^()]*\))*,\s*true\s*\)`,
  'gi',
);
/** Those that `SET` can change without naming them, as in `SET TIME ZONE`. */
const POSTGRES_UNNAMED = ['session_authorization', 'role', 'search_path', 'timezone'];

/**
 * For a shared transaction on Postgres, whose handlers are run again alone if they wait longer for a lock. Two such
 * transactions easily deadlock, and Postgres takes a second to notice that. The session's own limit is put aside, so that
 * it is the one to be restored after a handler that changes it.
 */
export const LIMIT_LOCK_WAITS = `SELECT set_config('retrysafe.own_lock_timeout', current_setting('lock_timeout'), true) AS own,
  set_config('lock_timeout', '50ms', true) AS ours`;

const postgres: SessionRules = {
  // Oids below 16384 are built in. A body in standard SQL has no `prosrc`.
  routinesSql: `SELECT proname::text AS name, CASE prosrc WHEN '' THEN pg_get_functiondef(oid) ELSE prosrc END AS source
    FROM pg_proc WHERE oid >= 16384
    UNION ALL SELECT relname::text, tgfoid::regproc::text FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid WHERE NOT tgisinternal`,
  changesSession: POSTGRES_CHANGE,
  hasLocalSettings: true,
  outlivesTransaction: (sql) => POSTGRES_CHANGE.test(sql.replace(POSTGRES_LOCAL_CHANGE, '')),
  // Postgres cannot list an app's own settings, such as `app.tenant`, so every word is taken for a name.
  settingsIn(statement, routines, values) {
    const texts = [
      statement,
      routines,
      ...values.filter((value) => typeof value === 'string' && /^[\w.]+$/.test(value)),
    ];
    return [
      ...POSTGRES_UNNAMED,
      ...(texts
        .join(' ')
        .replaceAll('"', '')
        .toLowerCase()
        .match(/[a-z_][\w.]*/g) ?? []),
    ];
  },
  save: (session, settings) => [
    session
      .rows(
        `SELECT json_object_agg(name, coalesce(nullif(current_setting('retrysafe.own_' || name, true), ''), current_setting(name, true)))::text AS saved
        FROM json_array_elements_text(?::text::json) name`,
        [JSON.stringify(settings)],
      )
      .then(([row]) => ({
        // The handler's value stays in force until the commit, for its deferred triggers.
        sql: `SELECT set_config(key, value, false), set_config(key, now, true)
          FROM (SELECT *, current_setting(key, true) AS now FROM json_each_text(?::text::json) OFFSET 0) s
          WHERE now IS DISTINCT FROM value`,
        values: [row?.saved],
      })),
  ],
};

const MYSQL_SET = new RegExp(String.raw`${START}set\s`, 'i');
const USER_VARIABLE = /(?<![\w@])@(?:[\w.$]+|`[^`]+`)/g;
const SESSION_VARIABLE = /(?:\b(?:session|local)\s+|@@(?:session\.|local\.)?)(\w+)\s*:?=/gi;
/** In a routine, this form nearly always sets one of its own variables. */
const BARE_VARIABLE = /(?:\bset\s|,)\s*(\w+)\s*:?=/gi;
const MYSQL_UNNAMED: [RegExp, string[]][] = [
  [new RegExp(String.raw`${START}use\b`, 'i'), ['DATABASE']],
  [/\bset\s+role\b/i, ['ROLE']],
  [
    /\bset\s+(?:names|charset|character\s+set)\b/i,
    ['@@character_set_client', '@@character_set_results', '@@collation_connection'],
  ],
];

const mysql: SessionRules = {
  routinesSql: `SELECT routine_name AS name, routine_definition AS source FROM information_schema.routines WHERE routine_schema = DATABASE()
    UNION ALL SELECT event_object_table, action_statement FROM information_schema.triggers WHERE event_object_schema = DATABASE()`,
  changesSession: new RegExp(String.raw`${START}(?:set|use|call)\b|\b(?:set|into)\s+@|:=`, 'i'),
  hasLocalSettings: false,
  outlivesTransaction: () => true,
  settingsIn(statement, routines) {
    const all = `${statement};${routines}`;
    const system = [
      ...all.matchAll(SESSION_VARIABLE),
      ...(MYSQL_SET.test(statement) ? statement.matchAll(BARE_VARIABLE) : []),
    ];
    return [
      ...MYSQL_UNNAMED.flatMap(([pattern, settings]) => (pattern.test(statement) ? settings : [])),
      ...(all.toLowerCase().match(USER_VARIABLE) ?? []),
      ...system.map(([, name]) => `@@${name?.toLowerCase()}`),
    ];
  },
  save: (session, settings) => settings.map((setting) => saveInMysql(session, setting)),
};

export const SESSION_RULES: Record<Dialect, SessionRules | undefined> = {
  postgres,
  mysql,
  sqlite: undefined,
};

async function saveInMysql(session: SqlSession, setting: string): Promise<Undo> {
  // Setting this one to the value that it had would stop the session's clock.
  if (setting === '@@timestamp') return { sql: 'SET timestamp = DEFAULT' };
  if (setting.startsWith('@')) {
    // The copy stays on the server, where it keeps its type.
    const copy = `@\`retrysafe_${digest(setting)}\``;
    await session.run(`SET ${copy} = ${setting}`);
    return { sql: `SET ${setting} = ${copy}` };
  }
  const [row] = await session.rows<{ saved: string | null }>(
    `SELECT ${setting === 'ROLE' ? 'CURRENT_ROLE' : setting}() AS saved`,
  );
  const saved = String(row?.saved ?? 'NONE');
  const quoted = `\`${saved.replaceAll('`', '``')}\``;
  // MySQL gives its roles quoted, and MariaDB does not.
  return {
    sql: setting === 'ROLE' ? `SET ROLE ${/^(?:`|NONE$)/.test(saved) ? saved : quoted}` : `USE ${quoted}`,
  };
}
