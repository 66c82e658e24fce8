{{- /* How a table is described, as JSON. The input and the event trigger share
       these fragments, so that both judge a table alike. */ -}}

{{- /* The tables whose OIDs are in the array .Arg, each with all of its leaves. */ -}}
{{define "tables" -}}
SELECT jsonb_strip_nulls({{template "definition" .With "tree.oids"}}
  || jsonb_build_object('leaves', ({{template "leaves" .With "tree.oids" "true"}})))
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
CROSS JOIN LATERAL (SELECT {{template "tree" "c.oid"}} OFFSET 0) tree(oids)
WHERE c.oid = ANY ({{.Arg}}) AND NOT c.relispartition
ORDER BY c.oid
{{- end}}

{{- /* The definition of the pg_class row c, in the schema n. .Arg is an array of
       its leaves. Printing a check locks c for a moment. */ -}}
{{define "definition" -}}
jsonb_build_object(
  'oid', c.oid::bigint, 'schema', n.nspname, 'table', c.relname,
  'partitioned', nullif(c.relkind = 'p', false),
  'membership', (SELECT min(m.oid)::bigint FROM {{template "memberships" .}} WHERE m.prrelid = c.oid),
  {{- if ge .Version 15}}
  'filtered', (SELECT true FROM {{template "memberships" .}} WHERE m.prrelid = c.oid AND (m.prqual IS NOT NULL OR m.prattrs IS NOT NULL) LIMIT 1),
  {{- end}}
  'columns', (
    WITH missing AS MATERIALIZED (SELECT {{template "missing" .Arg}} AS by_name)
    SELECT jsonb_agg(jsonb_build_object(
      'num', a.attnum, 'name', a.attname, 'type_oid', a.atttypid::bigint, 'type_mod', a.atttypmod,
      'declared', format_type(a.atttypid, a.atttypmod),
      'base', CASE WHEN a.atttypid >= 10000 THEN {{template "base" "SELECT a.atttypid, a.atttypmod"}} END,
      'wording', CASE WHEN a.atttypid >= 16384 THEN {{template "wording"}} END,
      'enum', CASE WHEN a.atttypid >= 16384 THEN (
        SELECT true FROM pg_type t JOIN pg_type e ON e.oid IN (t.oid, t.typelem) WHERE t.oid = a.atttypid AND e.typtype = 'e' LIMIT 1) END,
      'delimiter', CASE WHEN a.atttypid >= 16384 THEN {{template "delimiter" "a.atttypid"}} END,
      'not_null', nullif(a.attnotnull, false),
      'generated', nullif(a.attgenerated::text, ''),
      {{- /* Naming the table makes this slow on a wide one, and only a generated column needs it. */}}
      'default', pg_get_expr(d.adbin, CASE WHEN a.attgenerated = '' THEN 0::oid ELSE a.attrelid END), 'default_oid', d.oid::bigint,
      'missing', (SELECT by_name->>a.attname FROM missing)
    ) ORDER BY a.attnum)
    FROM pg_attribute a
    LEFT JOIN LATERAL (SELECT oid, adbin FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum OFFSET 0) d ON true
    WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
  'constraints', (
    SELECT jsonb_agg(jsonb_build_object(
      'oid', k.oid::bigint, 'name', k.conname, 'kind', k.contype, 'columns', k.conkey,
      'deferrable', nullif(k.condeferrable, false), 'sql', pg_get_constraintdef(k.oid)) ORDER BY k.oid)
    FROM pg_constraint k WHERE k.conrelid = c.oid AND k.contype IN ('p', 'u', 'c')),
  'unique_indexes', (
    SELECT jsonb_agg(jsonb_build_object(
      'oid', i.indexrelid::bigint, 'columns', (i.indkey::int2[])[0:i.indnkeyatts - 1],
      'deferrable', nullif(NOT i.indimmediate, false)) ORDER BY NOT i.indisreplident, i.indexrelid)
    FROM pg_index i
    WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND NOT i.indisprimary AND i.indpred IS NULL AND i.indexprs IS NULL))
{{- end}}

{{- /* The leaves among the relations in the array .Arg. Only those that pass the
       test .Extra on the pg_class row p are measured, since that locks them. */ -}}
{{define "leaves" -}}
SELECT jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
  'oid', p.oid::bigint, 'name', p.oid::regclass::text, 'file', p.relfilenode::bigint,
  'full', nullif(p.relreplident = 'f', false),
  'filled', CASE WHEN {{.Extra}} THEN nullif(pg_relation_size(p.oid) > 0, false) END,
  'obstacle', obstacle, 'wants', wants, 'unidentified', nullif(unidentified, false),
  'unfit', CASE
    WHEN p.relkind = 'f' THEN format('its partition %s is a foreign table', p.oid::regclass)
    WHEN p.relpersistence = 'u' THEN format('%1$s is unlogged, so its changes are not in the WAL. Run ALTER TABLE %1$s SET LOGGED', p.oid::regclass)
    WHEN unidentified THEN format('%s has no replica identity that can be used, so publishing it would make its UPDATE and DELETE fail. Give it a primary key%s',
      p.oid::regclass, coalesce(' (FULL is no option: ' || obstacle || ')', ', or set replica_identity: full'))
    END)) ORDER BY p.oid)
FROM pg_class p
CROSS JOIN LATERAL (SELECT {{template "ancestry" "p.oid"}} OFFSET 0) ancestry(oids)
CROSS JOIN LATERAL (SELECT coalesce(
  {{- if ge .Version 15}}
  (SELECT format('the publication %I lists its columns', min(o.pubname))
   FROM pg_publication_rel r JOIN pg_publication o ON o.oid = r.prpubid
   WHERE r.prrelid = ANY (ancestry.oids) AND r.prattrs IS NOT NULL AND (o.pubupdate OR o.pubdelete) AND o.pubname <> ALL ({{.Publications}})
   HAVING count(*) > 0),
  {{- end}}
  {{- if ge .Version 18}}
  (SELECT format('its generated column %I is virtual', g.attname) FROM pg_attribute g
   WHERE g.attrelid = p.oid AND g.attgenerated = 'v' AND NOT g.attisdropped LIMIT 1),
  (SELECT format('the publication %I leaves out its generated column %I', o.pubname, g.attname)
   FROM pg_attribute g, pg_publication o
   WHERE g.attrelid = p.oid AND g.attgenerated = 's' AND NOT g.attisdropped
     AND o.pubgencols = 'n' AND (o.pubupdate OR o.pubdelete) AND o.pubname <> ALL ({{.Publications}})
     AND (o.puballtables
       OR EXISTS (SELECT FROM pg_publication_rel r WHERE r.prpubid = o.oid AND r.prrelid = ANY (ancestry.oids))
       OR EXISTS (SELECT FROM pg_publication_namespace s JOIN pg_class member ON member.relnamespace = s.pnnspid
                  WHERE s.pnpubid = o.oid AND member.oid = ANY (ancestry.oids)))
   LIMIT 1),
  {{- end}}
  NULL::text) OFFSET 0) o(obstacle)
{{- /* What takes the place of FULL: a key that every column list has, the primary one if it can. */}}
LEFT JOIN LATERAL (
  SELECT CASE WHEN i.indisprimary THEN 'DEFAULT' ELSE format('USING INDEX %I', x.relname) END
  FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
  WHERE obstacle IS NOT NULL AND i.indrelid = p.oid
    AND i.indisunique AND i.indimmediate AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
    AND NOT EXISTS (
      SELECT FROM pg_attribute part
      WHERE part.attrelid = p.oid AND part.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1]) AND (NOT part.attnotnull
      {{- if ge .Version 15}} OR EXISTS (
        SELECT FROM pg_publication_rel r JOIN pg_attribute same ON same.attrelid = r.prrelid AND same.attname = part.attname
        WHERE r.prrelid = ANY (ancestry.oids) AND same.attnum <> ALL (r.prattrs::int2[]))
      {{- end}}))
  ORDER BY NOT i.indisprimary, i.indexrelid LIMIT 1) f(fallback) ON true
CROSS JOIN LATERAL (SELECT CASE
  WHEN {{.KeepIdentity}} OR p.relkind = 'f' OR p.relpersistence = 'u' THEN NULL
  WHEN obstacle IS NULL AND p.relreplident <> 'f' THEN 'FULL'
  WHEN obstacle IS NOT NULL AND p.relreplident = 'f' THEN coalesce(fallback, 'DEFAULT') END) w(wants)
CROSS JOIN LATERAL (SELECT CASE
  WHEN p.relkind = 'f' OR p.relpersistence = 'u' THEN false
  WHEN wants = 'FULL' OR p.relreplident = 'f' AND obstacle IS NULL THEN false
  WHEN wants IS NOT NULL AND fallback IS NOT NULL THEN false
  ELSE NOT EXISTS (
    SELECT FROM pg_index i WHERE i.indrelid = p.oid AND i.indimmediate AND i.indisvalid AND CASE
      WHEN wants = 'DEFAULT' OR p.relreplident = 'd' THEN i.indisprimary
      ELSE p.relreplident = 'i' AND i.indisreplident END)
  END OFFSET 0) u(unidentified)
WHERE p.oid = ANY ({{.Arg}}) AND p.relkind <> 'p'
  {{- /* A transaction with an old snapshot sees both a row that another has replaced since, and its own. */}}
  AND NOT EXISTS (SELECT FROM pg_class newer WHERE newer.oid = p.oid AND age(newer.xmin) < age(p.xmin) OFFSET 0)
{{- end}}

{{- /* An array of the relation with the given OID and all partitions below it.
       PostgreSQL's own pg_partition_tree would lock them. */ -}}
{{define "tree" -}}
ARRAY(
  WITH RECURSIVE below(oid) AS (
    SELECT {{.}}
    UNION ALL
    SELECT i.inhrelid FROM below
    JOIN pg_partitioned_table parent ON parent.partrelid = below.oid
    JOIN pg_inherits i ON i.inhparent = parent.partrelid)
  SELECT oid FROM below)
{{- end}}

{{- /* An array of the relation with the given OID and the partitioned tables above it. */ -}}
{{define "ancestry" -}}
ARRAY(SELECT {{.}} UNION SELECT relid::oid FROM pg_partition_ancestors({{.}}))
{{- end}}

{{- /* For a FROM clause: the entries m of our publications, each with its publication. */ -}}
{{define "memberships" -}}
pg_publication_rel m JOIN pg_publication ours ON ours.oid = m.prpubid AND ours.pubname = ANY ({{.Publications}})
{{- end}}

{{- /* By column name, the value that a column has in rows older than itself, in
       the given array of leaves. */ -}}
{{define "missing" -}}
(SELECT jsonb_object_agg(attname, attmissingval::text) FROM pg_attribute WHERE attrelid = ANY ({{.}}) AND atthasmissing)
{{- end}}

{{- /* The enum labels and composite layouts that the text of the pg_attribute row a depends on. */ -}}
{{define "wording" -}}
(WITH RECURSIVE used(oid) AS (
    SELECT a.atttypid
    UNION
    SELECT part FROM used JOIN pg_type t USING (oid), LATERAL (
      SELECT t.typbasetype UNION ALL SELECT t.typelem
      UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
      UNION ALL SELECT rngsubtype FROM pg_range WHERE t.typtype IN ('r', 'm') AND t.oid IN (rngtypid, rngmultitypid)) parts(part)
    WHERE part >= 16384)
  SELECT jsonb_object_agg(id, words) FROM used, LATERAL (
    SELECT e.oid::text, e.enumlabel::text FROM pg_enum e WHERE e.enumtypid = used.oid
    UNION ALL
    SELECT t.oid::text, string_agg(f.attnum || ':' || f.atttypid, ' ' ORDER BY f.attnum)
    FROM pg_type t JOIN pg_attribute f ON f.attrelid = t.typrelid AND f.attnum > 0 AND NOT f.attisdropped
    WHERE t.oid = used.oid GROUP BY t.oid) w(id, words))
{{- end}}

{{- /* What separates the elements of the given array type, unless that is a comma. */ -}}
{{define "delimiter" -}}
(SELECT nullif(typdelim::text, ',') FROM pg_type WHERE oid = {{.}} AND typcategory = 'A' LIMIT 1)
{{- end}}

{{- /* The built-in type beneath domains, of the type and modifier that the
       argument selects. Any other type is text. */ -}}
{{define "base"}}(
  WITH RECURSIVE peeled(oid, mod, arrays, depth) AS (
    SELECT *, 0, 0 FROM ({{.}}) start
    UNION ALL
    SELECT CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.typelem END,
      CASE WHEN t.typtype = 'd' THEN t.typtypmod ELSE mod END, arrays + (t.typtype <> 'd')::int, depth + 1
    FROM peeled JOIN pg_type t USING (oid)
    WHERE t.typtype = 'd' OR EXISTS (SELECT FROM pg_type e WHERE e.oid = t.typelem AND e.typarray = t.oid))
  SELECT CASE WHEN oid < 10000 AND arrays < 2 THEN format_type(oid, mod) ELSE 'text' END || CASE WHEN arrays > 0 THEN '[]' ELSE '' END
  FROM peeled ORDER BY depth DESC LIMIT 1)
{{- end}}

{{- /* Whether the pg_class row c, in the schema n, could be followed at all. */ -}}
{{define "eligible" -}}
c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't'
  AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
  AND NOT EXISTS (SELECT FROM pg_constraint own WHERE own.conrelid = c.oid AND own.conname ~ '^varve_own')
{{- end}}
