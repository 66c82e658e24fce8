{{- /* If the table $1 still has FULL: its name, that of its index $2, whether anyone
       else publishes it, and the schemas of the other replications that do. Writing
       to a schema runs its owner's code, so a lesser role's is left out. */ -}}
{{define "describe for removal" -}}
WITH ancestry AS (SELECT oid, relnamespace FROM pg_class WHERE oid = ANY ({{template "ancestry" "$1::oid"}})),
others AS (
  SELECT pubname FROM pg_publication p
  WHERE pubname <> ALL ({{.Publications}}) AND (puballtables
    OR EXISTS (SELECT FROM pg_publication_rel JOIN ancestry ON ancestry.oid = prrelid WHERE prpubid = p.oid)
    {{- if ge .Version 15}}
    OR EXISTS (SELECT FROM pg_publication_namespace JOIN ancestry ON relnamespace = pnnspid WHERE pnpubid = p.oid)
    {{- end}}))
SELECT c.oid::regclass,
  (SELECT x.relname FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid WHERE i.indrelid = c.oid AND i.indexrelid = $2::oid),
  EXISTS (SELECT FROM others),
  (SELECT string_agg(DISTINCT n.nspname, ' ')
   FROM others
   JOIN pg_namespace n ON n.nspname = regexp_replace(pubname, '__pool\d+$', '') AND n.nspname ~ '^varve_[a-z0-9_]+$'
   JOIN pg_roles owner ON owner.oid = n.nspowner AND (owner.rolsuper OR owner.rolreplication OR owner.rolname = current_user)
   JOIN pg_constraint own ON own.connamespace = n.oid AND own.conname = 'varve_own_identities')
FROM pg_class c WHERE c.oid = $1::oid AND c.relreplident = 'f'
{{- end}}
