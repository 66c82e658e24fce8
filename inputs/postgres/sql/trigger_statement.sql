{{- /* What only the text of a statement shows. The text is searched here, and goes no further. */ -}}

-- The text that holds the statement, perhaps among others, or NULL if it is not known.
-- The stack's first line is our own function's. Any more mean that a function runs the statement.
CREATE OR REPLACE FUNCTION {{.Schema}}.statement_text(stack text) RETURNS text LANGUAGE plpgsql AS {{.Quote}}
BEGIN
  IF strpos(stack, E'\n') = 0 THEN RETURN current_query(); END IF;
  RETURN CASE WHEN stack ~* '\malter\M' THEN stack END;
END {{.Quote}};

-- How a statement converts the columns whose type it changes. 'cast' means that some
-- USING only casts its own column to the new type, as frameworks write it.
-- 'using' means that some USING does more, or may.
CREATE OR REPLACE FUNCTION {{.Schema}}.conversions(statement text) RETURNS jsonb LANGUAGE plpgsql AS {{.Quote}}
DECLARE
  name constant text := '(?:"(?:[^"]|"")+"|[[:alpha:]_][\w$]*)';
  type constant text := name || '(?:\.' || name || '|\s+[[:alpha:]]+|\s*\([\d\s,]+\)|\s*\[\d*\])*';
  change constant text := '\malter\s+(?:column\s+)?(' || name || ')\s+(?:set\s+data\s+)?type\s+(' || type || ')(?:\s+collate\s+[\w".-]+)?\s+using\M\s*';
  -- A stack puts a quote and a new line behind its statement.
  ending constant text := '(?=\s*(?:--[^\n]*(?:\n|$)\s*)*(?:[,;]|$)|\s*"\n)';
  colons constant text := '(' || name || ')(?:\s*::\s*text)?\s*::\s*(' || type || ')';
  forms constant text[] := ARRAY[
    colons, '\(\s*' || colons || '\s*\)',
    'cast\s*\(\s*(' || name || ')\s+as\s+(' || type || ')\s*\)',
    '(' || name || ')()'];
  form text; part text[]; casts boolean := false;
BEGIN
  IF statement IS NULL OR statement !~* '\mtype\M' THEN RETURN '{"using": true}'; END IF;
  IF statement !~* '\musing\M' THEN RETURN '{}'; END IF;
  FOREACH form IN ARRAY forms LOOP
    FOR part IN SELECT regexp_matches(statement, '(' || change || form || ')' || ending, 'gi') LOOP
      -- The parts are the clause, the column and its new type, and what USING has for those two.
      CONTINUE WHEN {{.Schema}}.spelling(part[2]) <> {{.Schema}}.spelling(part[4]);
      CONTINUE WHEN part[5] <> '' AND {{.Schema}}.spelling(part[3]) <> {{.Schema}}.spelling(part[5]);
      statement := regexp_replace(statement, '\m' || regexp_replace(part[1], '(\W)', '\\\1', 'g') || ending, ' ', 'g');
      casts := true;
    END LOOP;
  END LOOP;
  -- A semicolon in a comment or in a name must not hide a USING.
  RETURN jsonb_build_object('cast', casts, 'using', statement ~* '\mtype\M[^;]*\musing\M'
    OR regexp_replace(statement, '/\*.*?\*/|--[^\n]*?\n|"[^"]*?"', ' ', 'g') ~* '\mtype\M[^;]*\musing\M');
END {{.Quote}};

-- Makes spellings of one name or type equal, and never those of two.
CREATE OR REPLACE FUNCTION {{.Schema}}.spelling(written text) RETURNS text LANGUAGE plpgsql AS {{.Quote}}
BEGIN
  IF written ~ '^"[a-z_][a-z0-9_]*"$' THEN RETURN trim(written, '"'); END IF;
  IF strpos(written, '"') > 0 THEN RETURN written; END IF;
  RETURN lower(regexp_replace(regexp_replace(written, '\s+collate\s.*', '', 'i'), '\s', '', 'g') COLLATE "C");
END {{.Quote}};
