import type { Migrations } from '../../sql/migrate.js';

/** There is no CHECK constraint: Postgres parses each again for every statement, which slows a lone write. */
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

/**
 * Writes go through a function. Its plans are kept, also behind PgBouncer, and its settings hold them to the index
 * without touching the user's connection: a plan made while the table was empty would scan it for ever after.
 *
 * Only updates wait for locks. They go first, in order of id, so two batches cannot deadlock.
 *
 * A transaction writes one record at a time. For that there are two small procedures, since a CALL needs no plan.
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
  now_ms bigint := floor(date_part('epoch', statement_timestamp()) * 1000)::bigint;
  done int[] := '{}';
  refused uuid[];
BEGIN
  IF current_setting('synchronous_commit') = 'off' THEN
    PERFORM set_config('synchronous_commit', 'on', true);
  END IF;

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
        ELSE pg_try_advisory_xact_lock(uuid_hash_extended(id, '${records}'::regclass::oid::bigint)) END
      ON CONFLICT (id) DO NOTHING
      RETURNING id)
    SELECT done || array_agg(n) FILTER (WHERE id IN (TABLE added)), array_agg(id) FILTER (WHERE id NOT IN (TABLE added))
    INTO done, refused FROM w;
  END IF;

  applied := array_to_json(done);
  IF refused IS NOT NULL OR wanted IS NOT NULL THEN
    SELECT json_agg(json_build_array(encode(uuid_send(r.id), 'hex'), r.kind, r.scope, r.key, r.fingerprint, r.token,
      r.revision, r.state, r.created_at, r.updated_at, r.due_at, now_ms, length(r.notes), length(r.result)))::text AS heads,
    string_agg(r.notes || coalesce(r.result, ''), '') AS bytes
    INTO heads, bytes FROM ${records} r WHERE r.id = ANY (refused || wanted);
  END IF;
END $$`,
    `CREATE PROCEDURE ${object('insert')}(uuid, uuid, int, text, bigint, bytea, bytea, bytea, bytea, bytea, bytea, INOUT applied boolean)
LANGUAGE plpgsql AS $$
BEGIN
  IF current_setting('synchronous_commit') = 'off' THEN
    PERFORM set_config('synchronous_commit', 'on', true);
  END IF;
  INSERT INTO ${records} SELECT ms, ms, ms + $5, $1, $2, $3, $4,
    convert_from($8, 'UTF8'), convert_from($9, 'UTF8'), convert_from($10, 'UTF8'), convert_from($11, 'UTF8'), $6, $7
  FROM (SELECT floor(date_part('epoch', statement_timestamp()) * 1000)::bigint AS ms) clock WHERE pg_try_advisory_xact_lock(uuid_hash_extended($1, '${records}'::regclass::oid::bigint))
  ON CONFLICT (id) DO NOTHING;
  applied := FOUND;
END $$`,
    `CREATE PROCEDURE ${object('update')}(uuid, uuid, int, text, bigint, bytea, bytea, uuid, INOUT applied boolean)
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
  UPDATE ${records} SET token = $2, revision = $3, state = $4, updated_at = floor(date_part('epoch', statement_timestamp()) * 1000)::bigint,
    due_at = floor(date_part('epoch', statement_timestamp()) * 1000)::bigint + $5, notes = $6, result = $7
  WHERE id = $1 AND token = $8 AND revision < $3;
  applied := FOUND;
END $$`,
  ],
];
