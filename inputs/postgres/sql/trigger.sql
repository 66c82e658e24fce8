{{- /* The body of record_ddl, the function that the event triggers call. It tells
       the input of each schema change by a note; notes.go reads those.

       It runs inside the application's statement, which must not be able to
       tell. So it and its helpers in the trigger_*.sql files keep these rules:

       - They wait for no lock on a table, and keep none that the statement does
         not hold already. So they describe only what the statement touched.
       - They call no sequence, which would change lastval().
       - They never search a table of ours, which would take predicate locks and
         fail serializable transactions.
       - Their errors never reach the application. */ -}}
{{define "record_ddl" -}}
DECLARE
  stack text; statement text; touched oid[]; created oid[]; relation oid;
BEGIN
  -- Revision {{.Arg}} of the functions in this schema.
  IF {{.Schema}}.is_nested() THEN RETURN; END IF;
  GET DIAGNOSTICS stack = PG_CONTEXT;
  statement := {{.Schema}}.statement_text(stack);

  IF tg_event = 'table_rewrite' THEN
    -- The rewrite is about to forget the constant defaults of new columns.
    relation := pg_event_trigger_table_rewrite_oid();
    PERFORM {{.Schema}}.tell(jsonb_build_object(
      'rewritten', relation::bigint, 'reason', pg_event_trigger_table_rewrite_reason(),
      'missing', {{template "missing" "ARRAY[relation]"}}) || {{.Schema}}.conversions_once(statement));
    RETURN;
  ELSIF tg_event = 'sql_drop' THEN
    touched := {{.Schema}}.follow_drops(tg_tag);
  ELSIF tg_tag IN ('CREATE PUBLICATION', 'ALTER PUBLICATION') THEN
    PERFORM {{.Schema}}.follow_publications();
  ELSIF tg_tag = 'ALTER SCHEMA' THEN
    PERFORM {{.Schema}}.follow_schema(objid) FROM pg_event_trigger_ddl_commands();
  ELSIF tg_tag = 'ALTER TYPE' THEN
    PERFORM {{.Schema}}.follow_type(classid, objid) FROM pg_event_trigger_ddl_commands();
  ELSE
    SELECT array_agg(t.oid), array_agg(t.oid) FILTER (WHERE command_tag IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO'))
    INTO touched, created
    FROM pg_event_trigger_ddl_commands(), LATERAL (
      SELECT objid WHERE classid = 'pg_class'::regclass
      UNION ALL SELECT indrelid FROM pg_index WHERE command_tag = 'CREATE INDEX' AND indexrelid = objid AND indisunique
      UNION ALL SELECT conrelid FROM pg_constraint WHERE classid = 'pg_constraint'::regclass AND oid = objid
    ) t(oid)
    WHERE command_tag NOT IN ('COMMENT', 'SECURITY LABEL');
  END IF;
  IF touched IS NULL THEN RETURN; END IF;

  FOREACH relation IN ARRAY {{.Schema}}.with_heirs(touched) LOOP
    PERFORM {{.Schema}}.follow_table(relation, CASE WHEN relation = ANY (created) THEN tg_tag END, statement);
  END LOOP;
EXCEPTION WHEN OTHERS THEN
  -- The input finds the change by its effects.
  RAISE LOG 'varve could not record a schema change: %', SQLERRM;
END
{{- end}}
