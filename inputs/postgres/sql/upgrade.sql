{{- /* The statements that take a source from format 1 to format 2. See upgrade.go. */ -}}

{{- /* Format 1's trigger describes every table whenever a publication is created,
       unless this setting holds its secret. */ -}}
{{define "silence first trigger" -}}
DO $$ BEGIN
  PERFORM pg_catalog.set_config('varve.inside_{{.Object}}', guard::text, true) FROM {{.Schema}}.secret;
EXCEPTION WHEN insufficient_privilege OR undefined_table OR invalid_schema_name THEN NULL;
END $$
{{- end}}

{{- /* Waits until the transactions of this database that have written have ended. It
       commits as it goes, so that it holds no snapshot for others to wait on. */ -}}
{{define "await writers" -}}
DO $$ DECLARE writers xid[]; BEGIN
  LOOP
    writers := ARRAY(
      SELECT id FROM (
        SELECT backend_xid FROM pg_catalog.pg_stat_activity WHERE datname = current_database()
        UNION ALL SELECT transaction FROM pg_catalog.pg_prepared_xacts WHERE database = current_database()) open(id)
      WHERE id IS NOT NULL AND (writers IS NULL OR id = ANY (writers)));
    EXIT WHEN writers = '{}';
    COMMIT;
    PERFORM pg_catalog.pg_sleep(0.1);
  END LOOP;
END $$
{{- end}}

{{- /* Gives names to the identities in the given schema. */ -}}
{{define "name identities" -}}
ALTER TABLE {{.}}.identities ADD IF NOT EXISTS name text, ADD IF NOT EXISTS index_name text, ADD IF NOT EXISTS home oid, SET (vacuum_truncate = false);
UPDATE {{.}}.identities SET home = tableoid, name = relation::regclass, index_name = index::regclass WHERE home IS NULL
{{- end}}

{{- /* A role that may use the schema was given its rights on purpose, and keeps them. */ -}}
{{define "upgrade schema" -}}
{{template "name identities" .Object}};
{{template "open to readers" .With .Object "(a.grantee = 0 OR NOT has_schema_privilege(a.grantee, n.oid, 'USAGE'))"}};
UPDATE {{.Object}}.replication SET format_version = 2
{{- end}}

{{define "drop first trigger's objects" -}}
ALTER TABLE {{.Schema}}.notes ALTER id DROP IDENTITY IF EXISTS, SET (vacuum_truncate = false);
DROP TABLE IF EXISTS {{.Schema}}.secret;
{{template "open to readers" .With .Schema "true"}}
{{- end}}
