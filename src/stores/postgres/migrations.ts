import { POSTGRES_NOW as NOW } from '../../sql/literals.js';
import type { Migrations } from '../../sql/migrate.js';

/** The two columns of `PackedRecords`, from rows named `r`. `result` is the column, or a null to leave it out. */
export function packing(result: 'r.result' | 'NULL::bytea', now = NOW): string {
  return `json_agg(json_build_array(encode(uuid_send(r.id), 'hex'), r.kind, r.scope, r.key, r.fingerprint, r.token,
      r.revision, r.state, r.created_at, r.updated_at, r.due_at, ${now}, length(r.notes), length(${result})))::text AS heads,
    string_agg(r.notes || coalesce(${result}, ''), '') AS bytes`;
}

/** No CHECK: Postgres parses each anew for every statement, which a lone write feels. */
const COLUMNS = `
  created_at  bigint  NOT NULL,
  updated_at  bigint  NOT NULL,
  due_at      bigint,
  id          uuid    NOT NULL,
  token       uuid    NOT NULL,
  revision    integer NOT NULL,
  state       text COLLATE "C" NOT NULL,
  kind        text    NOT NULL,
  scope       text    NOT NULL,
  key         text    NOT NULL,
  fingerprint text    NOT NULL,
  notes       bytea   NOT NULL,
  result      bytea`;

const DURABLY = `IF current_setting('synchronous_commit') = 'off' THEN
    PERFORM set_config('synchronous_commit', 'on', true);
  END IF;`;

function tryLock(id: string, table: string): string {
  return `pg_try_advisory_xact_lock(uuid_hash_extended(${id}, '${table}'::regclass::oid::bigint))`;
}

/** One insert or update, and the types of its parameters. A name comes as `nameType`, and `condition` is added to each. */
export function loneWrites(
  records: string,
  nameType: 'bytea' | 'text' = 'bytea',
  condition = '',
): Record<'insert' | 'update', { types: string; sql: string }> {
  const content = 'uuid, uuid, int, text, bigint, bytea, bytea';
  const name = ['$8', '$9', '$10', '$11'].map((part) =>
    nameType === 'text' ? part : `convert_from(${part}, 'UTF8')`,
  );
  return {
    insert: {
      types: content + `, ${nameType}`.repeat(name.length),
      sql: `INSERT INTO ${records} SELECT ms, ms, ms + $5, $1, $2, $3, $4,
    ${name.join(', ')}, $6, $7
  FROM (SELECT ${NOW} AS ms) clock WHERE ${tryLock('$1', records)}${condition}
  ON CONFLICT (id) DO NOTHING`,
    },
    update: {
      types: `${content}, uuid`,
      sql: `UPDATE ${records} SET token = $2, revision = $3, state = $4, updated_at = ${NOW},
    due_at = ${NOW} + $5, notes = $6, result = $7
  WHERE id = $1 AND token = $8 AND revision < $3${condition}`,
    },
  };
}

/**
 * Writes go through a function. Its plans are kept, also behind PgBouncer, and its settings hold them to the index
 * without touching the user's connection: a plan made while the table was empty would scan it for ever after.
 *
 * Only updates wait for locks. They go first, in order of id, so two batches cannot deadlock.
 *
 * A transaction makes its two writes singly, and shares their cost with no other, so each has a lean procedure, whose CALL needs no plan.
 */
export const postgresMigrations: Migrations = ({ main: records, object, index }) => [
  [
    `CREATE TABLE ${records} (${COLUMNS},
  PRIMARY KEY (id)
)`,
    `CREATE INDEX ${index('due')} ON ${records} (state, due_at)`,
    `CREATE TABLE ${object('archive')} (${COLUMNS},
  position    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY
)`,
    `CREATE INDEX ${index('archive_id')} ON ${object('archive')} (id)`,
    `CREATE FUNCTION ${object('write')}(updates json, removes json, inserts json, blobs bytea, wanted uuid[],
  OUT applied text, OUT heads text, OUT bytes bytea)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  now_ms bigint := ${NOW};
  done int[] := '{}';
  refused uuid[];
BEGIN
  ${DURABLY}

  IF updates IS NOT NULL THEN
    WITH changed AS (
      UPDATE ${records} r
      SET token = w.token, revision = w.revision, state = w.state, updated_at = now_ms, due_at = now_ms + w.due,
        notes = substr(blobs, w.at, w.notes), result = substr(blobs, w.at + w.notes, w.result)
      FROM json_to_recordset(updates)
        AS w(n int, id uuid, if_token uuid, token uuid, revision int, state text, due bigint, at int, notes int, result int)
      WHERE r.id = w.id AND r.token = w.if_token AND r.revision < w.revision
      RETURNING w.n)
    SELECT done || array_agg(n) INTO done FROM changed;
  END IF;

  IF removes IS NOT NULL THEN
    WITH chosen AS (
      SELECT w.* FROM json_to_recordset(removes) AS w(n int, id uuid, if_token uuid, revision int, archive boolean)
      JOIN ${records} r ON r.id = w.id AND r.token = w.if_token AND r.revision < w.revision
      FOR UPDATE OF r SKIP LOCKED),
    removed AS (DELETE FROM ${records} r USING chosen WHERE r.id = chosen.id RETURNING r AS old, chosen.n, chosen.archive),
    archived AS (INSERT INTO ${object('archive')} SELECT (old).* FROM removed WHERE archive)
    SELECT done || array_agg(n) INTO done FROM removed;
  END IF;

  -- The insert decides. The lock only keeps it from waiting for a claim in a transaction that is still open.
  IF inserts IS NOT NULL THEN
    WITH w AS (
      SELECT * FROM json_to_recordset(inserts) AS w(n int, id uuid, kind text, scope text, key text, fingerprint text,
        token uuid, revision int, state text, due bigint, at int, notes int, result int)),
    added AS (
      INSERT INTO ${records}
      SELECT now_ms, now_ms, now_ms + due, id, token, revision, state, kind, scope, key, fingerprint,
        substr(blobs, at, notes), substr(blobs, at + notes, result)
      FROM w
      WHERE CASE WHEN (SELECT true FROM ${records} r WHERE r.id = w.id) THEN false
        ELSE ${tryLock('id', records)} END
      ON CONFLICT (id) DO NOTHING
      RETURNING id)
    SELECT done || array_agg(n) FILTER (WHERE id IN (TABLE added)), array_agg(id) FILTER (WHERE id NOT IN (TABLE added))
    INTO done, refused FROM w;
  END IF;

  applied := array_to_json(done);
  IF refused IS NOT NULL OR wanted IS NOT NULL THEN
    SELECT ${packing('r.result', 'now_ms')}
    INTO heads, bytes FROM ${records} r WHERE r.id = ANY (refused || wanted);
  END IF;
END $$`,
    `CREATE PROCEDURE ${object('insert')}(${loneWrites(records).insert.types}, INOUT applied boolean)
LANGUAGE plpgsql AS $$
BEGIN
  ${DURABLY}
  ${loneWrites(records).insert.sql};
  applied := FOUND;
END $$`,
    `CREATE PROCEDURE ${object('update')}(${loneWrites(records).update.types}, INOUT applied boolean)
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
  ${loneWrites(records).update.sql};
  applied := FOUND;
END $$`,
  ],
];
