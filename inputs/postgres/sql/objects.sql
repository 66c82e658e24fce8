{{- /* Our own tables at the source. They are a stored format. */ -}}

{{define "create schema" -}}
CREATE SCHEMA {{.Object}};
CREATE TABLE {{.Object}}.replication (name text CONSTRAINT varve_own_replication PRIMARY KEY, format_version int NOT NULL,
  instance uuid NOT NULL DEFAULT gen_random_uuid(), delivered boolean NOT NULL DEFAULT false, heartbeat timestamptz);
INSERT INTO {{.Object}}.replication (name, format_version) VALUES ({{literal .Arg}}, {{.Format}});
CREATE TABLE {{.Object}}.positions (key text CONSTRAINT varve_own_positions PRIMARY KEY, value text NOT NULL);
{{template "create identities" .Object}};
{{template "open to readers" .With .Object "true"}}
{{- end}}

{{- /* The triggers have a schema of their own, since they run with more rights
       than varve needs. Vacuum would lock the notes to shorten their file. */ -}}
{{define "create trigger schema" -}}
CREATE SCHEMA {{.Schema}};
CREATE TABLE {{.Schema}}.notes (id bigint CONSTRAINT varve_own_notes PRIMARY KEY, note text NOT NULL) WITH (vacuum_truncate = false);
{{template "create identities" .Schema}};
{{template "open to readers" .With .Schema "true"}}
{{- end}}

{{- /* The replica identities that `varve remove` gives back. A restored dump has
       other OIDs. It is known by home, the OID that this table had, and goes by name. */ -}}
{{define "create identities" -}}
CREATE TABLE {{.}}.identities (relation oid CONSTRAINT varve_own_identities PRIMARY KEY, identity "char" NOT NULL, index oid,
  name text, index_name text, home oid) WITH (vacuum_truncate = false)
{{- end}}

{{- /* Remembers the identity of the relation .Arg, in the schema .Extra. */ -}}
{{define "remember identity" -}}
INSERT INTO {{.Extra}}.identities
SELECT c.oid, c.relreplident, i.indexrelid
  {{- if ge .Format 2}}, c.oid::regclass, i.indexrelid::regclass, '{{.Extra}}.identities'::regclass{{end}}
FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_index i ON i.indrelid = c.oid AND i.indisreplident
WHERE c.oid = {{.Arg}} AND c.relreplident <> 'f'
ON CONFLICT (relation) DO UPDATE SET identity = excluded.identity, index = excluded.index
  {{- if ge .Format 2}}, name = excluded.name, index_name = excluded.index_name, home = excluded.home{{end}}
{{- end}}

{{- /* pg_dump locks and reads every table, so those of our schema .Arg are
       readable by all, and hold no secret. What default privileges gave beyond that
       is taken back, from each grant a that passes the test .Extra. */ -}}
{{define "open to readers" -}}
DO $$ DECLARE grantee text; BEGIN
  FOR grantee IN
    SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
    FROM pg_catalog.pg_namespace n LEFT JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid, pg_catalog.aclexplode(n.nspacl || c.relacl) a
    WHERE n.nspname = '{{.Arg}}' AND a.grantee <> n.nspowner AND {{.Extra}}
  LOOP
    EXECUTE 'REVOKE ALL ON SCHEMA {{.Arg}} FROM ' || grantee;
    EXECUTE 'REVOKE ALL ON ALL TABLES IN SCHEMA {{.Arg}} FROM ' || grantee;
  END LOOP;
END $$;
GRANT USAGE ON SCHEMA {{.Arg}} TO PUBLIC;
GRANT SELECT ON ALL TABLES IN SCHEMA {{.Arg}} TO PUBLIC
{{- end}}
